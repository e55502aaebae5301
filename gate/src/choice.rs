//! The ways in which a card can be approved. The terminal, the notification and the page all offer these.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use garita_policy::file::Span;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Approval {
    /// What the card asks, and no more.
    Once,
    /// Requests of the card's kind.
    These(Lifetime),
    /// The credential's writes, or every command for the account.
    All(Lifetime),
    /// Requests of the card's kind, from every session. It changes the policy.
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lifetime {
    For(Duration),
    Session,
}

/// One approval that a card offers.
#[derive(Clone, Debug, Serialize)]
pub struct Choice {
    pub approval: Approval,
    /// For its button.
    pub label: &'static str,
    /// What it allows, in words that are safe to show.
    pub covers: String,
}

impl Choice {
    /// For a list below the card, whose `These` line has said already what these are.
    pub fn description(&self) -> String {
        match self.approval {
            Approval::Once | Approval::These(_) => self.label.into(),
            Approval::All(_) | Approval::Always => format!("{}: {}", self.label, self.covers),
        }
    }
}

impl Approval {
    /// The options of `garita approve` that give it.
    pub fn options(self) -> String {
        match self {
            Self::Once => String::new(),
            Self::These(lifetime) => format!("--for {lifetime}"),
            Self::All(Lifetime::USUAL) => "--all".into(),
            Self::All(lifetime) => format!("--all --for {lifetime}"),
            Self::Always => "--always".into(),
        }
    }
}

impl Lifetime {
    /// Long enough for one task, and over before the person has forgotten it. The choices' labels name it.
    pub const USUAL: Self = Self::For(Duration::from_secs(15 * 60));
    /// Longer than any session, and short enough for a date.
    const LONGEST: Duration = Duration::from_secs(3653 * 86400);

    /// `None` is the end of the session.
    pub(crate) fn deadline(self, now: Duration) -> Option<Duration> {
        match self {
            Self::For(duration) => Some(now + duration.min(Self::LONGEST)),
            Self::Session => None,
        }
    }

    /// As in "for 15m".
    pub fn words(self) -> String {
        match self {
            Self::For(_) => format!("for {self}"),
            Self::Session => "for the session".into(),
        }
    }
}

impl FromStr for Lifetime {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("session") {
            return Ok(Self::Session);
        }
        let Span(duration) = text.parse().map_err(|problem| format!("{problem}, or as `session`"))?;
        Ok(Self::For(duration))
    }
}

impl fmt::Display for Lifetime {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::For(duration) => humantime::format_duration(*duration).fmt(f),
            Self::Session => f.write_str("session"),
        }
    }
}
