//! Finds a connection for a request, or opens one. Clients share them, so a short-lived client finds a warm one.
//!
//! hyper-util's pool keeps one HTTP/2 connection for a host, and queues requests once its streams are used up. One
//! session could then stall all others, and a queued request would leave after its permit was gone.

use std::time::Duration;

use futures_util::future::Either;
use garita_egress::{Lease, Pool, Pooled};
use garita_gate::Route;
use garita_policy::{Refusal, Scheme};
use http::{Request, Response};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::connection::{self, Connection, Http2Needs};
use super::failure::SendFailure;
use super::host_body::HostBody;
use super::http2::ASSUMED_STREAMS;
use crate::body::OutgoingBody;
use crate::message::Origin;

/// After this, a request that waits for another's handshake tries one of its own.
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Attempt {
    pub result: Result<Response<HostBody>, SendFailure>,
    /// The connection was open already.
    pub was_pooled: bool,
}

enum Checkout<Reply> {
    Sent(Reply),
    /// Another request is opening a connection that this one can share.
    Wait {
        opened: CancellationToken,
        _place: Lease,
    },
    /// Dropping the guard releases the requests that wait for this one's connection.
    Open(Option<DropGuard>),
}

/// Takes the request and sends it once, by HTTP/2 if there are `http2` needs and the host can.
pub(super) async fn send(
    route: Route<'_>,
    origin: &Origin,
    request: &mut Request<OutgoingBody>,
    http2: Option<&Http2Needs>,
) -> Result<Attempt, Refusal> {
    // A package manager starts with a burst of reads, which would otherwise open a connection each.
    let mut sharer = http2.filter(|needs| needs.is_repeatable && origin.scheme == Scheme::Https);
    loop {
        let checkout = Pool::checkout(route, |connections| {
            if let Some(chosen) = connection::choose(connections, origin.scheme, http2) {
                return Checkout::Sent(chosen.send(origin, std::mem::take(request), http2));
            }
            sharer.map_or(Checkout::Open(None), |needs| join_or_announce(connections, needs))
        })?;
        let was_pooled = matches!(checkout, Checkout::Sent(_));
        let reply = match checkout {
            Checkout::Sent(reply) => Either::Left(reply),
            Checkout::Wait { opened, _place } => {
                let _ = Box::pin(tokio::time::timeout(HANDSHAKE_PATIENCE, opened.cancelled())).await;
                sharer = None;
                continue;
            }
            Checkout::Open(_announcement) => {
                let mut opened = Pooled::new(Box::pin(Connection::open(route, origin.scheme, http2)).await?);
                let reply = connection::first_use(&mut opened).send(origin, std::mem::take(request), http2);
                Pool::insert(route, opened);
                Either::Right(reply)
            }
        };
        return Ok(Attempt { result: reply.await, was_pooled });
    }
}

fn join_or_announce<Reply>(connections: &mut Vec<Pooled<Connection>>, needs: &Http2Needs) -> Checkout<Reply> {
    if connection::has_declined_http2(connections, Scheme::Https) {
        return Checkout::Open(None);
    }
    for pooled in connections.iter_mut() {
        if let Connection::Opening { session, opened } = &pooled.connection
            && *session == needs.session
            && !opened.is_cancelled()
            && pooled.lease_count() + 1 < ASSUMED_STREAMS
        {
            return Checkout::Wait { opened: opened.clone(), _place: pooled.lease() };
        }
    }
    let opened = CancellationToken::new();
    connections.push(Pooled::new(Connection::Opening { session: needs.session.clone(), opened: opened.clone() }));
    Checkout::Open(Some(opened.drop_guard()))
}
