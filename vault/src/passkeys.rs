//! The data key wrapped a second time, for each passkey that may unlock the vault.
//!
//! A passkey's secret is its output for WebAuthn's PRF extension. The table exists only once a passkey has a row.

use garita_policy::Secret;
use rusqlite::{OptionalExtension, params};

use crate::error::Error;
use crate::sealing::DataKey;
use crate::{Change, Vault, apply};

const TABLE: &str = "passkey_keys";
const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS passkey_keys (id TEXT PRIMARY KEY, wrapped_key BLOB NOT NULL) STRICT";

impl Vault {
    /// As `write`. In the same transaction it wraps the data key for the passkey, or with no `prf_output` removes that.
    pub fn write_with_passkey(
        &mut self,
        key: &DataKey,
        changes: &[Change],
        id: &str,
        prf_output: Option<&Secret>,
    ) -> Result<(), Error> {
        let context = self.context_of(id)?;
        let transaction = self.db.transaction()?;
        apply(&transaction, key, changes)?;
        if let Some(prf_output) = prf_output {
            let wrapped = DataKey::from_prf_output(prf_output).wrap(&context, key);
            transaction.execute(SCHEMA, [])?;
            transaction.execute("REPLACE INTO passkey_keys VALUES (?, ?)", params![id, wrapped])?;
        } else if transaction.table_exists(None, TABLE)? {
            transaction.execute("DELETE FROM passkey_keys WHERE id = ?", [id])?;
        }
        Ok(transaction.commit()?)
    }

    /// `None` if the passkey has no wrapped key, or if this output does not open it.
    pub fn key_by_passkey(&self, id: &str, prf_output: &Secret) -> Result<Option<DataKey>, Error> {
        let Some(wrapped) = self.wrapped_for_passkey(id)? else { return Ok(None) };
        Ok(DataKey::from_prf_output(prf_output).open_wrapped(&self.context_of(id)?, &wrapped))
    }

    pub fn has_key_for_passkey(&self, id: &str) -> Result<bool, Error> {
        Ok(self.wrapped_for_passkey(id)?.is_some())
    }

    fn wrapped_for_passkey(&self, id: &str) -> Result<Option<Vec<u8>>, Error> {
        if !self.db.table_exists(None, TABLE)? {
            return Ok(None);
        }
        Ok(self.db.query_row("SELECT wrapped_key FROM passkey_keys WHERE id = ?", [id], |row| row.get(0)).optional()?)
    }

    /// As with the passphrase, unlocking proves that the vault's public part is unchanged.
    fn context_of(&self, id: &str) -> Result<Vec<u8>, Error> {
        Ok([&self.public()?, id.as_bytes()].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_frozen_vault_opens_with_its_passkey_until_that_is_removed_or_the_passphrase_changes() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("vault.db");
        std::fs::write(&path, include_bytes!("../../tests/fixtures/format-1/vault-with-passkey.db")).unwrap();
        let mut vault = Vault::open(&path).unwrap();
        let prf_output = Secret::new(&[7; 32]);
        let opens = |vault: &Vault| vault.key_by_passkey("ZnJvemVu", &prf_output).unwrap().is_some();

        assert!(vault.key_by_passkey("ZnJvemVu", &Secret::new(&[8; 32])).unwrap().is_none());
        assert!(vault.key_by_passkey("another", &prf_output).unwrap().is_none());
        let key = vault.key_by_passkey("ZnJvemVu", &prf_output).unwrap().unwrap();
        assert!(vault.read(&key).unwrap().contains_key("policy"));

        let wrapped = vault.wrapped_for_passkey("ZnJvemVu").unwrap().unwrap();
        let is_in_file = |vault: &Vault| vault.bytes().unwrap().windows(wrapped.len()).any(|bytes| bytes == wrapped);
        assert!(is_in_file(&vault));
        vault.write_with_passkey(&key, &[], "ZnJvemVu", None).unwrap();
        assert!(!opens(&vault) && !is_in_file(&vault));

        vault.write_with_passkey(&key, &[], "ZnJvemVu", Some(&prf_output)).unwrap();
        assert!(opens(&vault));
        vault.change_passphrase(&key, &Secret::new(b"second")).unwrap();
        assert!(!opens(&vault));
    }
}
