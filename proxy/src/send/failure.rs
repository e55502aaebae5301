//! Why a request that was given to a connection got no reply.

use http::Request;
use hyper::client::conn::TrySendError;

use crate::body::OutgoingBody;
use garita_egress::root_cause;

pub(super) struct SendFailure {
    pub cause: String,
    /// The host has surely not acted on the request.
    pub is_unprocessed: bool,
    /// The request itself, where none of it has left.
    pub unsent: Option<Box<Request<OutgoingBody>>>,
}

impl SendFailure {
    pub fn of_stream(error: &h2::Error, is_unprocessed: bool) -> Self {
        Self { cause: root_cause(error), is_unprocessed, unsent: None }
    }
}

impl From<TrySendError<Request<OutgoingBody>>> for SendFailure {
    fn from(mut error: TrySendError<Request<OutgoingBody>>) -> Self {
        let unsent = error.take_message().map(Box::new);
        Self { cause: root_cause(error.error()), is_unprocessed: unsent.is_some(), unsent }
    }
}
