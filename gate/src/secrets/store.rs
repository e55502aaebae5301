//! Unlocks and locks the vault. Every call here but `snapshot` may block.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use garita_audit::{Happening, Note};
use garita_policy::{Action, Refusal, Secret};
use garita_vault::{DataKey, Vault};
use parking_lot::Mutex;

use super::create::check_new_passphrase;
use super::snapshot::Snapshot;
use super::state::{Authority, Unlocked, VaultState};
use crate::clock::Clock;
use crate::epoch::Epoch;
use crate::error::Error;
use crate::journal::Journal;
use crate::scrub::{Masks, MasksVersion};

/// How long a lock waits for a token endpoint to answer.
const MINT_TIMEOUT: Duration = Duration::from_secs(10);
/// After this many wrong passphrases in a row, each further one waits one `GUESS_DELAY` longer.
const FREE_GUESSES: u32 = 3;
const GUESS_DELAY: Duration = Duration::from_millis(500);
const MAX_GUESS_DELAY: Duration = Duration::from_secs(8);

pub struct Secrets {
    pub(super) state: Mutex<VaultState>,
    /// Absent while the vault is locked. Requests read this, and never wait for `state`.
    snapshot: ArcSwapOption<Snapshot>,
    /// Held while a passphrase is checked, so that guesses come one at a time.
    wrong_guesses: Mutex<u32>,
    /// Each request to a token endpoint holds a read lock.
    pub(crate) minting: tokio::sync::RwLock<()>,
    /// When the last request came, in seconds of the clock.
    last_request: AtomicU64,
    pub(super) journal: Arc<Journal>,
    epoch: Arc<Epoch>,
    pub(super) clock: Arc<dyn Clock>,
}

impl Secrets {
    pub(crate) fn new(vault: Vault, journal: Arc<Journal>, epoch: Arc<Epoch>, clock: Arc<dyn Clock>) -> Self {
        Self {
            state: Mutex::new(VaultState { vault, unlocked: None, generation: 0, why_lapsed: String::new() }),
            snapshot: ArcSwapOption::empty(),
            wrong_guesses: Mutex::new(0),
            minting: tokio::sync::RwLock::new(()),
            last_request: AtomicU64::new(0),
            journal,
            epoch,
            clock,
        }
    }

    /// The policy and keys as they are now. A request reads one snapshot throughout.
    pub fn snapshot(&self) -> Result<Arc<Snapshot>, Refusal> {
        self.snapshot.load_full().ok_or_else(Refusal::locked)
    }

    /// Checks the passphrase, and unlocks the vault if it is locked.
    pub fn unlock(&self, passphrase: &Secret) -> Result<Authority, Error> {
        const MEANS: &str = "the passphrase";
        let mut wrong_guesses = self.wrong_guesses.lock();
        {
            let state = self.state.lock();
            if state.unlocked.as_ref().is_some_and(|unlocked| unlocked.has_passphrase(passphrase)) {
                *wrong_guesses = 0;
                return Ok(state.authority(MEANS));
            }
        }
        let key = self.derive_key(passphrase, &mut wrong_guesses)?;
        let mut state = self.state.lock();
        if let Some(unlocked) = &mut state.unlocked {
            unlocked.remember_passphrase(passphrase);
            return Ok(state.authority(MEANS));
        }
        let mut unlocked = Unlocked::read(state.vault.read(&key)?, key)?;
        unlocked.remember_passphrase(passphrase);
        self.finish_unlocking(&mut state, unlocked, MEANS)
    }

    pub(super) fn finish_unlocking(
        &self,
        state: &mut VaultState,
        unlocked: Unlocked,
        means: &'static str,
    ) -> Result<Authority, Error> {
        let log = &self.journal.log;
        let unreadable = |error| Error::Invalid(format!("cannot read the log in {}: {error}", log.dir().display()));
        let lost_head = log.lost(unlocked.audit_head).map_err(unreadable)?;
        // The note comes before the signature, which is how a reader tells the records that could be forged.
        self.journal.note(Note::new(Happening::Unlocked, format!("with {means}")));
        log.unlock(unlocked.audit_keys.clone(), lost_head);
        self.note_request();
        self.publish(state.unlocked.insert(unlocked));
        Ok(Authority { log_was_altered: lost_head.is_some(), ..state.authority(means) })
    }

