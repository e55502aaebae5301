//! Posts requests to the collector, over one connection that is kept between them.

use std::time::Duration;

use bytes::Bytes;
use garita_egress::Stream;
use garita_gate::ExportPermit;
use http::header::{CONTENT_TYPE, HOST, RETRY_AFTER, USER_AGENT};
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;

use crate::error::Error;
use crate::otlp;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Collector {
    connection: Option<SendRequest<Full<Bytes>>>,
}

impl Collector {
    /// Gives how many of the records the collector has rejected for good.
    pub async fn post(&mut self, permit: &ExportPermit, body: Vec<u8>) -> Result<u64, Error> {
        let request = build_request(permit, body)?;
        // A connection that has failed, or has been left in the middle of a request, is not put back.
        let mut connection = match self.connection.take().filter(|connection| !connection.is_closed()) {
            Some(connection) => connection,
            None => connect(permit).await?,
        };
        let exchange = async {
            connection.ready().await?;
            permit.check()?;
            read_answer(connection.send_request(request).await?).await
        };
        let rejected = tokio::time::timeout(ANSWER_TIMEOUT, exchange).await.or(Err(Error::TimedOut))??;
        self.connection = Some(connection);
        Ok(rejected)
    }
}

async fn connect(permit: &ExportPermit) -> Result<SendRequest<Full<Bytes>>, Error> {
    let stream: Stream = if permit.collector().is_tls {
        Box::new(garita_egress::open_tls(permit.route(), &[b"http/1.1"]).await?)
    } else {
        garita_egress::open(permit.route()).await?
    };
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender)
}

fn build_request(permit: &ExportPermit, body: Vec<u8>) -> Result<Request<Full<Bytes>>, Error> {
    let url = permit.collector();
    let mut request = Request::post(&url.path)
        .header(HOST, url.authority())
        .header(CONTENT_TYPE, otlp::MEDIA_TYPE)
        .header(USER_AGENT, concat!("garita/", env!("CARGO_PKG_VERSION")));
    if let Some(header) = permit.secret_header()? {
        let mut value = HeaderValue::from_maybe_shared(Bytes::from_owner(header.value)).or(Err(Error::BadHeader))?;
        value.set_sensitive(true);
        request = request.header(header.name, value);
    }
    request.body(Full::from(body)).or(Err(Error::BadHeader))
}

/// A redirect is a failure like any other, since following it would take the log and the credential elsewhere.
async fn read_answer(response: Response<Incoming>) -> Result<u64, Error> {
    let header = |name| response.headers().get(name).and_then(|value: &HeaderValue| value.to_str().ok());
    let status = response.status();
    if !status.is_success() {
        let retry_after = header(RETRY_AFTER).and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs);
        return Err(Error::Status { status, retry_after });
    }
    let media_type = header(CONTENT_TYPE).unwrap_or_default().to_ascii_lowercase();
    // A sign-in page or a web server's front page would otherwise swallow the log.
    if media_type.starts_with("text/html") {
        return Err(Error::NotACollector);
    }
    let body = Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect().await;
    let body = body.map_err(|error| Error::Connection(garita_egress::root_cause(&*error)))?.to_bytes();
    if !media_type.starts_with(otlp::MEDIA_TYPE) {
        return Ok(0);
    }
    otlp::rejected_records(&body).ok_or(Error::NotACollector)
}
