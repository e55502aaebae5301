//! Changes to the sealed policy and secrets. Each is checked whole, and then made whole or not at all.
//! Every call here blocks.

use std::sync::Arc;

use garita_audit::{Happening, Note};
use garita_policy::file::PolicyFile;
use garita_policy::{Name, Policy, PolicyError, ProxyUrl, Secret, edit};
use zeroize::Zeroizing;

use super::slot::Slot;
use super::state::{Authority, Roots, Unlocked, record};
use super::store::Secrets;
use crate::error::Error;

#[derive(Default)]
pub struct Change {
    pub policy: Option<PolicyChange>,
    /// The files of `upstream.ca_files` that were read for it. Others keep what was sealed under their name.
    pub roots: Roots,
    /// New values, or `None` to remove one.
    pub secrets: Vec<(Name, Option<Secret>)>,
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct PolicyChange {
    pub text: String,
    /// The version that the text was made from.
    pub based_on: String,
}

impl Secrets {
    pub fn change(&self, mut change: Change, authority: &Authority) -> Result<(), Error> {
        change.move_proxy_password()?;
        let mut state = self.state.lock();
        let (vault, unlocked) = state.open_with(authority)?;
        let mut policy = change.new_policy(unlocked)?;
        for (name, value) in &change.secrets {
            check_secret(name, value.as_ref(), &policy, unlocked)?;
            if let Some(token) = value
                && let Some(text) = edit::with_prefix_of_token(&policy, name, token.expose())?
            {
                policy = Arc::new(Policy::parse(&text, &unlocked.salt)?);
            }
        }
        let roots = change.new_roots(&policy, unlocked)?;

        let roots_json = serde_json::to_vec(&roots).expect("a map of strings is JSON");
        let record_names: Vec<String> = change.secrets.iter().map(|(name, _)| record::secret(name)).collect();
        let mut records = vec![(record::POLICY, Some(policy.text.as_bytes())), (record::ROOTS, Some(&roots_json))];
        for (record_name, (_, value)) in record_names.iter().zip(&change.secrets) {
            records.push((record_name, value.as_ref().map(Secret::expose)));
        }
        vault.write(&unlocked.key, &records)?;

        self.journal.note(Note::new(Happening::VaultChanged, change.description(&policy)));
        for (name, value) in change.secrets {
            let old = unlocked.slots.remove(&name).unwrap_or_default();
            if let Some(secret) = value {
                unlocked.slots.insert(name, Arc::new(old.replaced_by(secret, self.clock.now())));
            }
        }
        for credential in policy.credentials() {
            unlocked.slots.entry(credential.name.clone()).or_default();
        }
        unlocked.policy = policy;
        unlocked.roots = roots;
        self.publish(unlocked);
        Ok(())
    }

    /// Rewrites the pinned host keys. `edit` gets their text, and gives the new text and a description for the log.
    pub fn change_known_hosts(
        &self,
        edit: impl FnOnce(&str) -> (String, String),
        authority: &Authority,
    ) -> Result<(), Error> {
        self.check(authority)?;
        self.store_known_hosts(edit)
    }

    pub fn known_hosts(&self, authority: &Authority) -> Result<String, Error> {
        Ok(self.state.lock().open_with(authority)?.1.text(record::KNOWN_HOSTS))
    }

    pub(crate) fn store_known_hosts(&self, edit: impl FnOnce(&str) -> (String, String)) -> Result<(), Error> {
        let mut state = self.state.lock();
        let (vault, unlocked) = state.open()?;
        let (text, description) = edit(&unlocked.text(record::KNOWN_HOSTS));
        unlocked.store(vault, record::KNOWN_HOSTS, text.as_bytes())?;
        self.journal.note(Note::new(Happening::VaultChanged, description));
        self.publish(unlocked);
        Ok(())
    }

