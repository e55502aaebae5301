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
/// `garita` in ASCII codes, for a client that takes only hex digits.
const HEX_MARK: &str = "676172697461";
const ID_DIGITS: usize = 10;
/// The digits after `garita`, which tell the placeholders of one vault apart.
pub(crate) type Id = [u8; ID_DIGITS];

pub struct Placeholder {
    text: String,
    prefix_length: usize,
    /// What follows the prefix under the usual mark, where `text` has the hex one. Files may hold either.
    usual_body: Option<String>,
    shape: &'static Shape,
    pub(crate) id: Id,
}

impl Placeholder {
    /// What follows the prefix is the same under every prefix.
    pub(crate) fn new(salt: &Salt, name: &Name, shape: &'static Shape, prefix: Option<&str>) -> Self {
        let digest = hex::encode(Sha256::new().chain_update(salt).chain_update(name.as_str()).finalize());
        let body_with = |mark: &str| -> String {
            let digit_count = shape.length.saturating_sub(shape.prefix.len() + mark.len()).max(ID_DIGITS);
            mark.chars().chain(digest.chars().cycle().take(digit_count)).collect()
        };
        let body = body_with(if shape.hex { HEX_MARK } else { MARK });
        let usual_body = shape.hex.then(|| body_with(MARK));
        let id = *digest.as_bytes().first_chunk().expect("a digest is longer than an id");
        let prefix = prefix.unwrap_or(&shape.prefix);
        Self { text: format!("{prefix}{body}"), prefix_length: prefix.len(), usual_body, shape, id }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Where it stands in the text. Files keep the prefix that it had when they were written, so the preset's own
    /// and every token's prefix count as well as today's.
    pub fn find_in(&self, text: &[u8]) -> Option<Range<usize>> {
        let body = &self.text[self.prefix_length..];
        self.find_with_body(text, body).or_else(|| self.find_with_body(text, self.usual_body.as_ref()?))
    }

    fn find_with_body(&self, text: &[u8], body: &str) -> Option<Range<usize>> {
        let current = self.prefix();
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

/// Whether the text could hold a placeholder of any vault.
pub(crate) fn has_mark(text: &str) -> bool {
    text.contains(MARK) || text.contains(HEX_MARK)
}

/// What follows each mark in the text.
pub(crate) fn ids(text: &[u8]) -> impl Iterator<Item = &Id> {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(MARK));
    static HEX_FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(HEX_MARK));
    let usual_ends = FINDER.find_iter(text).map(|start| start + MARK.len());
    let hex_ends = HEX_FINDER.find_iter(text).map(|start| start + HEX_MARK.len());
    usual_ends.chain(hex_ends).filter_map(|end| text[end..].first_chunk())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::presets::SERVICES;

    #[test]
    fn a_hex_placeholder_is_also_known_under_the_usual_mark() {
        static USUAL: LazyLock<Shape> =
            LazyLock::new(|| Shape { prefix: "sbp_".into(), length: 44, ..Shape::default() });
        let name = "supabase".parse().unwrap();
        let hex = Placeholder::new(&[0; 32], &name, &SERVICES["supabase"].shape, None);
        let usual = Placeholder::new(&[0; 32], &name, &USUAL, None);
        assert_ne!(hex.as_str(), usual.as_str());
        for text in [hex.as_str(), usual.as_str()] {
            assert!(hex.is(text.as_bytes()), "{text}");
            assert_eq!(ids(text.as_bytes()).collect::<Vec<_>>(), [&hex.id]);
        }
    }
}
