//! Why a request gets no reply from its host.

use garita_policy::{Code, Refusal};

pub(crate) enum RequestError {
    Refused(Refusal),
    /// The host turned the request away unprocessed. Its body was streamed, so only the client can send it again.
    ClientShouldRepeat(Refusal),
}

impl RequestError {
    pub fn map_refusal(self, change: impl FnOnce(Refusal) -> Refusal) -> Self {
        match self {
            Self::Refused(refusal) => Self::Refused(change(refusal)),
            Self::ClientShouldRepeat(refusal) => Self::ClientShouldRepeat(change(refusal)),
        }
    }

    pub fn into_refusal(self) -> Refusal {
        match self {
            Self::Refused(refusal) | Self::ClientShouldRepeat(refusal) => refusal,
        }
    }
}

impl From<Refusal> for RequestError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

pub(crate) fn bad_request(message: impl Into<String>) -> Refusal {
    Code::BadRequest.because(message)
}
