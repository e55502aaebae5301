//! Which rows of the log a search finds.

use garita_gate::{ActivityRow, Filter, Happening, SessionRow};
use serde::{Deserialize, Serialize};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Query {
    /// Whether to search the decisions, and not the requests.
    pub decisions: bool,
    /// The conditions that the log's reader applies itself.
    pub filter: Filter,
    search: SearchText,
    /// Empty for any.
    verdict: String,
    /// Only the records with a higher number, for a page that has the others.
    pub after: u64,
    pub limit: Option<usize>,
    pub format: Format,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Format {
    /// JSON lines with a verdict and a label, and with hidden characters spelled out.
    #[default]
    Page,
    Jsonl,
    Csv,
}

/// It is found anywhere in a text, in any letter case.
#[derive(Default, Deserialize)]
#[serde(from = "String")]
struct SearchText(String);

impl From<String> for SearchText {
    fn from(typed: String) -> Self {
        Self(typed.trim().to_lowercase())
    }
}

impl Query {
    pub fn finds(&self, row: &impl Row) -> bool {
        let SearchText(wanted) = &self.search;
        let holds_it = |text: &str| text.to_lowercase().contains(wanted);
        (self.verdict.is_empty() || self.verdict == row.verdict().as_str())
            && (wanted.is_empty() || holds_it(&row.label()) || row.has_text(holds_it))
    }
}

/// How the page colours a row.
#[derive(Clone, Copy)]
pub(super) enum Verdict {
    Allowed,
    Asked,
    Refused,
    Neutral,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Asked => "asked",
            Self::Refused => "refused",
            Self::Neutral => "neutral",
        }
    }
}

/// A row of either view of the log.
pub(super) trait Row: Serialize {
    /// The fields that a CSV export has.
    const COLUMNS: &[&str];

    fn record(&self) -> u64;
    fn time(&self) -> &str;
    fn verdict(&self) -> Verdict;
    /// Its result or its event, as the page words it.
    fn label(&self) -> String;
    /// Whether any of its texts passes the test.
    fn has_text(&self, test: impl Fn(&str) -> bool) -> bool;
}

impl Row for ActivityRow {
    const COLUMNS: &[&str] = &[
        "time",
        "operation",
        "session",
        "caller",
        "action",
        "credential",
        "summary",
        "body_sha256",
        "policy",
        "session_approved",
        "approval",
        "result",
        "message",
        "could_be_forged",
    ];

    fn record(&self) -> u64 {
        self.record
    }

    fn time(&self) -> &str {
        &self.time
    }

    fn verdict(&self) -> Verdict {
        if !self.sent {
            Verdict::Refused
        } else if self.approval.is_some() {
            Verdict::Asked
        } else {
            Verdict::Allowed
        }
    }

    fn label(&self) -> String {
        match self.result.to_string().as_str() {
            "unknown" => "no result yet".into(),
            "abandoned" => "client left".into(),
            "policy" => "against policy".into(),
            "approval_timeout" => "unanswered".into(),
            other => other.replace('_', " "),
        }
    }

    fn has_text(&self, test: impl Fn(&str) -> bool) -> bool {
        let result = self.result.to_string();
        let always = [&self.action, &self.caller, &self.operation, &result];
        let optional = [&self.session, &self.credential, &self.deed, &self.summary, &self.message, &self.approval];
        always.into_iter().chain(optional.into_iter().flatten()).chain(&self.foreign_keys).any(|text| test(text))
    }
}

impl Row for SessionRow {
    const COLUMNS: &[&str] = &["time", "event", "session", "caller", "card", "detail", "could_be_forged"];

    fn record(&self) -> u64 {
        self.record
    }

    fn time(&self) -> &str {
        &self.time
    }

    fn verdict(&self) -> Verdict {
        match self.note.event {
            Happening::Approved => Verdict::Allowed,
            Happening::Asked => Verdict::Asked,
            Happening::Denied | Happening::Revoked | Happening::WrongPassphrase | Happening::LogAltered => {
                Verdict::Refused
            }
            _ => Verdict::Neutral,
        }
    }

    fn label(&self) -> String {
        self.note.event.to_string().replace('_', " ")
    }

    fn has_text(&self, test: impl Fn(&str) -> bool) -> bool {
        let note = &self.note;
        let event = note.event.to_string();
        let optional = [&note.session, &note.caller, &note.card, &note.name, &note.credential, &note.host];
        [&note.detail, &event].into_iter().chain(optional.into_iter().flatten()).any(|text| test(text))
    }
}
