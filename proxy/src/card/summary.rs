//! The lines in which a card says what a body does.

use garita_policy::text;

/// The most text that one card carries.
pub(super) const MAX_SHOWN_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Summary {
    pub lines: Vec<String>,
    /// For the log, which keeps no field's value.
    pub headline: Option<String>,
    /// The lines make the `Content-Type` plain, so the card need not show that header.
    pub shows_content_type: bool,
}

impl Summary {
    pub(super) fn open_ended(what: &str) -> Self {
        let line = format!("OPEN-ENDED: {what}. Whatever it goes on to send is not shown.");
        Self { lines: vec![line], headline: Some(what.into()), shows_content_type: true }
    }

    /// `headline` is the first line too.
    pub(super) fn titled(headline: String, mut lines: Vec<String>) -> Self {
        lines.insert(0, headline.clone());
        Self { lines, headline: Some(headline), shows_content_type: true }
    }

    pub(super) fn of_kind(kind: &str, length: u64, lines: Vec<String>) -> Self {
        Self::titled(format!("{kind}, {}:", text::size(length)), lines)
    }
}

/// The line that stands for what a card leaves out.
pub(super) fn not_shown(what: &str, length: u64, sha256: &[u8]) -> String {
    format!("{what} NOT SHOWN: {}, SHA-256 {}", text::size(length), hex::encode(&sha256[..8]))
}
