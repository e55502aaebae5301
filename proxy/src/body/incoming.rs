//! A request's body until the request is admitted.

use std::time::Duration;

use http::header::EXPECT;
use http::request::Parts;
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::held::HeldBody;

/// Enough for hundreds of megabytes over loopback.
const DISCARD_TIME: Duration = Duration::from_millis(500);

pub(crate) enum IncomingBody {
    Unread(Incoming),
    Held(Box<HeldBody>),
}

impl IncomingBody {
    /// Whether the client sends a body without waiting for `100 Continue`.
    pub fn is_on_its_way(head: &Parts, body: &Incoming) -> bool {
        !body.is_end_stream() && !head.headers.contains_key(EXPECT)
    }

    pub fn length(&self) -> Option<u64> {
        match self {
            Self::Unread(body) if body.is_end_stream() => Some(0),
            Self::Unread(body) => body.size_hint().exact(),
            Self::Held(held) => Some(held.length),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.length() == Some(0)
    }

    pub fn held(&self) -> Option<&HeldBody> {
        match self {
            Self::Unread(_) => None,
            Self::Held(held) => Some(held),
        }
    }

    /// Reads what is left for a moment. A client that is cut off while it sends shows that, and not the refusal.
    pub async fn discard(self) {
        let Self::Unread(mut body) = self else { return };
        let read_to_end = async { while let Some(Ok(_)) = body.frame().await {} };
        let _ = tokio::time::timeout(DISCARD_TIME, read_to_end).await;
    }
}
