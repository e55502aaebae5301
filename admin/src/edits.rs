//! Edits to credentials and pinned host keys, the same for the commands and the page. Every call here blocks.

use garita_gate::{Authority, Change, Gate, PolicyChange};
use garita_policy::{Name, Policy, Secret, Target, edit};

use crate::failure::Failure;
use crate::protocol::{CredentialEdit, NewSecret};

/// Makes the edit. Where it generates an SSH key, it returns that key's line for `authorized_keys`.
pub(crate) fn edit_credential(
    gate: &Gate,
    edit: CredentialEdit,
    authority: &Authority,
) -> Result<Option<String>, Failure> {
    let policy = gate.secrets.snapshot().or(Err(Failure::Locked))?.policy.clone();
    let mut new_text = None;
    let (name, stored) = match edit {
        CredentialEdit::Add { name, credential, secret } => {
            let is_private_key = credential.is_private_key();
            new_text = Some(edit::add_credential(&policy.text, &name, credential)?);
            let stored = StoredSecret::new(&name, is_private_key, secret)?;
            (name, Some(stored))
        }
        CredentialEdit::SetSecret { name, secret } => {
            let stored = StoredSecret::new(&name, is_private_key(&policy, &name), secret)?;
            (name, Some(stored))
        }
        CredentialEdit::Remove { name } => {
            // The secret of a credential that a policy has dropped is still in the vault, and can be removed too.
            if edit::get(&policy.text, "credentials", name.as_str())?.is_some() {
                new_text = Some(edit::set(&policy.text, "credentials", name.as_str(), None)?);
            }
            (name, None)
        }
    };

    let public_key = stored.as_ref().and_then(|stored| stored.public_key.clone());
    let change = Change {
        policy: new_text.map(|text| PolicyChange { text, based_on: policy.version.clone() }),
        secrets: vec![(name, stored.map(|stored| stored.secret))],
        ..Change::default()
    };
    gate.secrets.change(change, authority)?;
    Ok(public_key)
}

fn is_private_key(policy: &Policy, name: &Name) -> bool {
    policy.credential(name.as_str()).is_some_and(|credential| credential.is_private_key())
}

/// A secret in the form that the vault keeps.
struct StoredSecret {
    secret: Secret,
    /// The public half of a key that was generated.
    public_key: Option<String>,
}

impl StoredSecret {
    fn new(name: &Name, is_private_key: bool, new: NewSecret) -> Result<Self, Failure> {
        match new {
            NewSecret::Given { value, key_passphrase } => {
                let mut secret = Secret::from_input(&value).map_err(Failure::other)?;
                if is_private_key {
                    let passphrase = key_passphrase.as_ref().map(|passphrase| passphrase.as_slice());
                    secret = garita_sshkeys::import_key(secret.expose(), passphrase)?;
                }
                Ok(Self { secret, public_key: None })
            }
            NewSecret::GenerateKey if is_private_key => {
                let (secret, public_key) = garita_sshkeys::generate_key(&format!("garita-{name}"));
                Ok(Self { secret, public_key: Some(public_key) })
            }
            NewSecret::GenerateKey => Err(Failure::Other(format!(
                "--generate makes an SSH key, and `{name}` is no SSH or signing credential"
            ))),
        }
    }
}

/// Forgets one host's plain keys, then pins those of a known_hosts file. Returns how many were pinned and forgotten.
pub(crate) fn trust_hosts(
    gate: &Gate,
    file: &str,
    forget: Option<&str>,
    authority: &Authority,
) -> Result<(usize, usize), Failure> {
    let forget = forget.map(|host| Target::parse(host, 22)).transpose().map_err(Failure::other)?;
    let new_entries = garita_sshkeys::check_known_hosts(file).map_err(Failure::other)?;
    let mut counts = (0, 0);
    let merge = |known: &str| {
        let merged = garita_sshkeys::merge_known_hosts(known, &new_entries, forget.as_ref());
        counts = (merged.added, merged.forgotten);
        (merged.text, format!("pinned {} host keys and forgot {}", merged.added, merged.forgotten))
    };
    gate.secrets.change_known_hosts(merge, authority)?;
    Ok(counts)
}
