//! A question for a person, and its wording. The terminal, the notification and the page all show these same lines.

use std::fmt;
use std::time::Duration;

use garita_policy::Signature;
use garita_policy::text::visible;
use serde::{Deserialize, Serialize};

use crate::choice::{Approval, Choice, Lifetime};
use crate::error::Error;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Card {
    pub id: String,
    pub kind: CardKind,
    pub operation: String,
    pub session: String,
    /// Such as "Claude Code in shop (feat/cart)".
    pub session_name: String,
    pub caller: String,
    pub signature: Signature,
    /// The program differs from the one last approved under its path.
    pub changed: bool,
    pub confined: bool,
    /// The command that attached the session's machine, if that is another one.
    pub machine: Option<String>,
    pub destination: String,
    /// What approving does, in a few words.
    pub effect: String,
    pub action: String,
    pub credential: Option<String>,
    /// The effect in full, one fact a line. Each line is already safe to show.
    pub detail: String,
    pub unseen: Option<Unseen>,
    pub reason: Option<Reason>,
    /// What became of an earlier attempt at the same request.
    pub earlier: Option<String>,
    /// What else an approval allows for the rest of the session.
    pub scope: Option<String>,
    /// The credentials that the session may then use, where this card approves the session too.
    pub opens: Option<Vec<String>>,
    pub offers: Offers,
    pub age_seconds: u64,
    /// No client waits for the answer any more.
    pub client_left: bool,
}

/// What each approval beyond the plain one would cover, where the card offers it. The words are safe to show.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Offers {
    pub these: Option<String>,
    pub all: Option<String>,
    /// What would be added to the policy.
    pub always: Option<String>,
    /// Its plain approval lasts for the session, as a host's does, and can be given for less.
    pub can_be_shortened: bool,
}

/// Why a card does not show all that its approval lets through.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unseen {
    /// The client goes on sending after the approval.
    OpenEnded,
    /// A part is too long, or is not text.
    NotShown,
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
        let mark = self.unseen.map(|unseen| format!(" ({})", unseen.mark())).unwrap_or_default();
        format!("{}: {}?{mark}", visible(&self.destination), visible(&self.effect))
    }

    /// Labelled lines, safe to show. A line with no label continues the one above.
    pub fn lines(&self) -> Vec<(&'static str, String)> {
        let mut lines = vec![("What", self.action.clone())];
        if let Some(unseen) = self.unseen {
            lines.push(("Warning", format!("{}: {}", unseen.mark(), unseen.explanation())));
        }
        for line in self.detail.lines() {
            lines.push(("", line.to_owned()));
        }
        lines.extend(self.lines_about_caller());
        if self.client_left {
            lines.push(("Client", self.what_approving_does_now().into()));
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
        if let Some(these) = &self.offers.these {
            lines.push(("These", these.clone()));
        }
        match self.opens.as_deref() {
            Some([]) => lines.push(("Opens", "this session, which has no credentials".into())),
            Some(names) => lines.push(("Opens", format!("to this session: {}", names.join(", ")))),
            None => {}
        }
        lines.into_iter().map(|(label, line)| (label, visible(&line).into_owned())).collect()
    }

    /// The ways of approving it. The first is the plain one.
    pub fn choices(&self) -> Vec<Choice> {
        let covers = self.scope.clone().unwrap_or_else(|| "only what the card shows".into());
        let mut choices = vec![Choice { approval: Approval::Once, label: self.approve_label(), covers }];
        let mut offer = |approval, label, covers: Option<String>| {
            if let Some(covers) = covers {
                choices.push(Choice { approval, label, covers });
            }
        };
        let Offers { these, all, always, .. } = self.offers.clone();
        offer(Approval::These(Lifetime::USUAL), "Allow these for 15 minutes", these.clone());
        offer(Approval::These(Lifetime::Session), "Allow these for the session", these);
        offer(Approval::All(Lifetime::USUAL), "Allow all for 15 minutes", all);
        offer(Approval::Always, "Always allow", always.map(|addition| format!("adds {addition}, for every session")));
        choices
    }

    /// What an approval does beyond the plain one, to follow "This approval". Fails if the card does not offer it.
    pub fn consequence_of(&self, approval: Approval) -> Result<Option<String>, Error> {
        let Offers { these, all, always, .. } = &self.offers;
        Ok(match approval {
            Approval::Once => None,
            Approval::These(lifetime) => match these {
                Some(these) => Some(format!("also allows, {}: {these}", lifetime.words())),
                None if self.offers.can_be_shortened => Some(format!("lasts {}", lifetime.words())),
                None => return Err(Error::CannotLast),
            },
            Approval::All(lifetime) => {
                Some(format!("also allows, {}: {}", lifetime.words(), all.as_ref().ok_or(Error::CannotWiden)?))
            }
            Approval::Always => Some(format!("adds {}, for every session", always.as_ref().ok_or(Error::NoExactRule)?)),
        })
    }

    /// As in "asked 1m 20s ago".
    pub fn age(&self) -> String {
        match self.age_seconds {
            0 => "asked just now".into(),
            seconds => format!("asked {} ago", humantime::format_duration(Duration::from_secs(seconds))),
        }
    }

    /// For a card whose client has left.
    pub fn what_approving_does_now(&self) -> &'static str {
        if matches!(self.kind, CardKind::Call | CardKind::Link) {
            "STOPPED WAITING. Approving sends nothing now. The request passes if it is sent again within 5 minutes."
        } else {
            "STOPPED WAITING. Approving sends nothing now. It counts when the client tries again."
        }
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
        match self.kind {
            CardKind::Review => "Keep",
            CardKind::Call => "Approve once",
            _ => "Approve",
        }
    }

    pub fn deny_label(&self) -> &'static str {
        if self.kind == CardKind::Review { "Put back" } else { "Deny" }
    }

    fn lines_about_caller(&self) -> Vec<(&'static str, String)> {
        let name = self.session_name.clone();
        let process = ("Process", self.caller.clone());
        match self.kind {
            CardKind::Review => vec![("Who", format!("{name} (a file does not tell who wrote it)"))],
            CardKind::Port => vec![("Who", name), process],
            _ => {
                let credential = self.credential.clone().unwrap_or_else(|| "none".into());
                vec![("Credential", credential), ("Who", name), process, ("Trust", self.trust())]
            }
        }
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

impl Unseen {
    pub fn mark(self) -> &'static str {
        match self {
            Self::OpenEnded => "OPEN-ENDED",
            Self::NotShown => "NOT SHOWN",
        }
    }

    fn explanation(self) -> &'static str {
        match self {
            Self::OpenEnded => "you approve more than you see here.",
            Self::NotShown => "you approve content that you cannot see here.",
        }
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
        writeln!(f, "{}  [{}]  {}", self.title(), self.id, self.age())?;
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
