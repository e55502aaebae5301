//! The host key that Garita shows to SSH clients on this machine.

use garita_policy::Secret;
use russh::keys::PrivateKey;
use russh::keys::ssh_key::private::Ed25519Keypair;
use sha2::{Digest, Sha256};

/// The name under which clients know Garita's host key, whichever host they ask for.
pub const HOST_KEY_ALIAS: &str = "garita";

/// Derives the key from the local CA's key, which has the same job: only this machine's clients trust it.
pub fn host_key(ca_key: &Secret) -> PrivateKey {
    let seed = Sha256::new().chain_update("garita ssh host key").chain_update(ca_key.expose()).finalize();
    Ed25519Keypair::from_seed(&seed.into()).into()
}

/// The known_hosts file that clients get.
pub fn own_known_hosts(ca_key: &Secret) -> String {
    format!("{HOST_KEY_ALIAS} {}\n", host_key(ca_key).public_key().to_string())
}
