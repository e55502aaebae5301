//! Why a login cannot be read or stored. No message holds a token.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("its file cannot be used: {0}")]
    Io(#[from] io::Error),
    #[error("its file is not a JSON object")]
    Malformed,
    #[error("its file would grow too large")]
    TooLarge,
    #[error("nobody is logged in")]
    LoggedOut,
    #[error("another program has kept its file locked for too long")]
    Busy,
    #[error("the login host's answer holds no token")]
    NoToken,
    #[error("the new login is not a subscription's, as it lacks the scope {0}")]
    MissingScope(&'static str),
}
