//! A connection below TLS. It reads ahead while much is arriving, and keeps no buffer while nothing is.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// rustls asks for 4 KiB at a time, which would each be a system call.
const READ_BYTES: usize = 256 << 10;

pub struct ReadAhead<S = TcpStream> {
    unread: BytesMut,
    /// The last read filled what it was given, so more is likely to be there.
    is_busy: bool,
    io: S,
}

impl<S> ReadAhead<S> {
    pub fn new(io: S) -> Self {
        Self::resuming(BytesMut::new(), io)
    }

    /// `unread` is what has been taken from `io` already.
    pub fn resuming(unread: BytesMut, io: S) -> Self {
        Self { unread, is_busy: false, io }
    }

    /// What has been read ahead, and the connection.
    pub fn into_parts(self) -> (BytesMut, S) {
        (self.unread, self.io)
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for ReadAhead<S> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let Self { unread, is_busy, io } = self.get_mut();
        if unread.is_empty() && !*is_busy {
            ready!(Pin::new(io).poll_read(context, buffer))?;
            *is_busy = buffer.remaining() == 0;
            return Poll::Ready(Ok(()));
        }
        if unread.is_empty() {
            unread.reserve(READ_BYTES);
            if pin!(io.read_buf(unread)).poll(context)?.is_pending() {
                *unread = BytesMut::new();
                *is_busy = false;
                return Poll::Pending;
            }
        }
        // Each piece counts as the read that it saves, or one download would keep the thread for megabytes on end.
        ready!(tokio::task::coop::poll_proceed(context)).made_progress();
        let length = unread.len().min(buffer.remaining());
        buffer.put_slice(&unread[..length]);
        unread.advance(length);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for ReadAhead<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(context)
    }
}
