//! The two ends of the link. HTTP/2 is only its multiplexer: the relay is the client, and no header means anything.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use h2::client::SendRequest;
use h2::{Reason, client, server};
use http::{Request, Response};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::message::{Opening, send};
use crate::pacer::Pacer;
use crate::stream::{self, CHUNK_BYTES, Stream};

/// npm opens up to 2,000 connections at once. The relay makes further ones wait.
pub(crate) const MAX_STREAMS: u32 = 2048;
/// A stream that the relay has closed may be served a moment longer.
pub(crate) const MAX_SERVED_STREAMS: usize = MAX_STREAMS as usize + 256;
/// As large as ssh's own window, so it is not what limits an upload.
const DAEMON_STREAM_WINDOW: u32 = 3 << 20;
/// The most that a relay can make the daemon hold unread. It takes twenty stalled uploads to stall the others.
const DAEMON_LINK_WINDOW: u32 = 64 << 20;
const RELAY_STREAM_WINDOW: u32 = 8 << 20;
const RELAY_LINK_WINDOW: u32 = 1 << 30;
const MAX_HEADER_BYTES: u32 = 1024;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("the other end has closed it")]
    Closed,
    #[error("the other end does not answer")]
    Silent,
    #[error("the other end has broken the protocol")]
    Broken,
}

/// Opens streams to the daemon.
#[derive(Clone)]
pub struct Opener {
    requests: SendRequest<Bytes>,
    pacer: Arc<Pacer>,
}

/// The daemon's end. It serves each stream with `handle` until the link ends, and then ends those tasks too.
pub async fn serve<F>(io: impl AsyncRead + AsyncWrite + Unpin, handle: impl Fn(Stream) -> F) -> LinkError
where
    F: Future<Output = ()> + Send + 'static,
{
    let handshake = server::Builder::new()
        .max_concurrent_streams(MAX_STREAMS)
        .max_pending_accept_reset_streams(MAX_STREAMS as usize)
        .initial_window_size(DAEMON_STREAM_WINDOW)
        .initial_connection_window_size(DAEMON_LINK_WINDOW)
        .max_frame_size(CHUNK_BYTES as u32)
        .max_send_buffer_size(CHUNK_BYTES)
        .max_header_list_size(MAX_HEADER_BYTES)
        .handshake::<_, Bytes>(io);
    let mut connection = match timeout(HANDSHAKE_TIMEOUT, handshake).await {
        Ok(Ok(connection)) => connection,
        Ok(Err(error)) => return error.into(),
        Err(_) => return LinkError::Silent,
    };
    let pacer = Arc::new(Pacer::new());
    let pings = connection.ping_pong().expect("it is taken once");
    let slots = Arc::new(Semaphore::new(MAX_SERVED_STREAMS));
    let mut tasks = JoinSet::new();
    let accepting = async {
        while let Some(accepted) = connection.accept().await {
            let (request, mut response) = accepted?;
            while tasks.try_join_next().is_some() {}
            let Ok(slot) = slots.clone().try_acquire_owned() else {
                response.send_reset(Reason::REFUSED_STREAM);
                continue;
            };
            let Ok(sender) = response.send_response(Response::new(()), false) else { continue };
            let (stream, pump) = stream::pair(pacer.clone(), Some(slot));
            let receiver = request.into_body();
            tasks.spawn(pump.run(sender, async { Some(receiver) }));
            tasks.spawn(handle(stream));
        }
        Ok(())
    };
    until_ended(accepting, pacer.run(pings)).await
}

/// The relay's end. The link works while the future is polled, and that ends when the link does.
pub async fn connect(
    io: impl AsyncRead + AsyncWrite + Unpin,
) -> Result<(Opener, impl Future<Output = LinkError>), LinkError> {
    let (requests, mut connection) = client::Builder::new()
        .enable_push(false)
        .initial_max_send_streams(MAX_STREAMS as usize)
        // The daemon's frames may be on their way to a stream for as long as the queues take.
        .max_concurrent_reset_streams(MAX_STREAMS as usize)
        .max_local_error_reset_streams(None)
        .initial_window_size(RELAY_STREAM_WINDOW)
        .initial_connection_window_size(RELAY_LINK_WINDOW)
        .max_frame_size(CHUNK_BYTES as u32)
        .max_send_buffer_size(CHUNK_BYTES)
        .handshake::<_, Bytes>(io)
        .await?;
    let pacer = Arc::new(Pacer::new());
    let pings = connection.ping_pong().expect("it is taken once");
    let opener = Opener { requests, pacer: pacer.clone() };
    Ok((opener, async move { until_ended(connection, pacer.run(pings)).await }))
}

async fn until_ended(link: impl Future<Output = Result<(), h2::Error>>, pings: impl Future<Output = ()>) -> LinkError {
    tokio::select! {
        biased;
        result = link => result.err().map_or(LinkError::Closed, LinkError::from),
        () = pings => LinkError::Silent,
    }
}

impl Opener {
    /// It waits for no answer from the daemon.
    pub async fn open(&self, opening: &Opening) -> Result<Stream, LinkError> {
        let request = Request::post("http://garita/").body(()).expect("it is a constant");
        let (response, sender) = self.requests.clone().ready().await?.send_request(request, false)?;
        let (mut stream, pump) = stream::pair(self.pacer.clone(), None);
        tokio::spawn(pump.run(sender, async { Some(response.await.ok()?.into_body()) }));
        send(&mut stream, opening).await.or(Err(LinkError::Closed))?;
        Ok(stream)
    }
}

impl From<h2::Error> for LinkError {
    fn from(error: h2::Error) -> Self {
        if error.is_io() { Self::Closed } else { Self::Broken }
    }
}
