//! One side's stream, with its two buffers.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use garita_egress::Stream;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::wire::{HEADER_BYTES, Header, to_server};

const SMALL_READ_BYTES: usize = 4 << 10;
const LARGE_READ_BYTES: usize = 64 << 10;
/// A buffer that one large message has stretched beyond this is given back.
const KEPT_CAPACITY: usize = 256 << 10;
/// Before the login is over, every message is short.
const MAX_LOGIN_MESSAGE_BYTES: usize = 64 << 10;
const CLOSING_TIME: Duration = Duration::from_secs(2);

pub struct Socket {
    stream: Stream,
    pub input: BytesMut,
    pub output: BytesMut,
    /// Nothing more will be read.
    pub has_ended: bool,
    needs_flush: bool,
    read_bytes: usize,
}

impl Socket {
    pub fn new(stream: Stream) -> Self {
        Self {
            stream,
            input: BytesMut::new(),
            output: BytesMut::new(),
            has_ended: false,
            needs_flush: false,
            read_bytes: SMALL_READ_BYTES,
        }
    }

    /// Reads what has come, and gives whether anything had.
    pub(super) fn read(&mut self, context: &mut Context) -> bool {
        if self.has_ended {
            return false;
        }
        shrink(&mut self.input);
        self.input.reserve(self.read_bytes);
        let Poll::Ready(result) = pin!(self.stream.read_buf(&mut self.input)).poll(context) else { return false };
        let length = result.unwrap_or(0);
        self.has_ended = length == 0;
        self.read_bytes = if length < SMALL_READ_BYTES { SMALL_READ_BYTES } else { LARGE_READ_BYTES };
        true
    }

    /// Writes what the stream takes, and gives whether it took anything.
    pub(super) fn write(&mut self, context: &mut Context) -> io::Result<bool> {
        let mut has_written = false;
        if !self.output.is_empty()
            && let Poll::Ready(length) = Pin::new(&mut self.stream).poll_write(context, &self.output)?
        {
            self.output.advance(length);
            shrink(&mut self.output);
            has_written = length > 0;
            self.needs_flush = true;
        }
        if self.needs_flush {
            self.needs_flush = Pin::new(&mut self.stream).poll_flush(context)?.is_pending();
        }
        Ok(has_written)
    }

    /// For the login, where the two sides take turns: sends the output, and gives the next message's kind and body.
    pub async fn exchange(&mut self) -> io::Result<(u8, Bytes)> {
        self.send().await?;
        loop {
            if let Some(header) = Header::peek(&self.input) {
                let length = header.body_bytes.filter(|length| *length <= MAX_LOGIN_MESSAGE_BYTES);
                let length = length.ok_or_else(|| io::Error::other("it does not speak Postgres's protocol"))?;
                if self.input.len() >= HEADER_BYTES + length {
                    self.input.advance(HEADER_BYTES);
                    return Ok((header.kind, self.input.copy_to_bytes(length)));
                }
            }
            self.input.reserve(SMALL_READ_BYTES);
            if self.stream.read_buf(&mut self.input).await? == 0 {
                return Err(io::Error::other("it closed the connection"));
            }
        }
    }

    /// Tells a server that its client is leaving, and closes.
    pub async fn terminate(mut self) {
        to_server::message(&mut self.output, b'X', &[]);
        self.close().await;
    }

    /// Sends the output and closes. What still comes is read for a moment, since closing with unread input resets
    /// the connection, and the other side would then lose the last error.
    pub async fn close(mut self) {
        let closing = async {
            self.send().await?;
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        };
        let _ = tokio::time::timeout(CLOSING_TIME, closing).await;
    }

    /// Sends each side's output, and then copies between the two. Neither may have read anything yet.
    pub async fn join(mut self, mut other: Self) -> io::Result<()> {
        self.send().await?;
        other.send().await?;
        tokio::io::copy_bidirectional(&mut self.stream, &mut other.stream).await?;
        Ok(())
    }

    async fn send(&mut self) -> io::Result<()> {
        self.stream.write_all_buf(&mut self.output).await?;
        self.stream.flush().await
    }
}

fn shrink(buffer: &mut BytesMut) {
    if buffer.is_empty() && buffer.try_reclaim(KEPT_CAPACITY) {
        *buffer = BytesMut::new();
    }
}
