//! Finds a connection for a request, or opens one. Clients share them, so a short-lived client finds a warm one.
//!
//! hyper-util's pool keeps one HTTP/2 connection for a host, and queues requests once its streams are used up. One
//! session could then stall all others, and a queued request would leave after its permit was gone.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::Either;
use garita_policy::{Code, Refusal};
use http::{Request, Response};

use super::connect::Connector;
use super::connection::{self, Connection, Http2Needs, SessionId};
use super::failure::SendFailure;
use super::host_body::HostBody;
use super::pool::{Pool, Pooled};
use crate::body::OutgoingBody;
use crate::message::Origin;

/// Just under the minute after which most load balancers close an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(55);

pub(super) struct Connections(Arc<Pool<Origin, Connection>>);

pub(super) struct Attempt {
    pub result: Result<Response<HostBody>, SendFailure>,
    /// The connection was open already.
    pub was_pooled: bool,
}

impl Connections {
    pub fn new() -> Self {
        Self(Pool::new(IDLE_TIMEOUT))
    }

    /// Takes the request and sends it once, by HTTP/2 if there is an `http2_session` and the host can.
    pub async fn send(
        &self,
        connector: &Connector,
        origin: &Origin,
        request: &mut Request<OutgoingBody>,
        http2_session: Option<&SessionId>,
    ) -> Result<Attempt, Refusal> {
        let mut http2 = http2_session.map(Http2Needs::new);
        let pooled = self.0.checkout(origin, |connections| {
            let chosen = connection::choose(connections, http2.as_ref())?;
            Some(connection::send(chosen, origin, std::mem::take(request), http2.take()))
        });
        let was_pooled = pooled.is_some();
        let reply = match pooled {
            Some(reply) => Either::Left(reply),
            None => {
                let mut opened = Box::pin(open(connector, origin, http2.as_ref())).await?;
                let reply = connection::send(&mut opened, origin, std::mem::take(request), http2);
                self.0.insert(origin, opened);
                Either::Right(reply)
            }
        };
        Ok(Attempt { result: reply.await, was_pooled })
    }
}

async fn open(
    connector: &Connector,
    origin: &Origin,
    http2: Option<&Http2Needs<'_>>,
) -> Result<Pooled<Connection>, Refusal> {
    let opened = connector.open_for_http(origin, http2.is_some()).await?;
    match Connection::start(opened, http2).await {
        Ok(connection) => Ok(Pooled::new(connection)),
        Err(cause) => {
            let target = &origin.target;
            Err(Code::Upstream.because(format!("Cannot speak to {target}: {cause}. The request was not sent.")))
        }
    }
}
