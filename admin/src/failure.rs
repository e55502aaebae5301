//! Why the daemon did not do what a command or the page asked for.

use std::io;

use garita_policy::PolicyError;
use garita_sshkeys::KeyError;
use serde::{Deserialize, Serialize};

/// A caller that acts on a failure matches its variant. The text is only for the person.
#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    #[error("wrong passphrase")]
    WrongPassphrase,
    #[error("this takes the passphrase")]
    NeedsPassphrase,
    #[error("the vault is locked; `garita unlock` opens it")]
    Locked,
    #[error("the vault was locked or its passphrase changed; give the passphrase again")]
    Lapsed,
    #[error("no card {0} is waiting; `garita pending` lists those that are")]
    NoSuchCard(String),
    #[error("the key has a passphrase of its own")]
    KeyNeedsPassphrase,
    #[error("cannot start the session: its process is not confined, since {0}")]
    NotConfined(String),
    #[error("the daemon does not know this request; `garita stop` lets a newer one start")]
    UnknownRequest,
    #[error("the daemon is stopping")]
    Stopping,
    /// Anything that a caller can only pass on to the person.
    #[error("{0}")]
    Other(String),
}

impl Failure {
    pub(crate) fn other(message: impl ToString) -> Self {
        Self::Other(message.to_string())
    }
}

impl From<garita_gate::Error> for Failure {
    fn from(error: garita_gate::Error) -> Self {
        use garita_gate::Error;
        match error {
            Error::Vault(garita_vault::Error::WrongPassphrase) => Self::WrongPassphrase,
            Error::Locked => Self::Locked,
            Error::Lapsed => Self::Lapsed,
            Error::NoCard(id) => Self::NoSuchCard(id),
            other => Self::other(other),
        }
    }
}

impl From<KeyError> for Failure {
    fn from(error: KeyError) -> Self {
        match error {
            KeyError::NeedsPassphrase => Self::KeyNeedsPassphrase,
            other => Self::other(other),
        }
    }
}

impl From<PolicyError> for Failure {
    fn from(error: PolicyError) -> Self {
        Self::other(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::other(error)
    }
}
