//! One open connection to a host, in either version of HTTP, and which requests it may carry.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::Either;
use garita_egress::{Poolable, Pooled, Protocols, Stream, root_cause};
use garita_gate::{Client, HeldBytes, Route};
use garita_policy::{Code, Refusal, Scheme};
use http::header::{CONNECTION, HOST, TE, TRANSFER_ENCODING};
use http::{HeaderValue, Request, Response};
use http_body::Body;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio_util::sync::CancellationToken;

use super::failure::SendFailure;
use super::host_body::HostBody;
use super::http2::{self, Reservation};
use crate::batched_io::{BatchedIo, HttpVersion};
use crate::body::OutgoingBody;
use crate::message::Origin;

pub(super) enum Connection {
    Http1 {
        sender: http1::SendRequest<OutgoingBody>,
        scheme: Scheme,
        /// It leads to the corporate proxy, which takes plain requests with whole URLs.
        is_to_proxy: bool,
        /// The host was offered HTTP/2, and chose this.
        declined_http2: bool,
    },
    Http2 {
        sender: http2::Sender,
        /// The session that used it last.
        session: SessionId,
    },
    /// Stands in the pool for one that a request of this session is opening.
    Opening { session: SessionId, opened: CancellationToken },
}

/// Tells sessions apart, by the address of something that each has one of.
#[derive(Clone)]
pub(super) struct SessionId(Weak<HeldBytes>);

impl SessionId {
    pub fn of(client: &Client) -> Self {
        Self(Arc::downgrade(&client.held_bytes()))
    }

    fn has_ended(&self) -> bool {
        self.0.strong_count() == 0
    }
}

impl PartialEq for SessionId {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

/// What a request needs of an HTTP/2 connection.
pub(super) struct Http2Needs {
    pub session: SessionId,
    pub is_repeatable: bool,
}

/// A connection with room for one request.
pub(super) struct Chosen<'a> {
    pooled: &'a mut Pooled<Connection>,
    /// Only for HTTP/2.
    window: Option<Reservation>,
}

impl Connection {
    pub async fn open(route: Route<'_>, scheme: Scheme, http2: Option<&Http2Needs>) -> Result<Self, Refusal> {
        let failed = |error: &(dyn std::error::Error + 'static)| {
            let message =
                format!("Cannot speak to {}: {}. The request was not sent.", route.target(), root_cause(error));
            Code::Upstream.because(message)
        };
        let (stream, is_to_proxy): (Stream, bool) = if scheme == Scheme::Https {
            let protocols: Protocols = if http2.is_some() { &[b"h2", b"http/1.1"] } else { &[b"http/1.1"] };
            let mut tls = garita_egress::open_tls(route, protocols).await?;
            let version = HttpVersion::after_handshake(tls.get_mut().1);
            if let Some(needs) = http2.filter(|_| version == HttpVersion::Http2) {
                let io = BatchedIo::new(Box::new(tls) as Stream, version);
                let sender = http2::Sender::start(io).await.map_err(|error| failed(&error))?;
                return Ok(Self::Http2 { sender, session: needs.session.clone() });
            }
            (Box::new(tls), false)
        } else {
            let plain = garita_egress::open_plain_http(route).await?;
            (plain.stream, plain.is_to_proxy)
        };
        let io = TokioIo::new(BatchedIo::new(stream, HttpVersion::Http1));
        let (sender, connection) = http1::handshake(io).await.map_err(|error| failed(&error))?;
        tokio::spawn(connection.with_upgrades());
        Ok(Self::Http1 { sender, scheme, is_to_proxy, declined_http2: http2.is_some() })
    }

    fn scheme(&self) -> Scheme {
        match self {
            Self::Http1 { scheme, .. } => *scheme,
            Self::Http2 { .. } | Self::Opening { .. } => Scheme::Https,
        }
    }

    fn has_room(&mut self, exchanges: usize, http2: Option<&Http2Needs>) -> bool {
        match (self, http2) {
            (Self::Http1 { sender, .. }, None) => exchanges == 0 && sender.is_ready(),
            (Self::Http2 { sender, session }, Some(needs)) => {
                // Hosts close a connection on which many streams are cancelled, and that cuts every stream on it. So
                // it serves one session at a time, and passes to another only if none of its streams was cancelled.
                let is_free = exchanges == 0 && !sender.has_cancelled_a_stream();
                (*session == needs.session || is_free) && sender.has_room(exchanges, needs.is_repeatable)
            }
            _ => false,
        }
    }
}

