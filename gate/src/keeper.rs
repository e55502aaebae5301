//! Creating, unlocking and locking the vault. Every call here blocks.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use garita_audit::{Broken, Happening, Head, Note, PrivateKeys, Reader, Verdict};
use garita_policy::{Name, Policy, Salt, Secret};
use garita_vault::{DataKey, Records, Vault};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::changes::Roots;
use crate::slot::Slot;
use crate::snapshot::Snapshot;
use crate::{Error, Gate, Home};

/// How long a lock waits for a token endpoint.
const MINT_PATIENCE: std::time::Duration = std::time::Duration::from_secs(10);

/// The names of the vault's records.
pub(crate) mod record {
    pub const POLICY: &str = "policy";
    pub const ROOTS: &str = "roots";
    pub const SALT: &str = "placeholder-salt";
    pub const CA_KEY: &str = "ca-key";
    pub const AUDIT_SEED: &str = "audit-seed";
    pub const AUDIT_HEAD: &str = "audit-head";
    pub const KNOWN_HOSTS: &str = "known-hosts";
    pub const PASSKEYS: &str = "passkeys";
    pub const SECRET: &str = "secret/";
    pub const PROGRAM: &str = "program/";
}

const SHORTEST_PASSPHRASE: usize = 8;
/// After this many wrong guesses in a row, each further one costs that much longer.
const FREE_GUESSES: u32 = 3;
const GUESS_DELAY: Duration = Duration::from_millis(500);

pub(crate) struct Keeper {
    pub vault: Vault,
    pub open: Option<Unlocked>,
    /// Goes up with each lock and each new passphrase, which void every `Authority`.
    generation: u64,
}

pub(crate) struct Unlocked {
    pub key: DataKey,
    pub salt: Salt,
    /// Spares the right passphrase a second Argon2. A wrong one still pays for it, so guessing gets no faster.
    passphrase_digest: Zeroizing<[u8; 32]>,
    pub policy: Arc<Policy>,
    pub roots: Roots,
    pub slots: HashMap<Name, Arc<Slot>>,
    /// The records that have no field of their own here.
    pub others: Records,
    pub ca_key: Arc<Secret>,
    audit: Arc<PrivateKeys>,
    kept_head: Option<Head>,
}

/// Proof that a person has just shown who they are. Everything that adds authority takes one.
#[derive(Clone)]
pub struct Authority {
    generation: u64,
    pub(crate) means: &'static str,
    /// At the unlock that gave this, the log no longer held the head that the vault kept.
    pub log_was_altered: bool,
}

pub fn check_new_passphrase(passphrase: &Secret) -> Result<(), Error> {
    match String::from_utf8_lossy(passphrase.expose()).chars().count() {
        SHORTEST_PASSPHRASE.. => Ok(()),
        _ => Err(Error::Invalid(format!("a passphrase needs at least {SHORTEST_PASSPHRASE} characters"))),
    }
}

pub fn create(home: &Home, passphrase: &Secret, ca_key: &Secret) -> Result<(), Error> {
    check_new_passphrase(passphrase)?;
    home.create().map_err(|error| Error::Invalid(format!("cannot make {}: {error}", home.path().display())))?;
    let seed = PrivateKeys::generate_seed();
    let public = PrivateKeys::from_seed(&seed).expect("the seed is fresh").public().to_bytes();
    let salt: Vec<u8> = (0..4).flat_map(|_| crate::random().to_be_bytes()).collect();
    let records = [
        (record::POLICY, Some(&[][..])),
        (record::SALT, Some(&salt)),
        (record::CA_KEY, Some(ca_key.expose())),
        (record::AUDIT_SEED, Some(seed.expose())),
        (record::AUDIT_HEAD, Some(&[])),
    ];
    Ok(Vault::create(&home.vault(), passphrase, &public, &records)?)
}

