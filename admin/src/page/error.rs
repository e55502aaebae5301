//! Why a call of the page failed, in words that the page shows as they are.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use tokio::task::JoinError;

use crate::failure::Failure;

#[derive(Debug, thiserror::Error)]
pub(super) enum ApiError {
    #[error("This page is served only as localhost.")]
    WrongHost,
    #[error("Only the page itself may call this.")]
    WrongOrigin,
    #[error("Sign in again. Garita was restarted, or this was the oldest of many pages.")]
    UnknownToken,
    #[error("You were signed out because {0}.")]
    SignedOut(String),
    #[error("That card is no longer waiting, so your answer did nothing.")]
    CardHasLeft,
    #[error("This key has a passphrase of its own. Add it with `garita add` in a terminal.")]
    KeyNeedsPassphrase,
    #[error("Not found.")]
    NotFound,
    #[error("That is too large.")]
    TooLarge,
    #[error("Unknown call. Reload the page.")]
    Malformed,
    #[error("Too many tries. Wait a moment.")]
    TooManyTries,
    #[error("The vault is locked, and this passkey does not unlock it from this browser. Use the passphrase.")]
    PasskeyCannotUnlock,
    /// The passphrase or the passkey was not accepted.
    #[error(transparent)]
    BadProof(Failure),
    #[error(transparent)]
    Failed(Failure),
    #[error("Garita could not finish that.")]
    Panicked(#[from] JoinError),
}

impl ApiError {
    pub fn failed(message: impl ToString) -> Self {
        Self::Failed(Failure::other(message))
    }

    fn status(&self) -> StatusCode {
        match self {
            Self::UnknownToken | Self::SignedOut(_) => StatusCode::UNAUTHORIZED,
            Self::WrongHost | Self::WrongOrigin | Self::PasskeyCannotUnlock | Self::BadProof(_) => {
                StatusCode::FORBIDDEN
            }
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooManyTries => StatusCode::TOO_MANY_REQUESTS,
            Self::Malformed | Self::CardHasLeft | Self::KeyNeedsPassphrase | Self::Failed(_) => StatusCode::BAD_REQUEST,
            Self::Panicked(_) => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

impl<E: Into<Failure>> From<E> for ApiError {
    fn from(error: E) -> Self {
        // The commands' words for these two would mislead here.
        match error.into() {
            Failure::NoSuchCard(_) => Self::CardHasLeft,
            Failure::KeyNeedsPassphrase => Self::KeyNeedsPassphrase,
            failure => Self::Failed(failure),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status(), self.to_string()).into_response()
    }
}
