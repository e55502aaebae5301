//! Which rows of the log a search finds.

use garita_gate::{ActivityRow, Happening, SessionRow};
use serde::{Deserialize, Serialize};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    search: Term,
    session: Term,
    credential: Term,
    host: Term,
    /// A verdict, or a request's exact result.
    result: Term,
}

/// What was typed into one field. It is found anywhere in a text, in any letter case. An empty one matches everything.
#[derive(Default, Deserialize)]
#[serde(from = "String")]
struct Term(String);

impl From<String> for Term {
    fn from(typed: String) -> Self {
        Self(typed.trim().to_lowercase())
    }
}

impl Term {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn is_in(&self, field: Option<&str>) -> bool {
        self.is_empty() || field.is_some_and(|field| field.to_lowercase().contains(&self.0))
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
    fn verdict(&self) -> Verdict;
    fn matches(&self, filter: &Filter) -> bool;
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

    fn verdict(&self) -> Verdict {
        if !self.sent {
            Verdict::Refused
        } else if self.approval.is_some() {
            Verdict::Asked
        } else {
            Verdict::Allowed
        }
    }

    fn matches(&self, filter: &Filter) -> bool {
        let searched = [
            Some(self.action.as_str()),
            Some(&self.caller),
            Some(&self.operation),
            self.credential.as_deref(),
            self.summary.as_deref(),
            self.message.as_deref(),
            self.approval.as_deref(),
        ];
        let result = &filter.result;
        filter.session.is_in(self.session.as_deref())
            && filter.credential.is_in(self.credential.as_deref())
            && (filter.host.is_empty() || filter.host.is_in(destination(self).as_deref()))
            && (result.is_empty() || result.0 == self.verdict().as_str() || result.0 == self.result.to_string())
            && searched.into_iter().any(|field| filter.search.is_in(field))
    }
}

fn destination(row: &ActivityRow) -> Option<String> {
    if let Some(parts) = &row.parts {
        return Some(parts.target()?.to_string());
    }
    // Release 0.2 wrote only a sentence, such as `GET https://HOST/path` or `ssh USER@HOST command`.
    let target = row.action.split(' ').nth(1)?;
    let without_scheme = target.split_once("://").map_or(target, |(_, rest)| rest);
    without_scheme.split('/').next().map(Into::into)
}

impl Row for SessionRow {
    const COLUMNS: &[&str] = &["time", "event", "session", "caller", "card", "detail", "could_be_forged"];

    fn record(&self) -> u64 {
        self.record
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

    fn matches(&self, filter: &Filter) -> bool {
        let note = &self.note;
        let event = note.event.to_string();
        let searched = [Some(note.detail.as_str()), Some(&event), note.caller.as_deref(), note.card.as_deref()];
        filter.session.is_in(note.session.as_deref())
            && filter.host.is_in(Some(&note.detail))
            && (filter.result.is_empty() || filter.result.0 == self.verdict().as_str())
            && searched.into_iter().any(|field| filter.search.is_in(field))
    }
}
