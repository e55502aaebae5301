//! What a stretch of the log holds, in short. The report is made from this, and a search uses it to skip the stretch.

use std::borrow::Cow;
use std::collections::BTreeMap;

use garita_policy::{Access, text};
use serde::{Deserialize, Serialize};

use crate::record::{Happening, LoggedResponse, Note, Outcome, Request};

/// How much is kept of a text that an agent chose.
pub(crate) const KEPT_CHARACTERS: usize = 200;
const MAX_GRANTS: usize = 100;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub tallies: Vec<Tally>,
    /// There were too many hosts, and some tallies stand for several.
    pub omits_hosts: bool,
    pub sessions: BTreeMap<String, SessionFacts>,
    /// The requests whose results come after this stretch, if ever.
    pub unanswered: Vec<Unanswered>,
    /// The results of requests that came before this stretch, by the number of the request.
    pub late_results: BTreeMap<u64, LoggedResponse>,
    /// What the `log_altered` notes in it say.
    pub alterations: Vec<String>,
    /// The count of records that a statement in it says were pruned.
    pub pruned: u64,
}

/// The records that are about the same thing.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub topic: Topic<'static>,
    pub count: u64,
    pub first_record: u64,
    pub earliest: u64,
    pub latest: u64,
    /// Why one of them was refused or failed.
    pub message: Option<String>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Topic<'a> {
    pub session: Option<Cow<'a, str>>,
    pub credential: Option<Cow<'a, str>>,
    pub host: Option<Cow<'a, str>>,
    /// Absent for notes.
    pub access: Option<Access>,
    /// Only writes and refusals have one.
    pub wording: Option<Wording<'a>>,
    /// It is a forced push, drastic SQL or a deletion.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub can_lose_work: bool,
    pub ending: Ending,
    pub could_be_forged: bool,
}

/// How much a person needs to hear of something, the gravest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Importance {
    DeedThatCanLoseWork,
    CanLoseWork,
    Deed,
    Other,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Wording<'a> {
    /// Such as "pushed 3 commits to main".
    Deed(Cow<'a, str>),
    Http {
        method: Cow<'a, str>,
        path: Cow<'a, str>,
    },
    Command(Cow<'a, str>),
    /// The log's own sentence, which names the host too.
    Sentence(Cow<'a, str>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    #[default]
    Sent,
    /// A write that was sent, and has no result yet.
    Unanswered,
    /// A write that was sent, with a result that is no success, or a read that its host never answered.
    Failed(Outcome),
    Refused(Outcome),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Unanswered {
    pub record: u64,
    /// The place of the tally that counts it.
    pub tally: usize,
    pub has_exit_code: bool,
}

/// What the notes say of a session.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SessionFacts {
    pub name: Option<String>,
    pub project: Option<String>,
    pub caller: Option<String>,
    /// Its start or its end is among the notes, and those are the notes that name it.
    pub is_described: bool,
    /// Its start is among the signed notes, so nothing earlier concerns it.
    pub has_started: bool,
    pub was_revoked: bool,
    pub has_unrecorded_refusals: bool,
    pub cards_approved: u64,
    pub cards_denied: u64,
    /// What each of its lasting grants covered.
    pub grants: Vec<String>,
}

impl Summary {
    /// In milliseconds since 1970, as is [`Self::latest`].
    pub fn earliest(&self) -> Option<u64> {
        self.tallies.iter().map(|tally| tally.earliest).min()
    }

    pub fn latest(&self) -> Option<u64> {
        self.tallies.iter().map(|tally| tally.latest).max()
    }

    pub fn has_start_of(&self, session: &str) -> bool {
        self.sessions.get(session).is_some_and(|facts| facts.has_started)
    }
}

impl<'a> Topic<'a> {
    /// It allocates nothing for an ordinary request.
    pub fn of_request(request: &'a Request, could_be_forged: bool) -> Self {
        let access = request.access();
        let is_worded = access == Access::Write || (request.result.is_some() && access != Access::Telemetry);
        Self {
            session: request.session.as_deref().map(Into::into),
            credential: request.credential.as_deref().map(Into::into),
            host: request.host().map(clipped),
            access: Some(access),
            wording: is_worded.then(|| Wording::of(request)),
            can_lose_work: access == Access::Write && request.can_lose_work(),
            ending: request.result.clone().map_or(Ending::Sent, Ending::Refused),
            could_be_forged,
        }
    }

    pub fn of_note(note: &'a Note) -> Self {
        Self {
            session: note.session.as_deref().map(Into::into),
            credential: note.credential.as_deref().map(Into::into),
            host: note.host.as_deref().map(clipped),
            ..Self::default()
        }
    }

    pub fn importance(&self) -> Importance {
        match self.wording {
            Some(Wording::Deed(_)) if self.can_lose_work => Importance::DeedThatCanLoseWork,
            _ if self.can_lose_work => Importance::CanLoseWork,
            Some(Wording::Deed(_)) => Importance::Deed,
            _ => Importance::Other,
        }
    }

    pub fn is_refused(&self) -> bool {
        matches!(self.ending, Ending::Refused(_))
    }

    pub fn into_owned(self) -> Topic<'static> {
        Topic {
            session: self.session.map(owned),
            credential: self.credential.map(owned),
            host: self.host.map(owned),
            access: self.access,
            wording: self.wording.map(Wording::into_owned),
            can_lose_work: self.can_lose_work,
            ending: self.ending,
            could_be_forged: self.could_be_forged,
        }
    }
}

impl<'a> Wording<'a> {
    fn of(request: &'a Request) -> Self {
        if let Some(deed) = request.deed() {
            return Self::Deed(owned(clipped(&deed)));
        }
        let Some(parts) = &request.parts else { return Self::Sentence(clipped(&request.action)) };
        match (&parts.method, &parts.path, &parts.command) {
            (Some(method), Some(path), _) => Self::Http { method: clipped(method), path: clipped(path) },
            (_, _, Some(command)) => Self::Command(clipped(command)),
            _ => Self::Sentence(clipped(&request.action)),
        }
    }

    fn into_owned(self) -> Wording<'static> {
        match self {
            Self::Deed(deed) => Wording::Deed(owned(deed)),
            Self::Http { method, path } => Wording::Http { method: owned(method), path: owned(path) },
            Self::Command(command) => Wording::Command(owned(command)),
            Self::Sentence(sentence) => Wording::Sentence(owned(sentence)),
        }
    }
}