    pub fn change_passphrase(&self, passphrase: &Secret, authority: &Authority) -> Result<(), Error> {
        check_new_passphrase(passphrase)?;
        // No guess may be checked against the old key meanwhile.
        let _guesses = self.wrong_guesses.lock();
        let mut state = self.state.lock();
        let (vault, unlocked) = state.open_with(authority)?;
        unlocked.change_passphrase(vault, passphrase)?;
        state.lapse("the passphrase was changed".into());
        self.journal.note(Note::new(Happening::VaultChanged, "changed the passphrase"));
        Ok(())
    }

    /// Fails if the vault has been locked, or its passphrase changed, since the authority was given.
    pub fn check(&self, authority: &Authority) -> Result<(), Error> {
        self.state.lock().open_with(authority)?;
        Ok(())
    }

    /// Why earlier authorities no longer hold, in words that go on from "because".
    pub fn why_lapsed(&self) -> String {
        self.state.lock().why_lapsed.clone()
    }

    /// Drops the keys. `before_signing` runs while its records can still be signed, and before any new unlock.
    pub(crate) fn lock(&self, why: &str, before_signing: impl FnOnce()) {
        // What is under way stops now, since another thread may keep `state` while it is busy with the disk.
        self.set_snapshot(None);
        // A refresh token may be spent already, and its successor is lost unless it is sealed first.
        let began = Instant::now();
        while self.minting.try_write().is_err() && began.elapsed() < MINT_TIMEOUT {
            std::thread::sleep(Duration::from_millis(10));
        }
        let mut state = self.state.lock();
        self.set_snapshot(None);
        let Some(mut unlocked) = state.unlocked.take() else { return };
        state.lapse(format!("the vault was locked: {why}"));
        self.journal.note(Note::new(Happening::Locked, why));
        before_signing();
        self.journal.log.lock();
        if let Ok(head) = self.journal.sync() {
            unlocked.store_audit_head(&mut state.vault, head);
        }
    }

    pub(crate) fn note_request(&self) {
        self.last_request.store(self.clock.now().as_secs(), Ordering::Relaxed);
    }

    /// Whether the vault is unlocked, and no request has come within the policy's `lock_after`.
    pub(crate) fn is_idle(&self) -> bool {
        // The last request's time was rounded down, so a second is added back.
        let last_request = Duration::from_secs(self.last_request.load(Ordering::Relaxed) + 1);
        self.snapshot().is_ok_and(|snapshot| self.clock.now() >= last_request + snapshot.policy.lock_after)
    }

    /// The text with every stored secret masked.
    pub(crate) fn mask(&self, text: &str) -> String {
        match self.snapshot() {
            Ok(snapshot) => snapshot.masks_for_people().mask_text(text).into(),
            Err(_) => text.into(),
        }
    }

    /// The masks for a reply to the action, if they may have changed since `known`.
    pub(crate) fn masks_after(&self, known: MasksVersion, action: &Action) -> Option<(MasksVersion, Arc<Masks>)> {
        let snapshot = self.snapshot.load();
        let snapshot = snapshot.as_ref().filter(|snapshot| snapshot.masks_version() != known)?;
        Some(snapshot.masks_for_reply(action))
    }

    pub(super) fn publish(&self, unlocked: &Unlocked) {
        self.set_snapshot(Some(Arc::new(Snapshot::new(unlocked))));
    }

    fn set_snapshot(&self, snapshot: Option<Arc<Snapshot>>) {
        self.snapshot.store(snapshot);
        self.epoch.advance();
        self.journal.announce_change();
    }

    fn derive_key(&self, passphrase: &Secret, wrong_guesses: &mut u32) -> Result<DataKey, Error> {
        let wrapped = self.state.lock().vault.wrapped_key()?;
        let key = wrapped.open(passphrase);
        match &key {
            Ok(_) => *wrong_guesses = 0,
            Err(garita_vault::Error::WrongPassphrase) => {
                self.journal.note(Note::new(Happening::WrongPassphrase, ""));
                *wrong_guesses += 1;
                // The caller holds the lock on the guesses, so the next guess waits too.
                std::thread::sleep(MAX_GUESS_DELAY.min(GUESS_DELAY * wrong_guesses.saturating_sub(FREE_GUESSES)));
            }
            Err(_) => {}
        }
        Ok(key?)
    }
}
