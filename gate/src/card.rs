//! A question for a person, and its wording. The terminal, the notification and the page all show these same lines.

use std::fmt;

use garita_policy::Signature;
use garita_policy::text::visible;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Card {
    pub id: String,
    pub kind: CardKind,
    pub operation: String,
    pub session: String,
    pub caller: String,
    pub signature: Signature,
    /// The program differs from the one last approved under its path.
    pub changed: bool,
    pub confined: bool,
    /// The command that attached the session's machine, if that is another one.
    pub machine: Option<String>,
    pub destination: String,
    pub action: String,
    pub credential: Option<String>,
    /// The effect in full, one fact a line. Each line is already safe to show.
    pub detail: String,
    pub reason: Option<Reason>,
    /// What became of an earlier attempt at the same request.
    pub earlier: Option<String>,
    /// What else an approval allows for the rest of the session.
    pub scope: Option<String>,
    /// The credentials that the session may then use, where this card approves the session too.
    pub opens: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CardKind {
    Session,
    Call,
    Host,
    Link,
    Clipboard,
    /// A key that Garita does not hold.
    Key,
    /// A changed file that could run outside the session.
    Review,
    /// A port on the host's loopback, which a confined session has tried to reach.
    Port,
}

/// Why an approval that exists does not cover this request.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    Scope,
    Expired,
    Replay,
}

impl Card {
    /// The destination comes first, so that no notification can clip it away.
    pub fn title(&self) -> String {
        let question = match (self.kind, &self.credential) {
            (CardKind::Session, _) => "approve this session?".into(),
            (CardKind::Call, Some(credential)) => format!("use {credential} once?"),
            (CardKind::Call, None) => "send this once?".into(),
            (CardKind::Host, _) => "allow this host?".into(),
            (CardKind::Link, _) => "open this link in your browser?".into(),
            (CardKind::Clipboard, _) => "let this session paste images?".into(),
            (CardKind::Key, _) => "allow a key that Garita does not hold?".into(),
            (CardKind::Review, _) => "keep this change?".into(),
            (CardKind::Port, _) => "open this port to the session?".into(),
        };
        format!("{}: {question}", visible(&self.destination))
    }

    /// Labelled lines, safe to show. A line with no label continues the one above.
    pub fn lines(&self) -> Vec<(&'static str, String)> {
        let mut lines = vec![("What", self.action.clone())];
        for line in self.detail.lines() {
            lines.push(("", line.to_owned()));
        }
        if self.kind == CardKind::Review {
            // A file does not tell who wrote it, so the card names the session and does not blame it.
            lines.push(("During", self.caller.clone()));
        } else if self.kind == CardKind::Port {
            lines.push(("Who", self.caller.clone()));
        } else {
            lines.push(("Credential", self.credential.clone().unwrap_or_else(|| "none".into())));
            lines.push(("Who", self.caller.clone()));
            lines.push(("Trust", self.trust()));
        }
        if let Some(reason) = self.reason {
            lines.push(("Note", reason.explanation().to_owned()));
        }
        if let Some(earlier) = &self.earlier {
            lines.push(("Earlier", earlier.clone()));
        }
        if let Some(scope) = &self.scope {
            lines.push(("Allows", scope.clone()));
        }
        match self.opens.as_deref() {
            Some([]) => lines.push(("Opens", "this session, which has no credentials".into())),
            Some(names) => lines.push(("Opens", format!("to this session: {}", names.join(", ")))),
            None => {}
        }
        lines.into_iter().map(|(label, line)| (label, visible(&line).into_owned())).collect()
    }

    pub fn footer(&self) -> &'static str {
        match self.kind {
            CardKind::Session => "Deny refuses this session for 5 minutes; other sessions go on.",
            CardKind::Clipboard => "Deny keeps this session from the clipboard for 5 minutes.",
            CardKind::Call | CardKind::Link => "Deny stops only this request.",
            CardKind::Host => "Deny stops only such requests to this host.",
            CardKind::Key => "Deny stops only writes with this key to this host.",
            CardKind::Review => "Keep lets this run outside. Put back undoes it, and saves a copy.",
            CardKind::Port => "Either answer lasts for this session. The client has to connect again.",
        }
    }

    pub fn approve_label(&self) -> &'static str {
        if self.kind == CardKind::Review { "Keep" } else { "Approve" }
    }

    pub fn deny_label(&self) -> &'static str {
        if self.kind == CardKind::Review { "Put back" } else { "Deny" }
    }

    fn trust(&self) -> String {
        if let Some(machine) = &self.machine {
            return format!("NOT VERIFIED: it runs on `{machine}`, which reports its own processes");
        }
        let changed = if self.changed { ", CHANGED since you last approved it" } else { "" };
        let confinement = if self.confined { "confined" } else { "UNCONFINED (it has all your rights)" };
        format!("{}{changed}, {confinement}", self.signature)
    }
}

impl Reason {
    fn explanation(self) -> &'static str {
        match self {
            Self::Scope => "This is NOT the request that you approved: its content or its session differs.",
            Self::Expired => "You approved this before, but the approval expired unused.",
            Self::Replay => "This exact request was ALREADY approved, and that approval is used up.",
        }
    }
}

/// The whole card, for a terminal.
impl fmt::Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}  [{}]", self.title(), self.id)?;
        for (label, line) in self.lines() {
            writeln!(f, "  {label:<11}{line}")?;
        }
        write!(f, "  {}", self.footer())?;
        if self.kind == CardKind::Review {
            write!(f, "\n  `garita approve` keeps, and `garita deny` puts back.")?;
        }
        Ok(())
    }
}
