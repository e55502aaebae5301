//! A connection above TLS, as hyper gets it. HTTP/2's frames are written in batches, which saves about an eighth of
//! the CPU for a small request (see docs/performance.md).

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// The most of a body that is taken in before some of it must leave.
pub(crate) const BATCH_BYTES: usize = 256 << 10;
/// What an HTTP/2 connection keeps of its buffer once a large body has passed.
const RESTING_BYTES: usize = 32 << 10;
/// Only a batch this small shows that a large body has passed.
const SMALL_BATCH_BYTES: usize = 1 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum HttpVersion {
    Http1,
    Http2,
}

impl HttpVersion {
    /// What a finished handshake chose. Also lets a whole batch be encrypted before it is written.
    pub fn after_handshake<Side>(tls: &mut rustls::ConnectionCommon<Side>) -> Self {
        tls.set_buffer_limit(Some(2 * BATCH_BYTES));
        if tls.alpn_protocol() == Some(b"h2") { Self::Http2 } else { Self::Http1 }
    }
}

pub(crate) struct BatchedIo<S> {
    io: S,
    version: HttpVersion,
    /// HTTP/2's frames since the last batch.
    gathered: Vec<u8>,
    /// How much of `gathered` has left.
    sent: usize,
    is_flush_due: bool,
    /// Waits until all has been read, since a host may answer an upload and close before it ends.
    flush_error: Option<io::Error>,
}

impl<S: AsyncWrite + Unpin> BatchedIo<S> {
    pub fn new(io: S, version: HttpVersion) -> Self {
        Self { io, version, gathered: Vec::new(), sent: 0, is_flush_due: false, flush_error: None }
    }

    fn poll_send(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        while self.sent < self.gathered.len() {
            match ready!(Pin::new(&mut self.io).poll_write(context, &self.gathered[self.sent..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                length => self.sent += length,
            }
        }
        self.gathered.clear();
        if self.sent < SMALL_BATCH_BYTES {
            self.gathered.shrink_to(RESTING_BYTES);
        }
        self.sent = 0;
        Pin::new(&mut self.io).poll_flush(context)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for BatchedIo<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        if self.is_flush_due
            && let Poll::Ready(result) = self.poll_send(context)
        {
            self.is_flush_due = false;
            self.flush_error = result.err();
        }
        match Pin::new(&mut self.io).poll_read(context, buffer) {
            Poll::Pending => self.flush_error.take().map_or(Poll::Pending, |error| Poll::Ready(Err(error))),
            // curl, Node and Python take a close without TLS's own alert for the end. HTTP's framing still shows a cut.
            Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => Poll::Ready(Ok(())),
            ready => ready,
        }
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for BatchedIo<S> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        if self.version == HttpVersion::Http1 {
            return Pin::new(&mut self.io).poll_write_vectored(context, slices);
        }
        if self.gathered.len() >= BATCH_BYTES / 2 {
            ready!(self.poll_send(context))?;
        }
        Poll::Ready(io::Write::write_vectored(&mut self.gathered, slices))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// h2 flushes after every frame of data, and reads whenever it is woken. So the flush is left to that read, by
    /// when the other streams that are ready have added their frames.
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        if self.version == HttpVersion::Http1 {
            return Pin::new(&mut self.io).poll_flush(context);
        }
        if !self.gathered.is_empty() && !self.is_flush_due {
            self.is_flush_due = true;
            context.waker().wake_by_ref();
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        ready!(self.poll_send(context))?;
        Pin::new(&mut self.io).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn a_reply_is_read_though_the_host_closed_before_the_flush() {
        let (near, mut host) = tokio::io::duplex(64);
        let mut io = BatchedIo::new(near, HttpVersion::Http2);
        host.write_all(b"too large").await.unwrap();
        drop(host);
        io.write_all(b"upload").await.unwrap();
        io.flush().await.unwrap();
        let mut reply = String::new();
        io.read_to_string(&mut reply).await.unwrap();
        assert_eq!(reply, "too large");
    }
}
