//! Passkeys: signing in with one, unlocking with one, and the vault's record of them. The admin page checks their
//! signatures and chooses the record's form. Every call here blocks.

use garita_audit::{Happening, Note};
use garita_policy::Secret;

use super::state::{Authority, Unlocked, record};
use super::store::Secrets;
use crate::error::Error;

const MEANS: &str = "a passkey";

pub struct PasskeyChange<'a> {
    pub id: &'a str,
    /// With this the passkey unlocks the vault from now on. Without it, it does not.
    pub prf_output: Option<Secret>,
}

impl Secrets {
    /// Gives an authority if `verify` accepts the signature, given the record of passkeys. A locked vault takes the
    /// passkey's `prf_output` too, and stays locked unless the signature is good.
    pub fn by_passkey(
        &self,
        id: &str,
        prf_output: Option<&Secret>,
        verify: impl FnOnce(&str) -> bool,
    ) -> Result<Authority, Error> {
        let check = |unlocked: &Unlocked| {
            let is_accepted = verify(&unlocked.text(record::PASSKEYS));
            if is_accepted { Ok(()) } else { Err(Error::Invalid("that passkey was not accepted".into())) }
        };
        let mut state = self.state.lock();
        if let Some(unlocked) = &state.unlocked {
            check(unlocked)?;
            return Ok(state.authority(MEANS));
        }
        let key = state.vault.key_by_passkey(id, prf_output.ok_or(Error::Locked)?)?.ok_or(Error::Locked)?;
        // A release that knows no wrapped keys leaves them behind when it changes the passphrase. If the vault is
        // damaged instead, the passphrase will say so.
        let records = state.vault.read(&key).or(Err(Error::Locked))?;
        let unlocked = Unlocked::read(records, key)?;
        check(&unlocked)?;
        self.finish_unlocking(&mut state, unlocked, MEANS)
    }

    /// The record of passkeys. It is empty until the first is added.
    pub fn passkeys(&self, authority: &Authority) -> Result<String, Error> {
        let mut state = self.state.lock();
        let (_, unlocked) = state.open_with(authority)?;
        Ok(unlocked.text(record::PASSKEYS))
    }

    pub fn passkey_unlocks(&self, id: &str, authority: &Authority) -> Result<bool, Error> {
        let mut state = self.state.lock();
        let (vault, _) = state.open_with(authority)?;
        Ok(vault.has_key_for_passkey(id)?)
    }

    /// `edit` gets the record of passkeys, and gives the new one and a description for the log.
    pub fn change_passkeys(
        &self,
        change: PasskeyChange,
        edit: impl FnOnce(&str) -> Result<(String, String), Error>,
        authority: &Authority,
    ) -> Result<(), Error> {
        let mut state = self.state.lock();
        let (vault, unlocked) = state.open_with(authority)?;
        let (passkeys, description) = edit(&unlocked.text(record::PASSKEYS))?;
        let records = [(record::PASSKEYS, Some(passkeys.as_bytes()))];
        vault.write_with_passkey(&unlocked.key, &records, change.id, change.prf_output.as_ref())?;
        unlocked.others.insert(record::PASSKEYS.into(), Secret::new(passkeys.as_bytes()));
        self.journal.note(Note::new(Happening::VaultChanged, description));
        Ok(())
    }
}