impl SessionFacts {
    pub fn add(&mut self, note: &Note, could_be_forged: bool) {
        self.is_described |= matches!(note.event, Happening::SessionStarted | Happening::SessionEnded);
        if self.caller.is_none() || (!could_be_forged && note.event == Happening::SessionIdentified) {
            self.caller.clone_from(&note.caller);
        }
        if could_be_forged {
            return;
        }
        self.name = note.name.clone().or(self.name.take());
        self.project = note.project.clone().or(self.project.take());
        if self.grants.len() < MAX_GRANTS {
            self.grants.extend(note.grant.clone());
        }
        match note.event {
            Happening::SessionStarted => self.has_started = true,
            Happening::Revoked => self.was_revoked = true,
            Happening::RefusalsCounted => self.has_unrecorded_refusals = true,
            Happening::Approved if note.card.is_some() => self.cards_approved += 1,
            Happening::Denied => self.cards_denied += 1,
            _ => {}
        }
    }

    pub fn add_earlier(&mut self, earlier: Self) {
        self.take_names_from(&earlier);
        self.has_started |= earlier.has_started;
        self.was_revoked |= earlier.was_revoked;
        self.has_unrecorded_refusals |= earlier.has_unrecorded_refusals;
        self.cards_approved += earlier.cards_approved;
        self.cards_denied += earlier.cards_denied;
        self.grants.splice(..0, earlier.grants);
        self.grants.truncate(MAX_GRANTS);
    }

    /// Fills in what is missing.
    pub fn take_names_from(&mut self, earlier: &Self) {
        self.name = self.name.take().or_else(|| earlier.name.clone());
        self.project = self.project.take().or_else(|| earlier.project.clone());
        self.caller = self.caller.take().or_else(|| earlier.caller.clone());
        self.is_described |= earlier.is_described;
    }
}

fn clipped(text: &str) -> Cow<'_, str> {
    text::clipped(text, KEPT_CHARACTERS)
}

fn owned(text: Cow<str>) -> Cow<'static, str> {
    text.into_owned().into()
}
