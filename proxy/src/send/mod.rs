//! Sends a request to its host, and again only where that cannot do anything twice.

mod connection;
mod connections;
mod failure;
mod host_body;
mod http2;

use garita_gate::{Client, Route};
use garita_policy::{Code, Refusal, Scheme};
use http::header::PROXY_AUTHORIZATION;
use http::{HeaderMap, Request, Response, Version};
use http_body::Body;

pub(crate) use host_body::HostBody;

use crate::body::OutgoingBody;
use crate::error::RequestError;
use crate::message::Origin;
use connection::{Http2Needs, SessionId};
use failure::SendFailure;

/// A host may turn a stream away as it closes one connection, and again before the next has heard its limit.
const MAX_ATTEMPTS: u32 = 3;

/// The default is HTTP/1, and no second try.
#[derive(Default)]
pub(crate) struct SendOptions {
    /// The session whose request this is, if it is to go by HTTP/2 where the host can.
    http2_session: Option<SessionId>,
    /// It may go once more if the connection fails under it, as a pooled one does when its host closes it just then.
    may_repeat: bool,
}

impl SendOptions {
    /// The host is spoken to in the client's version of HTTP.
    pub fn new(version: Version, client: &Client, may_repeat: bool) -> Self {
        Self { http2_session: (version == Version::HTTP_2).then(|| SessionId::of(client)), may_repeat }
    }
}

/// `request` has a whole URL. It is taken, unless no connection can be opened.
pub(crate) async fn request(
    route: Route<'_>,
    origin: &Origin,
    request: &mut Request<OutgoingBody>,
    mut options: SendOptions,
) -> Result<Response<HostBody>, RequestError> {
    *request.version_mut() = Version::HTTP_11;
    if origin.scheme == Scheme::Http
        && let Some(login) = garita_egress::authorization_for_plain_http(route)?
    {
        request.headers_mut().insert(PROXY_AUTHORIZATION, login);
    }
    let method = request.method().clone();
    let uri = request.uri().clone();
    let is_repeatable = options.may_repeat && request.body().is_end_stream();
    let mut http2 = options.http2_session.take().map(|session| Http2Needs { session, is_repeatable });
    let mut attempts = 0;
    loop {
        // An HTTP/2 host can say that it has not processed a request, and then even a write may go again.
        let copy = if http2.is_some() || options.may_repeat { Resend::copy_of(request) } else { None };
        let attempt = connections::send(route, origin, request, http2.as_ref()).await?;
        let SendFailure { cause, is_unprocessed, unsent } = match attempt.result {
            Ok(response) => return Ok(response),
            Err(failure) => failure,
        };
        // Finding a closed connection in the pool counts for nothing: each is found only once.
        if !(attempt.was_pooled && unsent.is_some()) {
            attempts += 1;
        }
        let Some(resend) = unsent.map(|unsent| Resend::of(*unsent)).or(copy) else {
            let refusal = no_reply(&cause, is_unprocessed);
            return Err(if is_unprocessed { RequestError::ClientShouldRepeat(refusal) } else { refusal.into() });
        };
        if attempts >= MAX_ATTEMPTS || !(is_unprocessed || options.may_repeat) {
            return Err(no_reply(&cause, is_unprocessed).into());
        }
        if !is_unprocessed {
            options.may_repeat = false;
        }
        // The host may allow fewer streams than was assumed.
        if let Some(needs) = &mut http2 {
            needs.is_repeatable = false;
        }
        *request = Request::new(resend.body);
        *request.method_mut() = method.clone();
        *request.uri_mut() = uri.clone();
        *request.headers_mut() = resend.headers;
    }
}

/// What it takes to send a request again, besides its method and URL.
struct Resend {
    headers: HeaderMap,
    body: OutgoingBody,
}

impl Resend {
    fn of(request: Request<OutgoingBody>) -> Self {
        let (head, body) = request.into_parts();
        Self { headers: head.headers, body }
    }

    fn copy_of(request: &Request<OutgoingBody>) -> Option<Self> {
        let body = request.body().try_clone()?;
        Some(Self { headers: request.headers().clone(), body })
    }
}

fn no_reply(cause: &str, is_unprocessed: bool) -> Refusal {
    let outcome = if is_unprocessed { "The host did not act on it" } else { "The request may have arrived" };
    Code::Upstream.because(format!("The host gave no reply: {cause}. {outcome}."))
}
