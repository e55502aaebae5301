//! What the log says, as the JSON inside its encrypted records.

use std::borrow::Cow;
use std::fmt;

use garita_policy::{ActionParts, Code};
use serde::{Deserialize, Serialize};

/// Milliseconds since 1970, and what happened.
pub(crate) type Timed<'a> = (u64, Event<'a>);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "a box would cost every request an allocation")]
pub enum Event<'a> {
    Request(Request<'a>),
    Response(Response),
    Note(Note),
}

/// An intent to send, or with `result` a refusal.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Request<'a> {
    pub operation: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<Cow<'a, str>>,
    pub caller: Cow<'a, str>,
    pub action: Cow<'a, str>,
    /// Absent for a request that could not be read, and in records of release 0.2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parts: Option<ActionParts<'a>>,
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
#[derive(Debug, Serialize, Deserialize)]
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

/// An HTTP status or an exit code; else a refusal's code, `closed`, `abandoned` or `unknown`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Outcome {
    Number(u32),
    Word(Cow<'static, str>),
}

impl Outcome {
    pub const UNKNOWN: Self = Self::Word(Cow::Borrowed("unknown"));
    pub const SIGNED: Self = Self::Word(Cow::Borrowed("signed"));
    pub const PINNED: Self = Self::Word(Cow::Borrowed("pinned"));
    /// The client left before anything was sent.
    pub const ABANDONED: Self = Self::Word(Cow::Borrowed("abandoned"));
    /// A tunnel or a forward, which ends with no status.
    pub const CLOSED: Self = Self::Word(Cow::Borrowed("closed"));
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
}

impl Note {
    pub fn new(event: Happening, detail: impl Into<String>) -> Self {
        Self { event, session: None, caller: None, name: None, card: None, detail: detail.into() }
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
