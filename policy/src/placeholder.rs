//! The stand-in that an agent holds: a token's prefix, `garita`, and an id that is padded to the token's length.

use std::fmt;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::{self, Finder};
use sha2::{Digest, Sha256};

use crate::presets::{Shape, TOKEN_PREFIXES};
use crate::values::Name;

/// Keeps one vault's placeholders apart from another's.
pub type Salt = [u8; 32];

const MARK: &str = "garita";
const ID_DIGITS: usize = 10;
/// The digits after `garita`, which tell the placeholders of one vault apart.
pub(crate) type Id = [u8; ID_DIGITS];

pub struct Placeholder {
    text: String,
    prefix_length: usize,
    shape: &'static Shape,
    pub(crate) id: Id,
}

impl Placeholder {
    /// What follows the prefix is the same under every prefix.
    pub(crate) fn new(salt: &Salt, name: &Name, shape: &'static Shape, prefix: Option<&str>) -> Self {
        let digest = hex::encode(Sha256::new().chain_update(salt).chain_update(name.as_str()).finalize());
        let digit_count = shape.length.saturating_sub(shape.prefix.len() + MARK.len()).max(ID_DIGITS);
        let digits: String = digest.chars().cycle().take(digit_count).collect();
        let id = *digest.as_bytes().first_chunk().expect("a digest is longer than an id");
        let prefix = prefix.unwrap_or(&shape.prefix);
        Self { text: format!("{prefix}{MARK}{digits}"), prefix_length: prefix.len(), shape, id }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Where it stands in the text. Files keep the prefix that it had when they were written, so the preset's own
    /// and every token's prefix count as well as today's.
    pub fn find_in(&self, text: &[u8]) -> Option<Range<usize>> {
        let (current, body) = self.text.split_at(self.prefix_length);
        // Nearly always it ends the text, and then no search is needed.
        let before = match text.strip_suffix(body.as_bytes()) {
            Some(before) => before,
            None => &text[..memmem::find(text, body.as_bytes())?],
        };
        // The usual case, `Bearer PLACEHOLDER`, needs no look at the other prefixes.
        let prefix = if matches!(before.strip_suffix(current.as_bytes()), Some([] | [.., b' '])) {
            current
        } else {
            let known = TOKEN_PREFIXES.iter().map(|prefix| prefix.text).chain([current, &self.shape.prefix]);
            known.filter(|prefix| before.ends_with(prefix.as_bytes())).max_by_key(|prefix| prefix.len())?
        };
        Some(before.len() - prefix.len()..before.len() + body.len())
    }

    /// Whether the text is the placeholder and nothing else.
    pub fn is(&self, text: &[u8]) -> bool {
        self.find_in(text) == Some(0..text.len())
    }

    pub(crate) fn prefix(&self) -> &str {
        &self.text[..self.prefix_length]
    }
}

impl fmt::Display for Placeholder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Whether the text holds a placeholder of any vault.
pub fn looks_like_placeholder(text: &str) -> bool {
    ids(text.as_bytes()).any(|id| id.iter().all(u8::is_ascii_hexdigit))
}

/// What follows each `garita` in the text.
pub(crate) fn ids(text: &[u8]) -> impl Iterator<Item = &Id> {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(MARK));
    FINDER.find_iter(text).filter_map(|start| text[start + MARK.len()..].first_chunk())
}
