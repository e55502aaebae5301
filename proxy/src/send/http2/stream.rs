//! One HTTP/2 stream: a request's body going up, and its reply coming down.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::future::{Either, select};
use h2::client::ResponseFuture;
use h2::{Reason, RecvStream, SendStream};
use http::Response;
use http::header::CONTENT_LENGTH;
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use tokio::task::AbortHandle;

use super::window::Reservation;
use crate::batched_io::BATCH_BYTES;
use crate::body::OutgoingBody;
use crate::send::failure::SendFailure;
use garita_egress::Lease;

/// About what a piece of a body costs in memory, however short it is.
const MIN_PIECE_COST: usize = 1 << 10;
/// A reply of unknown length is taken to become this many times as long as it is so far.
const GUESSED_GROWTH: u64 = 8;

/// What a stream holds until its reply has passed.
pub(super) struct Exchange {
    direction: Direction,
    window: Reservation,
}

/// One direction of a stream. The stream counts against its connection until both are dropped.
#[derive(Clone)]
struct Direction {
    slot: Arc<Slot>,
    is_complete: bool,
}

struct Slot {
    connection_has_cancelled: Arc<AtomicBool>,
    _lease: Lease,
}

impl Drop for Direction {
    fn drop(&mut self) {
        if !self.is_complete {
            self.slot.connection_has_cancelled.store(true, Ordering::SeqCst);
        }
    }
}

impl Exchange {
    pub fn new(lease: Lease, window: Reservation, connection_has_cancelled: Arc<AtomicBool>) -> Self {
        let slot = Arc::new(Slot { connection_has_cancelled, _lease: lease });
        Self { direction: Direction { slot, is_complete: false }, window }
    }

    /// Sends the body, and waits for the head of the reply, which may come first.
    pub async fn run(
        self,
        response: ResponseFuture,
        stream: SendStream<Bytes>,
        body: OutgoingBody,
    ) -> Result<Response<Download>, SendFailure> {
        let mut unfinished_upload = None;
        let response = if body.is_end_stream() {
            response.await
        } else {
            let upload = Upload { stream, batched: 0, direction: self.direction.clone() };
            match select(Box::pin(upload.until_cancelled(body)), response).await {
                Either::Left(((), response)) => response.await,
                Either::Right((response, upload)) => {
                    unfinished_upload = Some(upload);
                    response
                }
            }
        };
        let response = response.map_err(|error| SendFailure::of_stream(&error, was_turned_away(&error)))?;
        let upload = unfinished_upload.map(|upload| tokio::spawn(upload).abort_handle());
        let declared_length =
            response.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        self.window.expect(declared_length.unwrap_or(0));
        Ok(response.map(|stream| Download { stream, declared_length, received: 0, upload, exchange: self }))
    }
}

/// The two ways in which a host promises that it has not acted on a request (RFC 9113, section 8.7).
fn was_turned_away(error: &h2::Error) -> bool {
    match error.reason() {
        Some(Reason::NO_ERROR) => error.is_remote() && error.is_go_away(),
        Some(Reason::REFUSED_STREAM) => error.is_remote() && error.is_reset(),
        _ => false,
    }
}

/// It resets its stream if it is dropped before its end, so that a cut request never looks whole.
struct Upload {
    stream: SendStream<Bytes>,
    /// Handed to h2 since the last wait. A host with a small window is served from this with no further delay.
    batched: usize,
    direction: Direction,
}

impl Upload {
    /// The body notices a revocation only when it is read, and it is not read while the host's window is shut.
    async fn until_cancelled(self, body: OutgoingBody) {
        let cancellation = body.cancellation();
        let sending = pin!(self.send_body(body));
        if let Some(cancellation) = cancellation {
            select(cancellation, sending).await;
        } else {
            sending.await;
        }
    }

    /// Gives `None` where the body or the stream failed. The reply tells of either.
    async fn send_body(mut self, mut body: OutgoingBody) -> Option<()> {
        let ended = loop {
            let frame = tokio::select! {
                biased;
                _ = poll_fn(|context| self.stream.poll_reset(context)) => return None,
                frame = body.frame() => frame.transpose().ok()?,
            };
            match frame.map(Frame::into_data) {
                Some(Ok(data)) => self.send_data(data).await?,
                Some(Err(trailers)) => break self.stream.send_trailers(trailers.into_trailers().ok()?),
                None => break self.stream.send_data(Bytes::new(), true),
            }
        };
        self.direction.is_complete = true;
        ended.ok()
    }

    /// h2 would buffer without end, so after each batch this waits until more can leave.
    async fn send_data(&mut self, data: Bytes) -> Option<()> {
        if self.batched >= BATCH_BYTES {
            self.stream.reserve_capacity(1);
            while self.stream.capacity() == 0 {
                poll_fn(|context| self.stream.poll_capacity(context)).await?.ok()?;
            }
            self.batched = 0;
        }
        self.batched += data.len().max(MIN_PIECE_COST);
        self.stream.send_data(data, false).ok()
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if !self.direction.is_complete {
            self.stream.send_reset(Reason::CANCEL);
        }
    }
}

/// A reply's body.
pub(crate) struct Download {
    stream: RecvStream,
    pub declared_length: Option<u64>,
    received: u64,
    /// Set where the reply began before the upload had ended.
    upload: Option<AbortHandle>,
    exchange: Exchange,
}

impl Drop for Download {
    fn drop(&mut self) {
        if self.stream.is_end_stream() {
            self.exchange.direction.is_complete = true;
        } else if let Some(upload) = &self.upload {
            // A reply that is given up takes its upload with it.
            upload.abort();
        }
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = h2::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, h2::Error>>> {
        let Some(data) = ready!(self.stream.poll_data(context)).transpose()? else {
            let trailers = ready!(self.stream.poll_trailers(context))?;
            return Poll::Ready(trailers.map(|trailers| Ok(Frame::trailers(trailers))));
        };
        let _ = self.stream.flow_control().release_capacity(data.len());
        self.received += data.len() as u64;
        let guessed_length = self.received * GUESSED_GROWTH;
        self.exchange.window.expect(self.declared_length.unwrap_or(guessed_length));
        Poll::Ready(Some(Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        self.stream.is_end_stream()
    }
}
