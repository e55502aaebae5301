//! HTTP/2 to a host.
//!
//! hyper's client gives a connection's GOAWAY as the error of a stream that is just opening, even where the host has
//! acted on that stream. Whether a write may go again hangs on that, so h2 is driven directly here.

mod stream;
mod window;

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::select;
use h2::client::{Builder, Connection, SendRequest};
use h2::{Ping, PingPong};
use http::header::{CONTENT_LENGTH, HOST};
use http::{Request, Response};
use http_body::Body;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::io::InspectReader;

pub(super) use stream::Download;
pub(super) use window::Reservation;

use super::failure::SendFailure;
use crate::batched_io::BatchedIo;
use crate::body::OutgoingBody;
use crate::message::MAX_HEAD_BYTES;
use garita_egress::Lease;
use garita_egress::Stream;
use stream::Exchange;
use window::{BUDGET, NARROW_BYTES, Window};

/// The limit on streams until the host has stated its own. RFC 9113 recommends that no host allow fewer.
pub(super) const ASSUMED_STREAMS: usize = 100;
/// The largest there is, so that a stream whose client has stopped reading never stalls the others.
const CONNECTION_WINDOW: u32 = (1 << 31) - 1;
/// Their windows together stay well within that of the connection.
const MAX_STREAMS: usize = 4096;
/// Pings find a connection that a suspend or a change of network has killed. gRPC servers allow no more than this.
const PING_INTERVAL: Duration = Duration::from_secs(300);
const PING_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Sender {
    requests: SendRequest<Bytes>,
    window: Arc<Window>,
    /// It is set by the host's first bytes, which state its limits, and cleared for a moment by each ping.
    has_heard: Arc<AtomicBool>,
    has_cancelled: Arc<AtomicBool>,
}

impl Sender {
    pub async fn start(io: BatchedIo<Stream>) -> Result<Self, h2::Error> {
        let has_heard = Arc::new(AtomicBool::new(false));
        let io = InspectReader::new(io, {
            let has_heard = has_heard.clone();
            move |_| has_heard.store(true, Ordering::Relaxed)
        });
        let (requests, mut connection) = Builder::new()
            .initial_window_size(NARROW_BYTES as u32)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .initial_max_send_streams(ASSUMED_STREAMS)
            .max_send_buffer_size(1 << 20)
            .enable_push(false)
            .max_header_list_size(MAX_HEAD_BYTES as u32)
            .max_frame_size(256 << 10)
            .handshake(io)
            .await?;
        let pings = connection.ping_pong().expect("it is asked for once");
        let sender = Self { requests, window: Window::new(&BUDGET), has_heard, has_cancelled: Arc::default() };
        let window = sender.window.clone();
        let has_heard = sender.has_heard.clone();
        tokio::spawn(async move {
            select(pin!(drive(connection, &window)), pin!(until_dead(pings, &has_heard))).await;
        });
        Ok(sender)
    }

    /// Whether a further stream can open at once, beside `open_streams`. Only a request that can be repeated risks
    /// being turned away by a limit that is not known yet.
    pub fn has_room(&mut self, open_streams: usize, is_repeatable: bool) -> bool {
        let may_share = is_repeatable || self.has_heard.load(Ordering::Relaxed);
        let limit = if may_share { self.requests.current_max_send_streams().min(MAX_STREAMS) } else { 1 };
        open_streams < limit && !self.is_closed()
    }

    /// It fails only on a connection that a large reply has widened.
    pub fn reserve_window(&self) -> Option<Reservation> {
        self.window.reserve()
    }

    pub fn has_cancelled_a_stream(&self) -> bool {
        self.has_cancelled.load(Ordering::SeqCst)
    }

    /// Also once the host has said that it takes no new stream.
    pub fn is_closed(&mut self) -> bool {
        matches!(self.requests.poll_ready(&mut Context::from_waker(Waker::noop())), Poll::Ready(Err(_)))
    }

    /// Opens the stream at once, and gives the wait for its reply. `request` has a whole URL.
    pub fn send(
        &self,
        request: Request<OutgoingBody>,
        lease: Lease,
        window: Reservation,
    ) -> impl Future<Output = Result<Response<Download>, SendFailure>> + use<> {
        let (mut head, body) = request.into_parts();
        head.headers.remove(HOST);
        if let Some(length @ 1..) = body.size_hint().exact() {
            head.headers.entry(CONTENT_LENGTH).or_insert_with(|| length.into());
        }
        // A handle remembers a stream that is opening and refuses the next meanwhile, so each stream gets its own.
        let opened = self.requests.clone().send_request(Request::from_parts(head, ()), body.is_end_stream());
        let exchange = Exchange::new(lease, window, self.has_cancelled.clone());
        async move {
            let (response, stream) = opened.map_err(|error| SendFailure::of_stream(&error, true))?;
            exchange.run(response, stream, body).await
        }
    }
}

/// Runs the connection, and tells the host whenever the streams' window has grown.
async fn drive(mut connection: Connection<impl AsyncRead + AsyncWrite + Unpin>, window: &Window) {
    let mut announced = NARROW_BYTES;
    poll_fn(|context| {
        let bytes = window.watch(context.waker());
        if Pin::new(&mut connection).poll(context).is_ready() {
            return Poll::Ready(());
        }
        // h2 refuses until the host has acknowledged the last settings, and that wakes this task again.
        if bytes > announced && connection.set_initial_window_size(bytes as u32).is_ok() {
            announced = bytes;
            context.waker().wake_by_ref();
        }
        Poll::Pending
    })
    .await;
}

/// On a slow link the answer to a ping waits behind data, so whatever arrives counts.
async fn until_dead(mut pings: PingPong, has_heard: &AtomicBool) {
    loop {
        tokio::time::sleep(PING_INTERVAL).await;
        has_heard.store(false, Ordering::Relaxed);
        let mut answer = pin!(pings.ping(Ping::opaque()));
        while tokio::time::timeout(PING_TIMEOUT, &mut answer).await.is_err() {
            if !has_heard.swap(false, Ordering::Relaxed) {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests;
