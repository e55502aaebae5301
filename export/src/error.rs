//! Why an attempt to export failed. The collector's own words are never part of it, since they could echo a secret.

use std::time::Duration;

use garita_policy::Refusal;
use http::StatusCode;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Gate(#[from] garita_gate::Error),
    #[error("{}", .0.message)]
    Refused(#[from] Refusal),
    #[error("the credential does not fit into an HTTP header")]
    BadHeader,
    #[error("the connection failed ({0}); the collector must take OTLP over HTTP, usually at port 4318")]
    Connection(String),
    #[error("the collector did not answer in time")]
    TimedOut,
    #[error("the collector answered {status}")]
    Status { status: StatusCode, retry_after: Option<Duration> },
    #[error("the answer is not a collector's")]
    NotACollector,
    #[error("the daemon is stopping")]
    Stopping(#[from] tokio::task::JoinError),
}

impl From<hyper::Error> for Error {
    fn from(error: hyper::Error) -> Self {
        Self::Connection(garita_egress::root_cause(&error))
    }
}
