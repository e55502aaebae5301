//! Why Garita said no, in words that a model can act on.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{code}: {message}")]
pub struct Refusal {
    pub code: Code,
    pub message: String,
    /// The id under which the log holds the request.
    pub operation: Option<String>,
    /// Seconds after which the same request may succeed, where trying again can help.
    pub retry_after: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    Locked,
    Unidentified,
    Revoked,
    WrongHost,
    Misplaced,
    Policy,
    Denied,
    HostKey,
    BadRequest,
    TooLarge,
    RateLimited,
    ApprovalTimeout,
    AuditUnavailable,
    Upstream,
}

impl Code {
    pub fn because(self, message: impl Into<String>) -> Refusal {
        let passes = matches!(self, Self::RateLimited | Self::ApprovalTimeout | Self::AuditUnavailable);
        Refusal { code: self, message: message.into(), operation: None, retry_after: passes.then_some(5) }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl Refusal {
    /// Only the gate gives a refusal its operation, and it does so as it records it.
    pub fn is_logged(&self) -> bool {
        self.operation.is_some()
    }

    pub fn locked() -> Self {
        Code::Locked.because("The vault is locked. Ask the user to run `garita unlock`.")
    }
}
