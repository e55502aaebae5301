//! The lines in which a card says what a body does.

use garita_policy::text;

/// The most text that one card carries.
pub(super) const MAX_SHOWN_BYTES: usize = 1 << 20;
const NOT_SHOWN: &str = "NOT SHOWN:";

#[derive(Default)]
pub(crate) struct Summary {
    pub lines: Vec<String>,
    /// For the log, which keeps no field's value.
    pub headline: Option<String>,
    /// The headline again, if the body has the form of a package's upload.
    pub publish: Option<String>,
    /// The lines make the `Content-Type` plain, so the card need not show that header.
    pub shows_content_type: bool,
}

impl Summary {
    pub(super) fn open_ended(what: &str) -> Self {
        let line = format!("OPEN-ENDED: {what}. Whatever it goes on to send is not shown.");
        Self { lines: vec![line], headline: Some(what.into()), publish: None, shows_content_type: true }
    }

    /// `headline` is the first line too.
    pub(super) fn titled(headline: String, mut lines: Vec<String>) -> Self {
        lines.insert(0, headline.clone());
        Self { lines, headline: Some(headline), publish: None, shows_content_type: true }
    }

    pub(super) fn of_publish(headline: String, lines: Vec<String>) -> Self {
        Self { publish: Some(headline.clone()), ..Self::titled(headline, lines) }
    }

    pub(super) fn of_kind(kind: &str, length: u64, lines: Vec<String>) -> Self {
        Self::titled(format!("{kind}, {}:", text::size(length)), lines)
    }

    /// An agent can write these words too, which only earns its card a warning.
    pub(super) fn leaves_content_out(&self) -> bool {
        self.lines.iter().any(|line| line.contains(NOT_SHOWN))
    }
}

/// The line that stands for what a card leaves out.
pub(super) fn not_shown(what: &str, length: u64, sha256: &[u8]) -> String {
    format!("{what} {NOT_SHOWN} {}, SHA-256 {}", text::size(length), hex::encode(&sha256[..8]))
}
