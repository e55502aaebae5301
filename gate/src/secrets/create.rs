//! Makes a new vault.

use garita_audit::PrivateKeys;
use garita_policy::{Salt, Secret};
use garita_vault::Vault;

use super::state::record;
use crate::error::Error;
use crate::home::Home;

const MIN_PASSPHRASE_CHARACTERS: usize = 8;

pub fn create(home: &Home, passphrase: &Secret, ca_key: &Secret) -> Result<(), Error> {
    check_new_passphrase(passphrase)?;
    home.create().map_err(|error| Error::Invalid(format!("cannot make {}: {error}", home.path().display())))?;
    let audit_seed = PrivateKeys::generate_seed();
    let audit_keys = PrivateKeys::from_seed(&audit_seed).expect("the seed is fresh");
    let mut salt = Salt::default();
    getrandom::fill(&mut salt).expect("the kernel has a random source");
    let records = [
        (record::POLICY, Some(&[][..])),
        (record::SALT, Some(&salt)),
        (record::CA_KEY, Some(ca_key.expose())),
        (record::AUDIT_SEED, Some(audit_seed.expose())),
        (record::AUDIT_HEAD, Some(&[])),
    ];
    Ok(Vault::create(&home.vault(), passphrase, &audit_keys.public().to_bytes(), &records)?)
}

pub fn check_new_passphrase(passphrase: &Secret) -> Result<(), Error> {
    if String::from_utf8_lossy(passphrase.expose()).chars().count() < MIN_PASSPHRASE_CHARACTERS {
        return Err(Error::Invalid(format!("a passphrase needs at least {MIN_PASSPHRASE_CHARACTERS} characters")));
    }
    Ok(())
}
