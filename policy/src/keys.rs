//! The keys that a request carries besides a stored credential's placeholder. Garita keeps only their fingerprints.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Enough for a person to tell keys apart. Comparisons use all of the digest.
const SHOWN_BYTES: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct KeyFingerprint([u8; 32]);

/// What the keys in a request are to the session that sends it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Keys {
    /// One of them shows that the request goes to the person's own account.
    pub has_own: bool,
    /// Those that Garita does not hold and that nobody issued to the session. They are sorted, and each is there once.
    pub foreign: Vec<KeyFingerprint>,
}

impl KeyFingerprint {
    pub fn of(key: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(key).into())
    }

    /// The fingerprints as a card or a refusal names them.
    pub fn list(keys: &[Self]) -> String {
        keys.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for KeyFingerprint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&hex::encode(&self.0[..SHOWN_BYTES]))
    }
}
