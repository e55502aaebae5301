//! What goes back to the client: always streamed, and scrubbed of the host's secrets.

mod body;
pub(crate) mod encodings;
mod failures;
pub(crate) mod fields;
pub(crate) mod grpc;
mod head;
mod issued;
mod refusal;
mod relay;
mod scrubbing;
mod upgrade;
pub(crate) mod websocket;

use garita_gate::{Permit, Scrubber};
use garita_policy::{Action, Code, Refusal};
use http::header::{ACCEPT_RANGES, CONTENT_ENCODING, CONTENT_LENGTH, IF_RANGE, RANGE};
use http::{HeaderMap, Method, Response, StatusCode, request, response};
use http_body::Body;

pub(crate) use body::ReplyBody;
pub(crate) use refusal::RefusalFormat;
pub(crate) use upgrade::switch_protocols;

use crate::classify::RequestInfo;
use crate::message::Coding;
use crate::send::HostBody;
use encodings::{AcceptedEncodings, Unscrubbable};
use failures::FailureReader;
use fields::FieldMasker;
use grpc::GrpcMessages;
use issued::{TokenReader, TokenSource};
use relay::Relay;
use scrubbing::Scrubbing;

/// What the reply's handling needs to know of the request.
pub(crate) struct ReplyOptions {
    is_head: bool,
    accepted: AcceptedEncodings,
    /// The JSON fields that the credential's preset masks in the reply.
    masked_fields: Vec<&'static str>,
    token_source: Option<TokenSource>,
}

impl ReplyOptions {
    /// Also narrows the request to replies that can be scrubbed.
    pub fn negotiate(head: &mut request::Parts, info: &RequestInfo, permit: &Permit) -> Self {
        let token_source = TokenSource::negotiate(head, info);
        let masked_fields = masked_fields(permit);
        // A range could hold a field's value without its name. Any server may answer with the whole instead.
        if !masked_fields.is_empty() {
            head.headers.remove(RANGE);
            head.headers.remove(IF_RANGE);
        }
        let has_secrets = permit.reply_may_hold_secrets();
        let accepted = if has_secrets { AcceptedEncodings::narrow(head) } else { AcceptedEncodings::default() };
        Self { is_head: head.method == Method::HEAD, accepted, masked_fields, token_source }
    }

    /// The coding to undo.
    fn coding_of(&self, reply: &response::Parts) -> Result<Option<Coding>, Unscrubbable> {
        if reply.status == StatusCode::PARTIAL_CONTENT && !self.masked_fields.is_empty() {
            return Err(Unscrubbable::Partial);
        }
        encodings::of_reply(reply)
    }
}

pub(crate) fn scrubbed(
    response: Response<HostBody>,
    options: ReplyOptions,
    mut permit: Permit,
) -> Result<Response<ReplyBody>, Refusal> {
    issued::note_keys_in_head(response.headers(), &permit);
    let token_reader = options.token_source.and_then(|source| TokenReader::new(source, &response, &permit));
    let (mut head, body) = response.into_parts();
    let mut scrubber = Scrubber::new(permit.masks());
    if options.is_head || body.is_end_stream() {
        head::scrub(&mut head, &mut scrubber);
        return Ok(Response::from_parts(head, ReplyBody::empty()));
    }
    let masks_fields = !options.masked_fields.is_empty();
    let has_secrets = permit.reply_may_hold_secrets();
    let coding = if has_secrets { options.coding_of(&head) } else { Ok(None) };
    let coding = coding.map_err(|problem| {
        let message = format!("The request arrived, but its reply cannot be scrubbed: {problem}.");
        permit.fail(Code::Upstream.because(message))
    })?;
    let is_verbatim = coding.is_some() && !masks_fields && options.accepted.needs_coded_bytes(&head);
    head::scrub(&mut head, &mut scrubber);
    if coding.is_some() && !is_verbatim {
        for name in [CONTENT_ENCODING, CONTENT_LENGTH, ACCEPT_RANGES] {
            head.headers.remove(name);
        }
    } else if let Some(length) = body.declared_length() {
        declare_length(&mut head.headers, length);
    }
    let fields = masks_fields.then(|| FieldMasker::new(options.masked_fields));
    let scrubbing =
        has_secrets.then(|| Scrubbing::new(scrubber, coding, GrpcMessages::of(&head.headers), fields, is_verbatim));
    let failures = FailureReader::new(&permit, head.status);
    let body = ReplyBody::Relayed(Box::new(Relay::new(body, permit, scrubbing, failures)));
    Ok(Response::from_parts(head, body.read_by(token_reader.map(Box::new))))
}

fn masked_fields(permit: &Permit) -> Vec<&'static str> {
    match (permit.credential().and_then(|credential| credential.http()), permit.action()) {
        (Some(credential), Action::Http(action)) => credential.masked_fields(action),
        _ => Vec::new(),
    }
}

/// hyper frames the reply by this header. A host may have written the length as a list of equal numbers.
fn declare_length(headers: &mut HeaderMap, length: u64) {
    if headers.get(CONTENT_LENGTH).is_none_or(|value| !value.as_bytes().iter().all(u8::is_ascii_digit)) {
        headers.insert(CONTENT_LENGTH, length.into());
    }
}
