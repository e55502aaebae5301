//! A request's body as it is sent: streamed from the client, or read back from where it was held.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use garita_gate::{BodyDigest, Cancellation, Permit};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use sha2::{Digest, Sha256};

use super::held::HeldBody;
use super::incoming::IncomingBody;

/// An empty body is `None`, and costs no allocation.
#[derive(Default)]
pub(crate) struct OutgoingBody(Option<Box<Sending>>);

struct Sending {
    source: Source,
    remaining: Option<u64>,
    /// An upload can outlast the response, so it has a cancellation of its own.
    cancellation: Option<Cancellation>,
    /// Hashes a streamed body for the log.
    hashing: Option<(Sha256, BodyDigest)>,
    /// It was let through unseen as gRPC, and has yet to begin as gRPC does.
    must_be_grpc: bool,
}

enum Source {
    Client(Incoming),
    Stored { blocks: BoxStream<'static, io::Result<Bytes>>, held: Option<HeldBody> },
}

impl OutgoingBody {
    pub fn new(body: IncomingBody, permit: &mut Permit, is_grpc: bool) -> Self {
        let remaining = body.length();
        if remaining == Some(0) {
            return Self(None);
        }
        match body {
            IncomingBody::Unread(body) => Self(Some(Box::new(Sending {
                source: Source::Client(body),
                remaining,
                cancellation: Some(permit.cancellation()),
                hashing: Some((Sha256::new(), permit.body_digest())),
                must_be_grpc: is_grpc,
            }))),
            IncomingBody::Held(held) => {
                let _ = permit.body_digest().set(held.sha256);
                Self::of_held(*held, Some(permit.cancellation()))
            }
        }
    }

    /// For the requests that Garita makes itself.
    pub fn of_bytes(bytes: Bytes) -> Self {
        let remaining = Some(bytes.len() as u64);
        let source = Source::Stored { blocks: Box::pin(stream::iter([Ok(bytes)])), held: None };
        Self(Some(Box::new(Sending { source, remaining, cancellation: None, hashing: None, must_be_grpc: false })))
    }

    fn of_held(held: HeldBody, cancellation: Option<Cancellation>) -> Self {
        let remaining = Some(held.length);
        let source = Source::Stored { blocks: held.stream(), held: Some(held) };
        Self(Some(Box::new(Sending { source, remaining, cancellation, hashing: None, must_be_grpc: false })))
    }

    pub fn cancellation(&self) -> Option<Cancellation> {
        self.0.as_ref()?.cancellation.clone()
    }

    pub fn held(&self) -> Option<&HeldBody> {
        match &self.0.as_ref()?.source {
            Source::Client(_) => None,
            Source::Stored { held, .. } => held.as_ref(),
        }
    }

    /// What has yet to come from the client.
    pub fn into_unread(self) -> Option<IncomingBody> {
        match self.0?.source {
            Source::Client(body) => Some(IncomingBody::Unread(body)),
            Source::Stored { .. } => None,
        }
    }

    /// The same body from its start, unless it is streamed from the client.
    pub fn try_clone(&self) -> Option<Self> {
        if self.0.is_none() {
            return Some(Self(None));
        }
        Some(Self::of_held(self.held()?.clone(), self.cancellation()))
    }
}

impl Sending {
    fn poll_source(&mut self, context: &mut Context) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if let Some(cancellation) = &mut self.cancellation
            && let Poll::Ready(refusal) = Pin::new(cancellation).poll(context)
        {
            return Poll::Ready(Some(Err(io::Error::other(refusal))));
        }
        match &mut self.source {
            Source::Client(body) => Pin::new(body).poll_frame(context).map_err(io::Error::other),
            Source::Stored { blocks, .. } => blocks.as_mut().poll_next(context).map_ok(Frame::data),
        }
    }

    fn observe(&mut self, data: &[u8]) -> io::Result<()> {
        if self.must_be_grpc
            && let Some(compression_flag) = data.first()
        {
            // A host that ignores the type would read JSON or a form here, which no card has shown.
            if *compression_flag > 1 {
                return Err(io::Error::other("the body is not the gRPC that its type says"));
            }
            self.must_be_grpc = false;
        }
        if let Some(remaining) = &mut self.remaining {
            *remaining = remaining.saturating_sub(data.len() as u64);
        }
        if let Some((hasher, _)) = &mut self.hashing {
            hasher.update(data);
        }
        Ok(())
    }
}

impl Body for OutgoingBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Some(sending) = &mut self.0 else { return Poll::Ready(None) };
        let frame = ready!(sending.poll_source(context)).transpose()?;
        let data = frame.as_ref().and_then(Frame::data_ref);
        if let Some(data) = data {
            sending.observe(data)?;
        }
        // hyper stops asking once it has the declared length.
        let is_complete = data.is_none() || sending.remaining == Some(0);
        if is_complete && let Some((hasher, digest)) = sending.hashing.take() {
            let _ = digest.set(hasher.finalize().into());
        }
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            None => SizeHint::with_exact(0),
            Some(sending) => sending.remaining.map(SizeHint::with_exact).unwrap_or_default(),
        }
    }
}
