//! Finds a connection for a request, or opens one. Clients share them, so a short-lived client finds a warm one.
//!
//! hyper-util's pool keeps one HTTP/2 connection for a host, and queues requests once its streams are used up. One
//! session could then stall all others, and a queued request would leave after its permit was gone.

use futures_util::future::Either;
use garita_egress::{Pool, Pooled};
use garita_gate::Route;
use garita_policy::Refusal;
use http::{Request, Response};

use super::connection::{self, Connection, Http2Needs, SessionId};
use super::failure::SendFailure;
use super::host_body::HostBody;
use crate::body::OutgoingBody;
use crate::message::Origin;

pub(super) struct Attempt {
    pub result: Result<Response<HostBody>, SendFailure>,
    /// The connection was open already.
    pub was_pooled: bool,
}

/// Takes the request and sends it once, by HTTP/2 if there is an `http2_session` and the host can.
pub(super) async fn send(
    route: Route<'_>,
    origin: &Origin,
    request: &mut Request<OutgoingBody>,
    http2_session: Option<&SessionId>,
) -> Result<Attempt, Refusal> {
    let mut http2 = http2_session.map(Http2Needs::new);
    let pooled = Pool::checkout(route, |connections| {
        let chosen = connection::choose(connections, origin.scheme, http2.as_ref())?;
        Some(connection::send(chosen, origin, std::mem::take(request), http2.take()))
    })?;
    let was_pooled = pooled.is_some();
    let reply = match pooled {
        Some(reply) => Either::Left(reply),
        None => {
            let mut opened = Pooled::new(Box::pin(Connection::open(route, origin.scheme, http2.as_ref())).await?);
            let reply = connection::send(&mut opened, origin, std::mem::take(request), http2);
            Pool::insert(route, opened);
            Either::Right(reply)
        }
    };
    Ok(Attempt { result: reply.await, was_pooled })
}