impl Poolable for Connection {
    /// Just under the minute after which most load balancers close an idle connection.
    const IDLE_TIMEOUT: Duration = Duration::from_secs(55);

    fn is_closed(&mut self) -> bool {
        match self {
            Self::Http1 { sender, .. } => sender.is_closed(),
            Self::Http2 { sender, session } => {
                // One with a cancelled stream passes to no other session.
                sender.is_closed() || (sender.has_cancelled_a_stream() && session.has_ended())
            }
            Self::Opening { opened, .. } => opened.is_cancelled(),
        }
    }
}

/// The first of a host's connections that can take the request now.
pub(super) fn choose<'a>(
    connections: &'a mut [Pooled<Connection>],
    scheme: Scheme,
    http2: Option<&Http2Needs>,
) -> Option<Chosen<'a>> {
    let http2 = http2.filter(|_| !has_declined_http2(connections, scheme));
    connections.iter_mut().find_map(|pooled| {
        let exchanges = pooled.lease_count();
        // One port can be asked for with TLS and without, and a secret must never go over the plain connection.
        let has_room = pooled.connection.scheme() == scheme && pooled.connection.has_room(exchanges, http2);
        if has_room { Chosen::reserve(pooled) } else { None }
    })
}

pub(super) fn first_use(opened: &mut Pooled<Connection>) -> Chosen<'_> {
    Chosen::reserve(opened).expect("a new connection's window takes nothing of the budget")
}

pub(super) fn has_declined_http2(connections: &[Pooled<Connection>], scheme: Scheme) -> bool {
    connections.iter().any(|pooled| {
        pooled.connection.scheme() == scheme
            && matches!(pooled.connection, Connection::Http1 { declined_http2: true, .. })
    })
}

impl<'a> Chosen<'a> {
    fn reserve(pooled: &'a mut Pooled<Connection>) -> Option<Self> {
        let window = match &pooled.connection {
            Connection::Http2 { sender, .. } => Some(sender.reserve_window()?),
            _ => None,
        };
        Some(Self { pooled, window })
    }

    /// Hands the request to the connection at once, and gives the wait for its reply. `request` has a whole URL.
    pub fn send(
        self,
        origin: &Origin,
        mut request: Request<OutgoingBody>,
        http2: Option<&Http2Needs>,
    ) -> impl Future<Output = Result<Response<HostBody>, SendFailure>> + use<> {
        let lease = self.pooled.lease();
        match (&mut self.pooled.connection, self.window.zip(http2)) {
            (Connection::Http1 { sender, is_to_proxy, .. }, _) => {
                put_in_http1_form(&mut request, origin, *is_to_proxy);
                let reply = sender.try_send_request(request);
                Either::Left(reply.map(|result| Ok(result?.map(|body| HostBody::of_http1(body, lease)))))
            }
            (Connection::Http2 { sender, session }, Some((window, needs))) => {
                if *session != needs.session {
                    *session = needs.session.clone();
                }
                let reply = sender.send(request, lease, window);
                Either::Right(reply.map(|result| Ok(result?.map(HostBody::of_http2))))
            }
            _ => unreachable!("a request is given only an open connection of a version that it asks for"),
        }
    }
}

fn put_in_http1_form(request: &mut Request<OutgoingBody>, origin: &Origin, is_to_proxy: bool) {
    if !is_to_proxy && let Some(resource) = request.uri().path_and_query() {
        *request.uri_mut() = resource.clone().into();
    }
    let has_unknown_length = request.body().size_hint().exact().is_none();
    let headers = request.headers_mut();
    headers.entry(HOST).or_insert_with(|| origin.host_header.clone());
    // Left to itself, hyper sends a GET of unknown length with no body.
    if has_unknown_length {
        headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    if headers.contains_key(TE) {
        headers.append(CONNECTION, HeaderValue::from_static("TE"));
    }
}
