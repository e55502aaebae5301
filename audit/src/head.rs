//! A point in the hash chain.

use std::fmt;
use std::str::FromStr;

use hex::FromHex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub(crate) const LINK_BYTES: usize = 32;
pub(crate) const HEAD_BYTES: usize = 8 + LINK_BYTES;
/// No real log comes near this, and counting on from it cannot overflow.
const MAX_COUNT: u64 = 1 << 62;

/// How many records lead up to this point, and the hash over all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub count: u64,
    #[serde(with = "hex")]
    pub link: [u8; LINK_BYTES],
}

/// A place between two records of a file.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Position {
    pub offset: u64,
    pub head: Head,
}

impl Head {
    /// The head after one more record, given as its header and body.
    pub(crate) fn after(&self, record: &[u8]) -> Self {
        let link = Sha256::new().chain_update(self.link).chain_update(record).finalize();
        Self { count: self.count + 1, link: link.into() }
    }

    pub(crate) fn to_bytes(self) -> Vec<u8> {
        [&self.count.to_be_bytes()[..], &self.link].concat()
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (count, link) = bytes.split_first_chunk()?;
        let head = Self { count: u64::from_be_bytes(*count), link: link.try_into().ok()? };
        (head.count < MAX_COUNT).then_some(head)
    }
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.count, hex::encode(self.link))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("a head is COUNT:HASH, as `garita audit head` prints it")]
pub struct ParseHeadError;

impl FromStr for Head {
    type Err = ParseHeadError;

    fn from_str(text: &str) -> Result<Self, ParseHeadError> {
        let (count, link) = text.trim().split_once(':').ok_or(ParseHeadError)?;
        let count = count.parse().or(Err(ParseHeadError))?;
        let link = FromHex::from_hex(link).or(Err(ParseHeadError))?;
        Ok(Self { count, link })
    }
}
