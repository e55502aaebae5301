//! The stand-in that an agent holds: a service's prefix, `garita`, and an id padded to the service's length.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use sha2::{Digest, Sha256};

use crate::presets::Shape;
use crate::words::Name;

/// Keeps one vault's placeholders apart from another's.
pub type Salt = [u8; 32];

const MARK: &str = "garita";
const ID_DIGITS: usize = 10;
pub(crate) type Id = [u8; ID_DIGITS];

/// The id, and the part of the placeholder that follows its prefix. That part is the same under every prefix.
pub(crate) fn make(salt: &Salt, name: &Name, shape: &Shape) -> (Id, String) {
    let digest = hex::encode(Sha256::new().chain_update(salt).chain_update(name.as_str()).finalize());
    let digits = shape.length.saturating_sub(shape.prefix.len() + MARK.len()).max(ID_DIGITS);
    let mut id = [0; ID_DIGITS];
    id.copy_from_slice(&digest.as_bytes()[..ID_DIGITS]);
    (id, format!("{MARK}{}", digest.chars().cycle().take(digits).collect::<String>()))
}

/// What follows each `garita` in the text.
pub(crate) fn ids(text: &[u8]) -> impl Iterator<Item = &Id> {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(MARK));
    FINDER.find_iter(text).filter_map(|at| text[at + MARK.len()..].first_chunk())
}
