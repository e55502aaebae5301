//! Changes to the sealed policy and secrets. Each is checked whole, and then made whole or not at all.

use std::collections::BTreeMap;
use std::sync::Arc;

use garita_audit::{Happening, Note};
use garita_policy::file::PolicyFile;
use garita_policy::{Name, Policy, ProxyUrl, Secret};
use zeroize::Zeroizing;

use crate::keeper::{Unlocked, record};
use crate::slot::Slot;
use crate::{Authority, Error, Gate};

/// Certificates in PEM form, under the name of their file in `upstream.ca_files`.
pub type Roots = BTreeMap<String, String>;

#[derive(Default)]
pub struct Change {
    /// The new text, and the version that it was made from.
    pub policy: Option<(String, String)>,
    /// Files that were read for it. Others keep what was sealed under their name.
    pub roots: Roots,
    /// New values, or `None` to remove one.
    pub secrets: Vec<(Name, Option<Secret>)>,
}

impl Gate {
    /// Blocks.
    pub fn change(&self, mut change: Change, authority: &Authority) -> Result<(), Error> {
        change.move_proxy_password()?;
        let mut keeper = self.keeper.lock();
        let (vault, open) = keeper.opened_by(authority)?;
        let (policy, roots) = checked(&change, open)?;
        let roots_json = serde_json::to_vec(&roots).expect("a map of strings is JSON");
        let names: Vec<String> = change.secrets.iter().map(|(name, _)| format!("{}{name}", record::SECRET)).collect();
        let mut records = vec![(record::POLICY, Some(policy.text.as_bytes())), (record::ROOTS, Some(&roots_json))];
        records.extend(
            names.iter().zip(&change.secrets).map(|(name, (_, value))| (&name[..], value.as_ref().map(Secret::expose))),
        );
        vault.write(&open.key, &records)?;

        let mut told = Vec::from_iter(change.policy.map(|_| format!("applied policy {}", policy.version)));
        for (name, value) in change.secrets {
            told.push(format!("{} the secret of {name}", if value.is_some() { "set" } else { "removed" }));
            let old = open.slots.remove(&name);
            if let Some(slot) = value.map(Slot::holding) {
                // The value that was replaced may still be live, and a host may still echo it.
                old.iter()
                    .flat_map(|old| old.secrets())
                    .for_each(|secret| slot.remember(secret.into(), self.clock.now()));
                open.slots.insert(name, Arc::new(slot));
            }
        }
        for credential in policy.credentials() {
            open.slots.entry(credential.name.clone()).or_default();
        }
        (open.policy, open.roots) = (policy, roots);
        self.note(Note::new(Happening::VaultChanged, told.join("; ")));
        self.publish(open);
        Ok(())
    }

    /// Rewrites the pinned host keys. `edit` gets their text, and gives the new text with words for the log. Blocks.
    pub fn change_known_hosts(
        &self,
        edit: impl FnOnce(&str) -> (String, String),
        authority: &Authority,
    ) -> Result<(), Error> {
        self.check(authority)?;
        self.seal_known_hosts(edit)
    }

    pub(crate) fn seal_known_hosts(&self, edit: impl FnOnce(&str) -> (String, String)) -> Result<(), Error> {
        let mut keeper = self.keeper.lock();
        let (vault, open) = keeper.opened()?;
        let (text, told) = edit(&open.text(record::KNOWN_HOSTS));
        open.store(vault, record::KNOWN_HOSTS, text.as_bytes())?;
        self.note(Note::new(Happening::VaultChanged, told));
        self.publish(open);
        Ok(())
    }

