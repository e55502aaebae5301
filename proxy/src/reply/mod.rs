//! What goes back to the client: always streamed, and scrubbed of the host's secrets.

mod body;
pub(crate) mod encodings;
pub(crate) mod grpc;
mod head;
mod refusal;
mod relay;
mod scrubbing;
mod upgrade;
pub(crate) mod websocket;

use garita_gate::{Permit, Scrubber};
use garita_policy::{Code, Refusal};
use http::header::{ACCEPT_RANGES, CONTENT_ENCODING, CONTENT_LENGTH};
use http::{HeaderMap, Method, Response, request};
use http_body::Body;

pub(crate) use body::ReplyBody;
pub(crate) use refusal::RefusalFormat;
pub(crate) use upgrade::switch_protocols;

use crate::send::HostBody;
use encodings::AcceptedEncodings;
use grpc::GrpcMessages;
use relay::Relay;
use scrubbing::Scrubbing;

/// What the reply's handling needs to know of the request.
pub(crate) struct ReplyOptions {
    is_head: bool,
    accepted: AcceptedEncodings,
}

impl ReplyOptions {
    /// Also narrows the request to replies that can be scrubbed.
    pub fn negotiate(head: &mut request::Parts, permit: &Permit) -> Self {
        let has_secrets = permit.reply_may_hold_secrets();
        let accepted = if has_secrets { AcceptedEncodings::narrow(head) } else { AcceptedEncodings::default() };
        Self { is_head: head.method == Method::HEAD, accepted }
    }
}

pub(crate) fn scrubbed(
    response: Response<HostBody>,
    options: ReplyOptions,
    mut permit: Permit,
) -> Result<Response<ReplyBody>, Refusal> {
    let (mut head, body) = response.into_parts();
    let mut scrubber = Scrubber::new(permit.masks());
    if options.is_head || body.is_end_stream() {
        head::scrub(&mut head, &mut scrubber);
        return Ok(Response::from_parts(head, ReplyBody::empty()));
    }
    let has_secrets = permit.reply_may_hold_secrets();
    let coding = if has_secrets { encodings::of_reply(&head) } else { Ok(None) };
    let coding = coding.map_err(|problem| {
        let message = format!("The request arrived, but its reply cannot be scrubbed: {problem}.");
        permit.fail(Code::Upstream.because(message))
    })?;
    let is_verbatim = coding.is_some() && options.accepted.needs_coded_bytes(&head);
    head::scrub(&mut head, &mut scrubber);
    if coding.is_some() && !is_verbatim {
        for name in [CONTENT_ENCODING, CONTENT_LENGTH, ACCEPT_RANGES] {
            head.headers.remove(name);
        }
    } else if let Some(length) = body.declared_length() {
        declare_length(&mut head.headers, length);
    }
    let scrubbing = has_secrets.then(|| Scrubbing::new(scrubber, coding, GrpcMessages::of(&head.headers), is_verbatim));
    Ok(Response::from_parts(head, ReplyBody::Relayed(Box::new(Relay::new(body, permit, scrubbing)))))
}

/// hyper frames the reply by this header. A host may have written the length as a list of equal numbers.
fn declare_length(headers: &mut HeaderMap, length: u64) {
    if headers.get(CONTENT_LENGTH).is_none_or(|value| !value.as_bytes().iter().all(u8::is_ascii_digit)) {
        headers.insert(CONTENT_LENGTH, length.into());
    }
}
