//! Named records in SQLite, each sealed with a data key that the passphrase wraps.

pub mod archive;
pub mod blocks;
mod error;
mod passkeys;
mod sealing;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use garita_policy::Secret;
use rusqlite::{Connection, OpenFlags, params};

pub use error::Error;
use error::FORMAT_VERSION;
pub use sealing::DataKey;
use sealing::Wrapping;

const SCHEMA: &str = "
    CREATE TABLE header (memory_kib INTEGER, passes INTEGER, lanes INTEGER, salt BLOB, wrapped_key BLOB, public BLOB) STRICT;
    CREATE TABLE records (name TEXT PRIMARY KEY, sealed BLOB NOT NULL) STRICT;
";

pub struct Vault {
    db: Connection,
}

pub type Records = BTreeMap<String, Secret>;

/// A record's new value, or `None` to remove it.
pub type Change<'a> = (&'a str, Option<&'a [u8]>);

impl Vault {
    /// Makes a vault that appears whole or not at all. `public` is readable while it is locked.
    pub fn create(path: &Path, passphrase: &Secret, public: &[u8], records: &[Change]) -> Result<(), Error> {
        let draft = path.with_extension(format!("new-{}", std::process::id()));
        File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        let result = Self::fill_draft(&draft, passphrase, public, records).and_then(|()| link_into_place(&draft, path));
        fs::remove_file(&draft)?;
        result?;
        let folder = File::open(path.with_file_name("."))?;
        Ok(folder.sync_all()?)
    }

    pub fn open(path: &Path) -> Result<Self, Error> {
        if !path.try_exists()? {
            return Err(Error::Missing(path.into()));
        }
        let vault = Self::connect(path)?;
        match vault.db.pragma_query_value(None, "user_version", |row| row.get(0))? {
            FORMAT_VERSION => Ok(vault),
            0 => Err(Error::Damaged("it has no format version".into())),
            other => Err(Error::Newer(other)),
        }
    }

    /// What `create` left in the clear. Unlocking proves that it is unchanged.
    pub fn public(&self) -> Result<Vec<u8>, Error> {
        Ok(self.db.query_row("SELECT public FROM header", [], |row| row.get(0))?)
    }

    /// The data key in its wrapping, so that the slow unwrapping can run without holding the vault.
    pub fn wrapped_key(&self) -> Result<WrappedKey, Error> {
        let query = "SELECT memory_kib, passes, lanes, salt, wrapped_key, public FROM header";
        Ok(self.db.query_row(query, [], |row| {
            let wrapping =
                Wrapping { memory_kib: row.get(0)?, passes: row.get(1)?, lanes: row.get(2)?, salt: row.get(3)? };
            Ok(WrappedKey { wrapping, sealed: row.get(4)?, public: row.get(5)? })
        })?)
    }

    pub fn read(&self, key: &DataKey) -> Result<Records, Error> {
        let mut query = self.db.prepare("SELECT name, sealed FROM records")?;
        let rows = query.query_map([], |row| Ok((row.get::<_, String>(0)?, row.get::<_, Vec<u8>>(1)?)))?;
        let mut records = Records::new();
        for row in rows {
            let (name, sealed) = row?;
            let Some(value) = key.open(name.as_bytes(), &sealed) else {
                return Err(Error::Damaged(format!("the record {name:?} fails its seal")));
            };
            records.insert(name, value);
        }
        Ok(records)
    }

    /// The vault's file, as it is on the disk.
    pub fn bytes(&self) -> Result<Vec<u8>, Error> {
        Ok(fs::read(self.db.path().unwrap_or_default())?)
    }

    /// Makes all of the changes or none, durably.
    pub fn write(&mut self, key: &DataKey, changes: &[Change]) -> Result<(), Error> {
        let transaction = self.db.transaction()?;
        apply(&transaction, key, changes)?;
        Ok(transaction.commit()?)
    }

    /// Seals everything under a new data key, so that the old passphrase and an old copy open nothing newer.
    /// No passkey gets the new key, since whoever knew the old passphrase could have added one.
    pub fn change_passphrase(&mut self, key: &DataKey, passphrase: &Secret) -> Result<DataKey, Error> {
        let records = self.read(key)?;
        let changes: Vec<Change> = records.iter().map(|(name, value)| (name.as_str(), Some(value.expose()))).collect();
        self.reseal(passphrase, &changes)
    }