    /// Seals the secret that a token endpoint has rotated, unless a person has replaced the slot meanwhile. Blocks.
    pub(crate) fn rotate(&self, name: &Name, slot: &Arc<Slot>, secret: Arc<Secret>) -> Result<(), Error> {
        // The old one is spent, so the new one is kept in memory even if the disk refuses it.
        slot.stored.swap(Some(secret.clone())).into_iter().for_each(|old| slot.remember(old, self.clock.now()));
        let mut keeper = self.keeper.lock();
        let (vault, open) = keeper.opened()?;
        if open.slots.get(name).is_some_and(|current| Arc::ptr_eq(current, slot)) {
            vault.write(&open.key, &[(&format!("{}{name}", record::SECRET), Some(secret.expose()))])?;
            self.note(Note::new(Happening::VaultChanged, format!("sealed the rotated refresh token of {name}")));
        }
        Ok(())
    }
}

impl Change {
    /// Anyone may read the policy's text, so a password in `upstream.proxy` becomes a secret.
    fn move_proxy_password(&mut self) -> Result<(), Error> {
        let Some((text, _)) = &mut self.policy else { return Ok(()) };
        let password =
            |text: &str| PolicyFile::parse(text).map(|file| file.upstream.proxy.and_then(|proxy| proxy.password));
        if let Some(encoded) = password(text)? {
            *text = text.replace(&format!(":{encoded}@"), "@");
            if password(text)?.is_some() {
                return Err(Error::Invalid(
                    "upstream.proxy: percent-encode the password instead of escaping it".into(),
                ));
            }
            let plain = Zeroizing::new(percent_encoding::percent_decode_str(&encoded).collect::<Vec<u8>>());
            self.secrets.push((ProxyUrl::password_name(), Some(Secret::new(&plain))));
        }
        Ok(())
    }
}

fn checked(change: &Change, open: &Unlocked) -> Result<(Arc<Policy>, Roots), Error> {
    let mut policy = match &change.policy {
        Some((_, based_on)) if *based_on != open.policy.version => {
            return Err(Error::Invalid("the policy has changed meanwhile; nothing was applied".into()));
        }
        Some((text, _)) => Arc::new(Policy::parse(text, &open.salt)?),
        None => open.policy.clone(),
    };
    for (name, value) in change.secrets.iter().filter(|(name, _)| *name != ProxyUrl::password_name()) {
        check_secret(name, value.as_ref(), &policy, open).map_err(Error::Invalid)?;
        if let Some(token) = value
            && let Some(text) = garita_policy::edit::with_prefix_of_token(&policy, name, token.expose())?
        {
            policy = Arc::new(Policy::parse(&text, &open.salt)?);
        }
    }
    let roots = policy.upstream.ca_files.iter().map(|file| {
        let pem = change.roots.get(file).or(open.roots.get(file));
        let unread =
            || Error::Invalid(format!("upstream.ca_files: {file} is new, so use `garita policy apply` to read it"));
        Ok((file.clone(), pem.ok_or_else(unread)?.clone()))
    });
    let roots = roots.collect::<Result<_, Error>>()?;
    Ok((policy, roots))
}

/// Whether this secret may be set, or with no `value` removed, as `policy` comes into force.
fn check_secret(name: &Name, value: Option<&Secret>, policy: &Policy, open: &Unlocked) -> Result<(), String> {
    let (is_listed, slot) = (policy.credential(name.as_str()).is_some(), open.slots.get(name));
    // Nothing lists the secret of a dropped credential, and it may be the only copy of a key.
    let left =
        slot.filter(|_| open.policy.credential(name.as_str()).is_none()).and_then(|slot| slot.stored.load_full());
    match value {
        None if !is_listed && slot.is_none() => {
            Err(format!("there is no credential `{name}`; `garita list` names them"))
        }
        Some(_) if !is_listed => Err(format!("there is no credential `{name}`; `garita add {name}` makes one")),
        Some(new) if left.is_some_and(|left| left.expose() != new.expose()) => Err(format!(
            "the vault still holds a secret for `{name}`, which an earlier policy had. \
             Put `{name}` back into the policy to use it, or erase it with `garita remove {name}`"
        )),
        _ => Ok(()),
    }
}