    /// Seals a secret that a token endpoint has rotated, unless a person has replaced the slot meanwhile.
    pub(crate) fn store_rotated(&self, name: &Name, slot: &Arc<Slot>, secret: &Secret) -> Result<(), Error> {
        let mut state = self.state.lock();
        let (vault, unlocked) = state.open()?;
        if unlocked.slots.get(name).is_some_and(|current| Arc::ptr_eq(current, slot)) {
            vault.write(&unlocked.key, &[(&record::secret(name), Some(secret.expose()))])?;
            let description = format!("stored the rotated refresh token of {name}");
            self.journal.note(Note::new(Happening::VaultChanged, description));
        }
        Ok(())
    }
}

impl Change {
    /// Anyone may read the policy's text, so a password in `upstream.proxy` becomes a secret.
    fn move_proxy_password(&mut self) -> Result<(), Error> {
        let Some(PolicyChange { text, .. }) = &mut self.policy else { return Ok(()) };
        let Some(encoded) = proxy_password(text)? else { return Ok(()) };
        *text = text.replace(&format!(":{encoded}@"), "@");
        if proxy_password(text)?.is_some() {
            return Err(Error::Invalid("upstream.proxy: percent-encode the password instead of escaping it".into()));
        }
        let password = Zeroizing::new(percent_encoding::percent_decode_str(&encoded).collect::<Vec<u8>>());
        self.secrets.push((ProxyUrl::password_name(), Some(Secret::new(&password))));
        Ok(())
    }

    fn new_policy(&self, unlocked: &Unlocked) -> Result<Arc<Policy>, Error> {
        match &self.policy {
            Some(change) if change.based_on != unlocked.policy.version => Err(Error::PolicyChanged),
            Some(change) => Ok(Arc::new(Policy::parse(&change.text, &unlocked.salt)?)),
            None => Ok(unlocked.policy.clone()),
        }
    }

    fn new_roots(&self, policy: &Policy, unlocked: &Unlocked) -> Result<Roots, Error> {
        let mut roots = Roots::new();
        for (index, file) in policy.upstream.ca_files.iter().enumerate() {
            let Some(pem) = self.roots.get(file).or(unlocked.roots.get(file)) else {
                let problem = format!("upstream.ca_files: {file} is new, so use `garita policy apply` to read it");
                let path = ["upstream", "ca_files", &index.to_string()];
                return Err(PolicyError::at(&policy.text, &path, problem).into());
            };
            roots.insert(file.clone(), pem.clone());
        }
        Ok(roots)
    }

    fn description(&self, policy: &Policy) -> String {
        let mut parts = Vec::new();
        if self.policy.is_some() {
            parts.push(format!("applied policy {}", policy.version));
        }
        for (name, value) in &self.secrets {
            let verb = if value.is_some() { "set" } else { "removed" };
            parts.push(format!("{verb} the secret of {name}"));
        }
        parts.join("; ")
    }
}

fn proxy_password(policy_text: &str) -> Result<Option<String>, Error> {
    Ok(PolicyFile::parse(policy_text)?.upstream.proxy.and_then(|proxy| proxy.password))
}

/// Whether this secret may be set, or with no `value` removed, as `policy` comes into force.
fn check_secret(name: &Name, value: Option<&Secret>, policy: &Policy, unlocked: &Unlocked) -> Result<(), Error> {
    if *name == ProxyUrl::password_name() {
        return Ok(());
    }
    if let Some(secret) = value
        && let Some(http) = policy.credential(name.as_str()).and_then(|credential| credential.http())
        && let Err(problem) = http.check_secret(secret)
    {
        return Err(Error::Invalid(format!("the secret of `{name}` {problem}")));
    }
    if let Some((secret, credential)) = value.zip(policy.credential(name.as_str())) {
        for account in credential.database_accounts() {
            account.check_password(secret.expose()).map_err(Error::Invalid)?;
        }
    }
    let is_listed = policy.credential(name.as_str()).is_some();
    let was_listed = unlocked.policy.credential(name.as_str()).is_some();
    let slot = unlocked.slots.get(name);
    // Nothing lists the secret of a credential that a policy has dropped, and it may be the only copy of a key.
    let left_behind = slot.filter(|_| !was_listed).and_then(|slot| slot.stored.load_full());
    let problem = match value {
        None if !is_listed && slot.is_none() => format!("there is no credential `{name}`; `garita list` names them"),
        Some(_) if !is_listed => format!("there is no credential `{name}`; `garita add {name}` makes one"),
        Some(new) if left_behind.is_some_and(|old| old.expose() != new.expose()) => format!(
            "the vault still holds a secret for `{name}`, which an earlier policy had. \
             Put `{name}` back into the policy to use it, or erase it with `garita remove {name}`"
        ),
        _ => return Ok(()),
    };
    Err(Error::Invalid(problem))
}
