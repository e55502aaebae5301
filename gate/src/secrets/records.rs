//! What the vault holds beside the policy and the secrets: the log's keys, and approved programs.
//! Every call here blocks.

use garita_audit::{Broken, Happening, Head, Note, Reader, Verdict};
use garita_policy::{Name, Program, Secret};
use sha2::{Digest, Sha256};

use super::state::{Authority, record};
use super::store::Secrets;
use crate::error::Error;

impl Secrets {
    /// The vault's file, between two changes. It is as sealed as the original.
    pub fn copy_vault(&self, authority: &Authority) -> Result<Vec<u8>, Error> {
        let mut state = self.state.lock();
        let (vault, _) = state.open_with(authority)?;
        self.journal.note(Note::new(Happening::BackedUp, ""));
        Ok(vault.bytes()?)
    }

    /// The credentials whose stored secret this is.
    pub fn owners_of(&self, secret: &Secret, authority: &Authority) -> Result<Vec<Name>, Error> {
        let mut state = self.state.lock();
        let (_, unlocked) = state.open_with(authority)?;
        let holds_it = |name: &&Name| {
            let stored = unlocked.slots[*name].stored.load();
            stored.as_ref().is_some_and(|stored| stored.expose() == secret.expose())
        };
        Ok(unlocked.policy.credentials().map(|credential| &credential.name).filter(holds_it).cloned().collect())
    }

    pub fn read_log(&self, authority: &Authority) -> Result<Reader, Error> {
        self.check(authority)?;
        self.journal.log.reader().map_err(Error::Log)
    }

    /// Verifies the log against the head that the vault keeps.
    pub fn verify_log(&self, authority: &Authority) -> Result<Result<Verdict, Broken>, Error> {
        let head = self.state.lock().open_with(authority)?.1.audit_head;
        Ok(garita_audit::verify(self.journal.log.dir(), head))
    }

    pub(crate) fn store_audit_head(&self) {
        if let Ok((vault, unlocked)) = self.state.lock().open() {
            // Only a synced head is kept, so that a power cut is not taken for a cut tail.
            unlocked.store_audit_head(vault, self.journal.log.synced_head());
        }
    }

    /// The head up to which the collector has the log.
    pub(crate) fn exported_head(&self) -> Result<Head, Error> {
        let mut state = self.state.lock();
        let (_, unlocked) = state.open()?;
        Ok(unlocked.text(record::EXPORTED_HEAD).parse().unwrap_or_default())
    }

    pub(crate) fn store_exported_head(&self, head: Head) -> Result<(), Error> {
        let mut state = self.state.lock();
        let (vault, unlocked) = state.open()?;
        unlocked.store(vault, record::EXPORTED_HEAD, head.to_string().as_bytes())
    }

    /// Whether the program differs from the one that was last approved under its path.
    pub(crate) fn has_changed(&self, program: &Program) -> bool {
        let mut state = self.state.lock();
        let Ok((_, unlocked)) = state.open() else { return false };
        let approved = unlocked.text(&program_record(program));
        !approved.is_empty() && approved != program.fingerprint()
    }

    pub(crate) fn store_approved(&self, program: &Program) -> Result<(), Error> {
        let mut state = self.state.lock();
        let (vault, unlocked) = state.open()?;
        unlocked.store(vault, &program_record(program), program.fingerprint().as_bytes())
    }
}

/// A record's name is in the clear, so the path is hashed.
fn program_record(program: &Program) -> String {
    let digest = Sha256::digest(program.main_file().path.as_os_str().as_encoded_bytes());
    format!("{}{}", record::PROGRAM_PREFIX, hex::encode(&digest[..16]))
}