impl Gate {
    /// Checks the passphrase, and unlocks the vault if it is locked.
    pub fn unlock(&self, passphrase: &Secret) -> Result<Authority, Error> {
        let mut wrong_guesses = self.guessing.lock();
        if let Keeper { open: Some(open), generation, .. } = &*self.keeper.lock()
            && open.passphrase_digest == digest(passphrase, &open.salt)
        {
            *wrong_guesses = 0;
            return Ok(Authority { generation: *generation, means: "the passphrase", log_was_altered: false });
        }
        let wrapped = self.keeper.lock().vault.wrapped_key()?;
        let key = wrapped.open(passphrase).inspect_err(|error| {
            if matches!(error, garita_vault::Error::WrongPassphrase) {
                self.note(Note::new(Happening::WrongPassphrase, ""));
                *wrong_guesses += 1;
                // The next guess waits too, since the lock is held.
                std::thread::sleep(GUESS_DELAY * wrong_guesses.saturating_sub(FREE_GUESSES).min(16));
            }
        })?;
        *wrong_guesses = 0;
        let mut keeper = self.keeper.lock();
        let mut log_was_altered = false;
        if keeper.open.is_none() {
            let open = Unlocked::read(keeper.vault.read(&key)?, key, passphrase)?;
            let unreadable =
                |error| Error::Invalid(format!("cannot read the log in {}: {error}", self.log.dir().display()));
            let lost = self.log.lost(open.kept_head).map_err(unreadable)?;
            self.note(Note::new(Happening::Unlocked, ""));
            self.log.unlock(open.audit.clone(), lost);
            log_was_altered = lost.is_some();
            self.touch();
            self.publish(keeper.open.insert(open));
        }
        Ok(Authority { generation: keeper.generation, means: "the passphrase", log_was_altered })
    }

    /// Gives an authority if `verify` accepts a signature by one of the stored passkeys. A passkey unlocks nothing.
    pub fn by_passkey(&self, verify: impl FnOnce(&str) -> bool) -> Result<Authority, Error> {
        let mut keeper = self.keeper.lock();
        if !verify(&keeper.opened()?.1.text(record::PASSKEYS)) {
            return Err(Error::Invalid("that passkey was not accepted".into()));
        }
        Ok(Authority { generation: keeper.generation, means: "a passkey", log_was_altered: false })
    }

    /// The stored passkeys, in whatever form the admin page keeps them.
    pub fn passkeys(&self, authority: &Authority) -> Result<String, Error> {
        Ok(self.keeper.lock().opened_by(authority)?.1.text(record::PASSKEYS))
    }

    pub fn set_passkeys(&self, passkeys: &str, told: &str, authority: &Authority) -> Result<(), Error> {
        let mut keeper = self.keeper.lock();
        let (vault, open) = keeper.opened_by(authority)?;
        open.store(vault, record::PASSKEYS, passkeys.as_bytes())?;
        self.note(Note::new(Happening::VaultChanged, told));
        Ok(())
    }

    /// The vault's file, between two changes. It is as sealed as the original.
    pub fn copy_vault(&self, authority: &Authority) -> Result<Vec<u8>, Error> {
        self.note(Note::new(Happening::BackedUp, ""));
        Ok(self.keeper.lock().opened_by(authority)?.0.bytes()?)
    }

    /// Verifies the log against the head that the vault keeps.
    pub fn verify_log(&self, authority: &Authority) -> Result<Result<Verdict, Broken>, Error> {
        let kept = self.keeper.lock().opened_by(authority)?.1.kept_head;
        Ok(garita_audit::verify(self.log.dir(), kept))
    }

    /// The credential whose stored secret this is.
    pub fn owner_of(&self, secret: &Secret, authority: &Authority) -> Result<Option<Name>, Error> {
        let mut keeper = self.keeper.lock();
        let open = keeper.opened_by(authority)?.1;
        let holds_it =
            |name: &Name| open.slots[name].stored.load().as_ref().is_some_and(|own| own.expose() == secret.expose());
        Ok(open.policy.credentials().map(|credential| credential.name.clone()).find(holds_it))
    }

