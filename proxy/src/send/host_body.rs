//! A reply's body as it comes from the host, in either version of HTTP.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame};
use hyper::body::Incoming;

use super::http2::Download;
use garita_egress::Lease;

/// It keeps its place on the connection until it is dropped.
pub(crate) struct HostBody(Source);

enum Source {
    Http1 { body: Incoming, _lease: Lease },
    Http2(Download),
}

impl HostBody {
    pub(super) fn of_http1(body: Incoming, lease: Lease) -> Self {
        Self(Source::Http1 { body, _lease: lease })
    }

    pub(super) fn of_http2(download: Download) -> Self {
        Self(Source::Http2(download))
    }

    /// The length that the head declared. Ask before reading any of the body.
    pub fn declared_length(&self) -> Option<u64> {
        match &self.0 {
            Source::Http1 { body, .. } => body.size_hint().exact(),
            Source::Http2(download) => download.declared_length,
        }
    }
}

impl Body for HostBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        match &mut self.0 {
            Source::Http1 { body, .. } => Pin::new(body).poll_frame(context).map_err(io::Error::other),
            Source::Http2(download) => Pin::new(download).poll_frame(context).map_err(io::Error::other),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Source::Http1 { body, .. } => body.is_end_stream(),
            Source::Http2(download) => download.is_end_stream(),
        }
    }
}
