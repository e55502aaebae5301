//! The vault, and what has been read from it while it is unlocked.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use garita_audit::{Head, PrivateKeys};
use garita_policy::{Name, Policy, Salt, Secret};
use garita_vault::{DataKey, Records, Vault};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::slot::Slot;
use crate::error::Error;

/// The names of the vault's records.
pub(super) mod record {
    pub const POLICY: &str = "policy";
    pub const ROOTS: &str = "roots";
    pub const SALT: &str = "placeholder-salt";
    pub const CA_KEY: &str = "ca-key";
    pub const AUDIT_SEED: &str = "audit-seed";
    pub const AUDIT_HEAD: &str = "audit-head";
    pub const EXPORTED_HEAD: &str = "audit-exported";
    pub const KNOWN_HOSTS: &str = "known-hosts";
    pub const PASSKEYS: &str = "passkeys";
    pub const SECRET_PREFIX: &str = "secret/";
    pub const PROGRAM_PREFIX: &str = "program/";

    pub fn secret(name: &garita_policy::Name) -> String {
        format!("{SECRET_PREFIX}{name}")
    }
}

/// Certificates in PEM form, under the name of their file in `upstream.ca_files`.
pub type Roots = BTreeMap<String, String>;

/// Proof that a person has just shown who they are. Everything that adds authority takes one.
#[derive(Clone)]
pub struct Authority {
    pub(super) generation: u64,
    /// How they showed it, in words for the log.
    pub(crate) means: &'static str,
    /// At the unlock that gave this, the log no longer held the head that the vault kept.
    pub log_was_altered: bool,
}

pub(super) struct VaultState {
    pub vault: Vault,
    pub unlocked: Option<Unlocked>,
    /// Goes up with each lock and each new passphrase, which void every `Authority`.
    pub generation: u64,
    /// Why it last went up, in words that go on from "because".
    pub why_lapsed: String,
}

pub(super) struct Unlocked {
    pub key: DataKey,
    pub salt: Salt,
    /// Spares the right passphrase a second Argon2. A wrong one still pays for it, so guessing gets no faster.
    passphrase_digest: Option<Zeroizing<[u8; 32]>>,
    pub policy: Arc<Policy>,
    pub roots: Roots,
    pub slots: HashMap<Name, Arc<Slot>>,
    pub tokens: Arc<AtomicU64>,
    pub ca_key: Arc<Secret>,
    pub audit_keys: Arc<PrivateKeys>,
    /// A head that the log must hold.
    pub audit_head: Option<Head>,
    /// The records that have no field of their own here.
    pub others: Records,
}

impl VaultState {
    pub fn open(&mut self) -> Result<(&mut Vault, &mut Unlocked), Error> {
        let unlocked = self.unlocked.as_mut().ok_or(Error::Locked)?;
        Ok((&mut self.vault, unlocked))
    }

    pub fn open_with(&mut self, authority: &Authority) -> Result<(&mut Vault, &mut Unlocked), Error> {
        if self.unlocked.is_some() && authority.generation != self.generation {
            return Err(Error::Lapsed);
        }
        self.open()
    }

    /// Voids every `Authority`.
    pub fn lapse(&mut self, why: String) {
        self.generation += 1;
        self.why_lapsed = why;
    }

    pub fn authority(&self, means: &'static str) -> Authority {
        Authority { generation: self.generation, means, log_was_altered: false }
    }
}

impl Unlocked {
    pub fn read(mut records: Records, key: DataKey) -> Result<Self, Error> {
        let roots = match records.remove(record::ROOTS) {
            Some(json) => serde_json::from_slice(json.expose()).map_err(|_| damaged(record::ROOTS))?,
            None => Roots::new(),
        };
        let mut take = |name| records.remove(name).ok_or_else(|| damaged(name));
        let salt = take(record::SALT)?.expose().try_into().map_err(|_| damaged(record::SALT))?;
        let policy = Policy::parse(&String::from_utf8_lossy(take(record::POLICY)?.expose()), &salt)?;
        let ca_key = take(record::CA_KEY)?;
        let audit_keys = PrivateKeys::from_seed(&take(record::AUDIT_SEED)?);
        let audit_keys = audit_keys.ok_or_else(|| damaged(record::AUDIT_SEED))?;
        let audit_head = String::from_utf8_lossy(take(record::AUDIT_HEAD)?.expose()).parse().ok();

        let mut slots = HashMap::new();
        for credential in policy.credentials().chain(policy.logins()) {
            slots.insert(credential.name.clone(), Arc::default());
        }
        for (record_name, secret) in records.extract_if(.., |name, _| name.starts_with(record::SECRET_PREFIX)) {
            let name = record_name[record::SECRET_PREFIX.len()..].parse().map_err(|_| damaged(&record_name))?;
            slots.insert(name, Arc::new(Slot::holding(secret)));
        }
        Ok(Self {
            key,
            passphrase_digest: None,
            salt,
            policy: Arc::new(policy),
            roots,
            slots,
            tokens: Arc::default(),
            ca_key: Arc::new(ca_key),
            audit_keys: Arc::new(audit_keys),
            audit_head,
            others: records,
        })
    }

    pub fn has_passphrase(&self, passphrase: &Secret) -> bool {
        self.passphrase_digest == Some(digest(passphrase, &self.salt))
    }

    pub fn remember_passphrase(&mut self, passphrase: &Secret) {
        self.passphrase_digest = Some(digest(passphrase, &self.salt));
    }

    pub fn change_passphrase(&mut self, vault: &mut Vault, passphrase: &Secret) -> Result<(), Error> {
        self.key = vault.change_passphrase(&self.key, passphrase)?;
        self.remember_passphrase(passphrase);
        Ok(())
    }

    /// A record that has no field of its own here. It is empty until it is first stored.
    pub fn text(&self, name: &str) -> String {
        self.others.get(name).map(|value| String::from_utf8_lossy(value.expose()).into()).unwrap_or_default()
    }

    /// Seals a record that has no field of its own here.
    pub fn store(&mut self, vault: &mut Vault, name: &str, value: &[u8]) -> Result<(), Error> {
        if self.others.get(name).is_none_or(|old| old.expose() != value) {
            vault.write(&self.key, &[(name, Some(value))])?;
            self.others.insert(name.into(), Secret::new(value));
        }
        Ok(())
    }

    pub fn store_audit_head(&mut self, vault: &mut Vault, head: Head) {
        if head.count == 0 || self.audit_head == Some(head) {
            return;
        }
        match vault.write(&self.key, &[(record::AUDIT_HEAD, Some(head.to_string().as_bytes()))]) {
            Ok(()) => self.audit_head = Some(head),
            Err(error) => tracing::debug!("cannot keep the log's head: {error}"),
        }
    }
}

fn damaged(name: &str) -> garita_vault::Error {
    garita_vault::Error::Damaged(format!("the record {name:?} is missing or malformed"))
}

/// The salt is sealed in the vault, so nobody can time a comparison with this against guesses of their own.
fn digest(passphrase: &Secret, salt: &Salt) -> Zeroizing<[u8; 32]> {
    let hasher = Sha256::new().chain_update("passphrase").chain_update(passphrase.expose()).chain_update(salt);
    Zeroizing::new(hasher.finalize().into())
}
