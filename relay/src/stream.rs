//! One stream of the link as an ordinary connection, and the work that carries its bytes to and from HTTP/2.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, IoSlice, Write};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::{BufMut, Bytes, BytesMut};
use h2::{RecvStream, SendStream};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream, ReadBuf};
use tokio::sync::OwnedSemaphorePermit;

use crate::pacer::{Overdraft, Pacer};

/// The most that a stream sends before another gets its turn, and what it buffers in each direction.
pub(crate) const CHUNK_BYTES: usize = 32 << 10;

/// It is buffered, so that a message can be read off its start.
pub struct Stream {
    // Each direction has a pipe of its own, so that it can close by itself.
    input: BufReader<DuplexStream>,
    output: DuplexStream,
    /// It counts against the link's limit for as long as anything serves it, even if the relay has reset it.
    _slot: Option<Arc<OwnedSemaphorePermit>>,
}

/// The other ends of a stream's pipes.
pub(crate) struct Pump {
    to_stream: DuplexStream,
    from_stream: DuplexStream,
    pacer: Arc<Pacer>,
    _slot: Option<Arc<OwnedSemaphorePermit>>,
}

pub(crate) fn pair(pacer: Arc<Pacer>, slot: Option<OwnedSemaphorePermit>) -> (Stream, Pump) {
    let (input, to_stream) = tokio::io::duplex(CHUNK_BYTES);
    let (output, from_stream) = tokio::io::duplex(CHUNK_BYTES);
    let slot = slot.map(Arc::new);
    let stream = Stream { input: BufReader::with_capacity(1024, input), output, _slot: slot.clone() };
    (stream, Pump { to_stream, from_stream, pacer, _slot: slot })
}

impl Pump {
    /// Sending starts at once, so that opening a stream costs no round trip.
    pub async fn run(self, sender: SendStream<Bytes>, receiver: impl Future<Output = Option<RecvStream>>) {
        let Self { to_stream, from_stream, pacer, _slot } = self;
        let incoming = async {
            if let Some(receiver) = receiver.await {
                carry_in(receiver, to_stream).await;
            }
        };
        tokio::join!(carry_out(from_stream, sender, &pacer), incoming);
    }
}

async fn carry_out(mut from_stream: DuplexStream, mut sender: SendStream<Bytes>, pacer: &Pacer) -> Option<()> {
    let mut overdraft = Overdraft::default();
    let mut buffer = BytesMut::new();
    loop {
        buffer.reserve(CHUNK_BYTES);
        let mut room = (&mut buffer).limit(CHUNK_BYTES);
        let length = tokio::select! {
            read = from_stream.read_buf(&mut room) => read.ok()?,
            _ = poll_fn(|context| sender.poll_reset(context)) => return None,
        };
        if length == 0 {
            return sender.send_data(Bytes::new(), true).ok();
        }
        pacer.wait_for_turn(length, &mut overdraft).await;
        while !buffer.is_empty() {
            sender.reserve_capacity(buffer.len());
            while sender.capacity() == 0 {
                poll_fn(|context| sender.poll_capacity(context)).await?.ok()?;
            }
            // A copy, so that a short piece which waits in h2 does not keep a whole buffer.
            let piece = buffer.split_to(sender.capacity().min(buffer.len()));
            sender.send_data(Bytes::copy_from_slice(&piece), false).ok()?;
        }
    }
}

/// Frames are taken at once and joined, since each would keep one of h2's read buffers, however short it is. The
/// window limits what waits here, because it opens only for what has been passed on.
async fn carry_in(mut receiver: RecvStream, mut to_stream: DuplexStream) -> Option<()> {
    let mut waiting = VecDeque::new();
    let mut has_ended = false;
    while !(has_ended && waiting.is_empty()) {
        tokio::select! {
            frame = receiver.data(), if !has_ended => match frame {
                Some(Ok(data)) => waiting.write_all(&data).ok()?,
                Some(Err(_)) | None => has_ended = true,
            },
            written = to_stream.write_buf(&mut waiting), if !waiting.is_empty() => {
                receiver.flow_control().release_capacity(written.ok()?).ok()?;
                if waiting.capacity() > CHUNK_BYTES.max(4 * waiting.len()) {
                    waiting.shrink_to(2 * waiting.len());
                }
            }
        }
    }
    Some(())
}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.input).poll_read(context, buffer)
    }
}

impl AsyncBufRead for Stream {
    fn poll_fill_buf(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<&[u8]>> {
        Pin::new(&mut self.get_mut().input).poll_fill_buf(context)
    }

    fn consume(mut self: Pin<&mut Self>, length: usize) {
        Pin::new(&mut self.input).consume(length);
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.output).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.output).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.output.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.output).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.output).poll_shutdown(context)
    }
}
