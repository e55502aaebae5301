//! The HTTP/1 and HTTP/2 servers that read a client's requests.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use garita_policy::Code;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Semaphore;

use super::framing::{self, FramingReport};
use crate::batched_io::BATCH_BYTES;
use crate::context::ClientConnection;
use crate::error::RequestError;
use crate::message::{HEAD_TIMEOUT, MAX_HEAD_BYTES};
use crate::pipeline;
use crate::reply::{RefusalFormat, ReplyBody};

/// Connections that count against no session get just long enough to be told why, and only so many do.
static UNIDENTIFIED_CONNECTIONS: Semaphore = Semaphore::const_new(32);
const UNIDENTIFIED_LIFETIME: Duration = Duration::from_secs(5);

/// An error makes hyper reset an HTTP/2 stream with that reason, or close an HTTP/1 connection.
pub(super) type Answer = Result<Response<ReplyBody>, h2::Error>;

pub(super) async fn serve_http1<F: Future<Output = Answer>>(
    io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    connection: ClientConnection,
    answer: impl Fn(Arc<ClientConnection>, Request<Incoming>) -> F,
) {
    let connection = Arc::new(connection);
    let framing = Arc::new(FramingReport::default());
    let io = framing::watch(io, &framing);
    let service = service_fn(|mut request: Request<Incoming>| {
        framing.restore_length(request.headers_mut());
        answer(connection.clone(), request)
    });
    let served = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_header_size(MAX_HEAD_BYTES)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(io), service)
        .with_upgrades()
        .await;
    // hyper has answered a malformed request itself, with 400 or 431, so it only remains to log it.
    if let Err(error) = served
        && error.is_parse()
    {
        let code = if error.is_parse_too_large() { Code::TooLarge } else { Code::BadRequest };
        connection.refuse("a malformed request", code.because(error.to_string())).await;
    }
}

pub(super) async fn serve_http2(
    io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    connection: ClientConnection,
) {
    let connection = Arc::new(connection);
    let service = service_fn(|request| forward(connection.clone(), request));
    let _ = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .max_header_list_size(MAX_HEAD_BYTES as u32)
        .auto_date_header(false)
        // An upload that waits for its host must not use up the window of the others.
        .initial_stream_window_size(1 << 20)
        .initial_connection_window_size(8 << 20)
        .max_concurrent_streams(256)
        // This much stays here for each stream whose client has stopped reading.
        .max_send_buf_size(BATCH_BYTES / 2)
        .serve_connection(TokioIo::new(io), service)
        .await;
}

/// Answers a request that came inside a CONNECT.
pub(super) async fn forward(connection: Arc<ClientConnection>, request: Request<Incoming>) -> Answer {
    let mut format = RefusalFormat::for_request(request.headers());
    let result = pipeline::handle(&connection, request, &mut format).await;
    to_answer(result, format)
}

pub(super) fn to_answer(result: Result<Response<ReplyBody>, RequestError>, format: RefusalFormat) -> Answer {
    match result {
        Ok(response) => Ok(response),
        Err(RequestError::Refused(refusal)) => Ok(format.response(&refusal)),
        // The client hears what the host said, and HTTP/2 clients then send the request again.
        Err(RequestError::ClientShouldRepeat(_)) => Err(h2::Reason::REFUSED_STREAM.into()),
    }
}

/// `serving` is boxed, so that it adds nothing to the size of every other connection's task.
pub(super) async fn limit_unidentified(serving: Pin<Box<impl Future>>) {
    if let Ok(_slot) = UNIDENTIFIED_CONNECTIONS.try_acquire() {
        let _ = tokio::time::timeout(UNIDENTIFIED_LIFETIME, serving).await;
    }
}
