//! What the log says, as the JSON inside its encrypted records.

use std::borrow::Cow;
use std::fmt;

use garita_policy::{Access, ActionParts, Code};
use serde::{Deserialize, Serialize};

use crate::head::Head;

/// Milliseconds since 1970, and what happened.
pub(crate) type Timed<'a> = (u64, Event<'a>);

/// An event as a reader finds it.
pub struct Entry {
    /// The head after its record, whose count is the record's number.
    pub head: Head,
    /// Milliseconds since 1970.
    pub time: u64,
    pub event: Event<'static>,
    /// It was written while the vault was locked, when anyone who can write to the log's folder could have added it.
    pub could_be_forged: bool,
}

impl Entry {
    /// `None` for the note that a reader puts in the place of a damaged record, which has only a number.
    pub fn chain_head(&self) -> Option<Head> {
        (self.head.link != Head::default().link).then_some(self.head)
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "a box would cost every request an allocation")]
pub enum Event<'a> {
    Request(Request<'a>),
    Response(Response),
    Note(Note),
}

/// An intent to send, or with `result` a refusal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Request<'a> {
    pub operation: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<Cow<'a, str>>,
    pub caller: Cow<'a, str>,
    /// The action as a sentence. It is left empty where `parts` spell the same, and a reader fills it in.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub action: Cow<'a, str>,
    /// Absent for a request that could not be read, and in records of release 0.2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parts: Option<ActionParts<'a>>,
    /// It means nothing in a record that has no `parts`.
    #[serde(skip_serializing_if = "Access::is_read")]
    pub access: Access,
    /// The names of the operations that it calls, such as GraphQL's mutations.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credential: Option<Cow<'a, str>>,
    /// The fingerprints of the keys in it that Garita does not hold.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub foreign_keys: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<Cow<'a, str>>,
    pub session_approved: bool,
    /// The card whose approval released it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body_sha256: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<Cow<'a, str>>,
}

/// What became of an intent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Response {
    /// The number of the intent's record.
    pub request: u64,
    pub result: Outcome,
    /// It was stopped after its intent was logged, and before anything had left.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unsent: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body_sha256: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LoggedResponse {
    pub response: Response,
    pub could_be_forged: bool,
}

/// An HTTP status or an exit code; else a refusal's code, `closed`, `abandoned` or `unknown`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Outcome {
    Number(u32),
    Word(Cow<'static, str>),
}

impl Outcome {
    pub const UNKNOWN: Self = Self::Word(Cow::Borrowed("unknown"));
    pub const SIGNED: Self = Self::Word(Cow::Borrowed("signed"));
    pub const PINNED: Self = Self::Word(Cow::Borrowed("pinned"));
    /// A statement that the server carried out, that it did not, and that it passed over after an earlier failure.
    pub const DONE: Self = Self::Word(Cow::Borrowed("done"));
    pub const FAILED: Self = Self::Word(Cow::Borrowed("failed"));
    pub const SKIPPED: Self = Self::Word(Cow::Borrowed("skipped"));
    /// A statement that succeeded, in a transaction that was not committed.
    pub const ROLLED_BACK: Self = Self::Word(Cow::Borrowed("rolled_back"));
    /// A push of which the server took no ref.
    pub const REJECTED: Self = Self::Word(Cow::Borrowed("rejected"));
    /// The status is a success, but the reply says that at least a part of the request failed.
    pub const ERRORS: Self = Self::Word(Cow::Borrowed("errors"));
    /// The client left before anything was sent.
    pub const ABANDONED: Self = Self::Word(Cow::Borrowed("abandoned"));
    /// A tunnel or a forward, which ends with no status.
    pub const CLOSED: Self = Self::Word(Cow::Borrowed("closed"));

    /// Whether a write that ended so is known to have changed nothing.
    pub(crate) fn has_kept_nothing(&self) -> bool {
        [Self::ROLLED_BACK, Self::REJECTED, Self::SKIPPED].contains(self)
    }

    pub fn is_success(&self, is_exit_code: bool) -> bool {
        match self {
            Self::Number(code) if is_exit_code => *code == 0,
            Self::Number(status) => *status < 400,
            Self::Word(_) => [Self::SIGNED, Self::PINNED, Self::CLOSED, Self::DONE].contains(self),
        }
    }
}

impl From<Code> for Outcome {
    fn from(code: Code) -> Self {
        Self::Word(code.to_string().into())
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Word(word) => word.fmt(f),
        }
    }
}

/// A decision, or a change to a session, the vault or the daemon.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note {
    pub event: Happening,
    pub session: Option<String>,
    pub caller: Option<String>,
    /// The session's name, such as "Claude Code in shop (feat/cart)", where it starts, is identified or ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub card: Option<String>,
    pub detail: String,
    /// The folder in which the session was started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// The credential and the host that a card or a token request is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credential: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// What the lasting grant covers that this approval gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<String>,
    /// Its `detail` may hold a statement, in which there may be a table's data.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub quotes_sql: bool,
}

impl Note {
    pub fn new(event: Happening, detail: impl Into<String>) -> Self {
        Self {
            event,
            session: None,
            caller: None,
            card: None,
            detail: detail.into(),
            name: None,
            project: None,
            credential: None,
            host: None,
            grant: None,
            quotes_sql: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Happening {
    DaemonStarted,
    DaemonStopped,
    Unlocked,
    Locked,
    WrongPassphrase,
    VaultChanged,
    BackedUp,
    MachineAttached,
    SessionStarted,
    SessionIdentified,
    SessionEnded,
    Asked,
    Approved,
    Denied,
    Withdrawn,
    Revoked,
    GrantRevoked,
    CredentialRequested,
    TokenRequested,
    RefusalsCounted,
    LogRepaired,
    LogAltered,
    LogPruned,
}

impl fmt::Display for Happening {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