    /// Takes nothing, and works on a full disk.
    pub fn lock(&self, why: &str) {
        // The keeper may be busy with the disk, and what is under way must stop first.
        self.snapshot.store(None);
        self.reconsider_all();
        // A refresh token may be spent already, and its successor is lost unless it is sealed first.
        for _ in (0..MINT_PATIENCE.as_millis() / 10).take_while(|_| self.minting.try_write().is_err()) {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        let mut keeper = self.keeper.lock();
        self.snapshot.store(None);
        let Some(mut open) = keeper.open.take() else { return };
        keeper.generation += 1;
        self.note(Note::new(Happening::Locked, why));
        self.renew_sessions();
        self.reconsider_all();
        self.log.lock();
        if let Ok(head) = self.log.sync() {
            open.keep_head(&mut keeper.vault, head);
        }
    }

    pub fn change_passphrase(&self, passphrase: &Secret, authority: &Authority) -> Result<(), Error> {
        check_new_passphrase(passphrase)?;
        let _no_guess_against_the_old_key = self.guessing.lock();
        let mut keeper = self.keeper.lock();
        let (vault, open) = keeper.opened_by(authority)?;
        open.key = vault.change_passphrase(&open.key, passphrase)?;
        open.passphrase_digest = digest(passphrase, &open.salt);
        keeper.generation += 1;
        self.note(Note::new(Happening::VaultChanged, "changed the passphrase"));
        Ok(())
    }

    /// Fails once the vault has been locked, or its passphrase changed, since the authority was given.
    pub fn check(&self, authority: &Authority) -> Result<(), Error> {
        self.keeper.lock().opened_by(authority).map(drop)
    }

    pub fn read_log(&self, authority: &Authority) -> Result<Reader, Error> {
        let keys = self.keeper.lock().opened_by(authority)?.1.audit.clone();
        self.log.reader(keys).map_err(Error::Log)
    }

    pub(crate) fn keep_head(&self) {
        let Keeper { vault, open, .. } = &mut *self.keeper.lock();
        // Only a synced head is kept, so that a power cut is not taken for a cut tail.
        open.iter_mut().for_each(|open| open.keep_head(vault, self.log.synced_head()));
    }

    pub(crate) fn publish(&self, open: &Unlocked) {
        self.snapshot.store(Some(Arc::new(Snapshot::new(open))));
        self.reconsider_all();
    }
}

impl Keeper {
    pub fn new(vault: Vault) -> Self {
        Self { vault, open: None, generation: 0 }
    }

    pub fn opened(&mut self) -> Result<(&mut Vault, &mut Unlocked), Error> {
        Ok((&mut self.vault, self.open.as_mut().ok_or(Error::Locked)?))
    }

    pub fn opened_by(&mut self, authority: &Authority) -> Result<(&mut Vault, &mut Unlocked), Error> {
        if self.open.is_some() && authority.generation != self.generation {
            return Err(Error::Lapsed);
        }
        self.opened()
    }
}

impl Unlocked {
    fn read(mut records: Records, key: DataKey, passphrase: &Secret) -> Result<Self, Error> {
        let damaged = |name: &str| garita_vault::Error::Damaged(format!("the record {name:?} is missing or malformed"));
        let roots = records.remove(record::ROOTS).map(|roots| serde_json::from_slice(roots.expose()));
        let mut take = |name| records.remove(name).ok_or_else(|| damaged(name));
        let salt = take(record::SALT)?.expose().try_into().map_err(|_| damaged(record::SALT))?;
        let policy = Arc::new(Policy::parse(&String::from_utf8_lossy(take(record::POLICY)?.expose()), &salt)?);
        let ca_key = Arc::new(take(record::CA_KEY)?);
        let audit =
            Arc::new(PrivateKeys::from_seed(&take(record::AUDIT_SEED)?).ok_or_else(|| damaged(record::AUDIT_SEED))?);
        let kept_head = String::from_utf8_lossy(take(record::AUDIT_HEAD)?.expose()).parse().ok();
        let mut slots: HashMap<_, _> = policy.credentials().map(|c| (c.name.clone(), Arc::default())).collect();
        for (name, secret) in records.extract_if(.., |name, _| name.starts_with(record::SECRET)) {
            slots.insert(
                name[record::SECRET.len()..].parse().map_err(|_| damaged(&name))?,
                Arc::new(Slot::holding(secret)),
            );
        }
        let roots = roots.transpose().map_err(|_| damaged(record::ROOTS))?.unwrap_or_default();
        let passphrase_digest = digest(passphrase, &salt);
        Ok(Self { key, salt, passphrase_digest, policy, roots, slots, others: records, ca_key, audit, kept_head })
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

    fn keep_head(&mut self, vault: &mut Vault, head: Head) {
        if head.count == 0 || self.kept_head == Some(head) {
            return;
        }
        match vault.write(&self.key, &[(record::AUDIT_HEAD, Some(head.to_string().as_bytes()))]) {
            Ok(()) => self.kept_head = Some(head),
            Err(error) => tracing::debug!("cannot keep the log's head: {error}"),
        }
    }
}

/// The salt is sealed in the vault, so nobody can time a comparison with this against guesses of their own.
fn digest(passphrase: &Secret, salt: &Salt) -> Zeroizing<[u8; 32]> {
    Zeroizing::new(
        Sha256::new().chain_update("passphrase").chain_update(passphrase.expose()).chain_update(salt).finalize().into(),
    )
}