    fn fill_draft(draft: &Path, passphrase: &Secret, public: &[u8], records: &[Change]) -> Result<(), Error> {
        let mut vault = Self::connect(draft)?;
        vault.db.execute_batch(SCHEMA)?;
        vault.db.pragma_update(None, "user_version", FORMAT_VERSION)?;
        vault.db.execute("INSERT INTO header (public) VALUES (?)", [public])?;
        vault.reseal(passphrase, records)?;
        Ok(())
    }

    fn reseal(&mut self, passphrase: &Secret, records: &[Change]) -> Result<DataKey, Error> {
        let key = DataKey::generate();
        let wrapping = Wrapping::generate();
        let wrapped = wrapping.wrap(passphrase, &self.public()?, &key)?;
        let transaction = self.db.transaction()?;
        transaction.execute(
            "UPDATE header SET memory_kib = ?, passes = ?, lanes = ?, salt = ?, wrapped_key = ?",
            params![wrapping.memory_kib, wrapping.passes, wrapping.lanes, wrapping.salt, wrapped],
        )?;
        transaction.execute("DROP TABLE IF EXISTS passkey_keys", [])?;
        apply(&transaction, &key, records)?;
        transaction.commit()?;
        Ok(key)
    }

    fn connect(path: &Path) -> Result<Self, Error> {
        let db =
            Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        // A removed secret must not linger in a free page, and a commit must outlast a power cut.
        db.execute_batch("PRAGMA secure_delete = ON; PRAGMA synchronous = EXTRA; PRAGMA trusted_schema = OFF")?;
        Ok(Self { db })
    }
}

pub struct WrappedKey {
    wrapping: Wrapping,
    sealed: Vec<u8>,
    public: Vec<u8>,
}

impl WrappedKey {
    pub fn open(&self, passphrase: &Secret) -> Result<DataKey, Error> {
        self.wrapping.open(passphrase, &self.public, &self.sealed)
    }
}

/// Unlike a rename, a link never replaces a vault that is already there.
fn link_into_place(draft: &Path, path: &Path) -> Result<(), Error> {
    fs::hard_link(draft, path).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => Error::Exists(path.into()),
        _ => error.into(),
    })
}

fn apply(db: &Connection, key: &DataKey, changes: &[Change]) -> Result<(), Error> {
    for (name, value) in changes {
        if let Some(value) = value {
            db.execute("REPLACE INTO records VALUES (?, ?)", params![name, key.seal(name.as_bytes(), value)])?;
        } else {
            db.execute("DELETE FROM records WHERE name = ?", [name])?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn vault() -> (tempfile::TempDir, Vault, DataKey) {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("vault.db");
        Vault::create(&path, &Secret::new(b"first"), b"public", &[("a", Some(b"one")), ("b", Some(b"two"))]).unwrap();
        let vault = Vault::open(&path).unwrap();
        let key = vault.wrapped_key().unwrap().open(&Secret::new(b"first")).unwrap();
        (dir, vault, key)
    }

    #[test]
    fn a_record_does_not_open_under_another_name() {
        let (_dir, vault, key) = vault();
        vault.db.execute("UPDATE records SET sealed = (SELECT sealed FROM records WHERE name = 'a')", []).unwrap();
        assert!(matches!(vault.read(&key), Err(Error::Damaged(_))));
    }

    #[test]
    fn a_changed_public_part_does_not_unlock() {
        let (_dir, vault, _) = vault();
        vault.db.execute("UPDATE header SET public = x'00'", []).unwrap();
        assert!(vault.wrapped_key().unwrap().open(&Secret::new(b"first")).is_err());
    }

    #[test]
    fn a_new_passphrase_retires_the_old_one_and_its_key() {
        let (_dir, mut vault, old_key) = vault();
        vault.change_passphrase(&old_key, &Secret::new(b"second")).unwrap();
        let wrapped = vault.wrapped_key().unwrap();
        assert!(matches!(wrapped.open(&Secret::new(b"first")), Err(Error::WrongPassphrase)));
        assert!(vault.read(&old_key).is_err());
        assert_eq!(vault.read(&wrapped.open(&Secret::new(b"second")).unwrap()).unwrap()["b"].expose(), b"two");
    }
}
