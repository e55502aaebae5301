//! Signatures in OpenSSH's SSHSIG form, and the public keys that verify them.

use garita_policy::Secret;
use russh::keys::ssh_key::LineEnding;
use russh::keys::{HashAlg, PublicKey};

use crate::private_key::{KeyError, read_key};

/// What `ssh-keygen -Y sign -n NAMESPACE` writes.
pub fn sign(private_key: &Secret, namespace: &str, message: &[u8]) -> Result<String, KeyError> {
    let key = read_key(private_key.expose(), None)?.key;
    let signature = key.sign(namespace, HashAlg::Sha512, message).or(Err(KeyError::UnknownFormat))?;
    signature.to_pem(LineEnding::LF).or(Err(KeyError::UnknownFormat))
}

/// The public half of a stored key, as `TYPE BASE64`.
pub fn public_key(private_key: &Secret) -> Result<String, KeyError> {
    let key = read_key(private_key.expose(), None)?.key;
    Ok(PublicKey::from(key.public_key().key_data().clone()).to_string())
}

/// Whether `TYPE BASE64` stands anywhere in the line.
pub fn holds_public_key(line: &str) -> bool {
    let fields: Vec<&str> = line.split_whitespace().collect();
    fields.windows(2).any(|pair| PublicKey::from_openssh(&pair.join(" ")).is_ok())
}
