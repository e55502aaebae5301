//! The body of a response to the client.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::issued::TokenReader;
use super::relay::Relay;

pub(crate) enum ReplyBody {
    /// Garita's own bytes, until they are sent.
    Local(Option<Bytes>),
    Relayed(Box<Relay>),
    /// A relayed reply in which the host may issue tokens.
    Issuing(Box<Relay>, Box<TokenReader>),
}

impl ReplyBody {
    pub fn empty() -> Self {
        Self::Local(None)
    }

    pub fn local(bytes: impl Into<Bytes>) -> Self {
        Self::Local(Some(bytes.into()))
    }

    pub fn read_by(self, reader: Option<Box<TokenReader>>) -> Self {
        match (self, reader) {
            (Self::Relayed(relay), Some(reader)) => Self::Issuing(relay, reader),
            (body, _) => body,
        }
    }
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = io::Error;

    /// An error makes hyper reset the stream or drop the connection, so a cut reply never looks whole.
    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        match self.get_mut() {
            Self::Local(bytes) => Poll::Ready(bytes.take().map(|bytes| Ok(Frame::data(bytes)))),
            Self::Relayed(relay) => relay.poll_frame(context).map_err(io::Error::other),
            Self::Issuing(relay, reader) => {
                let frame = ready!(relay.poll_frame(context).map_err(io::Error::other));
                if let Some(Ok(frame)) = &frame
                    && let Some(data) = frame.data_ref()
                {
                    reader.push(data);
                }
                Poll::Ready(frame)
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Local(bytes) => bytes.is_none(),
            Self::Relayed(relay) | Self::Issuing(relay, _) => relay.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Local(bytes) => SizeHint::with_exact(bytes.as_ref().map_or(0, Bytes::len) as u64),
            // The response's `Content-Length` gives it, where it is known.
            Self::Relayed(_) | Self::Issuing(..) => SizeHint::default(),
        }
    }
}
