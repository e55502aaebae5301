//! Which compression a host is offered, and what becomes of the one that it chose.

use http::header::{ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_RANGE, ETAG, RANGE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, request, response};

use crate::message::headers::list_items;
use crate::message::{Coding, has_grpc_type, is_grpc_call};

/// What the host was offered.
#[derive(Default)]
pub(super) struct AcceptedEncodings {
    any_compression: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unscrubbable {
    #[error("it is compressed with {0}")]
    TransferCoding(String),
    #[error("it is encoded with {0}")]
    ContentCoding(String),
    #[error("its messages are compressed one by one")]
    CompressedMessages,
    #[error("it is only a part of the JSON whose fields must be masked")]
    Partial,
}

impl AcceptedEncodings {
    /// Removes from the request every offer of a compression that could not be undone here.
    pub fn narrow(head: &mut request::Parts) -> Self {
        // gRPC-Web and Connect compress each message, in framings that are not followed here.
        head.headers.remove("connect-accept-encoding");
        if !is_grpc_call(head) {
            head.headers.remove("grpc-accept-encoding");
        }
        let headers = &mut head.headers;
        // A range of a compressed stream cannot be decoded, and servers disagree on what `deflate` is.
        let is_usable = |offer: &&str| {
            let name = offer.split(';').next().unwrap_or_default().trim();
            Coding::named(name).is_some_and(|coding| coding != Coding::Deflate) && !headers.contains_key(RANGE)
        };
        let usable: Vec<&str> = list_items(headers, &ACCEPT_ENCODING).filter(is_usable).collect();
        let any_compression = !usable.is_empty();
        if usable.len() < list_items(headers, &ACCEPT_ENCODING).count() {
            let offers = if any_compression { usable.join(", ") } else { "identity".to_owned() };
            headers.insert(ACCEPT_ENCODING, offers.parse().expect("it is made of parts of a header"));
        }
        Self { any_compression }
    }

    /// Whether the client needs the coded bytes as they are, and not what they decode to.
    pub fn needs_coded_bytes(&self, reply: &response::Parts) -> bool {
        let headers = &reply.headers;
        // A stored object that is served coded, though nobody asked for that.
        let is_stored_coded =
            !self.any_compression && (headers.contains_key(ETAG) || reply.status == StatusCode::PARTIAL_CONTENT);
        // A stream says `no-transform` to keep proxies from holding it back, as checking coded bytes may.
        let forbids_change = headers.contains_key(CONTENT_LENGTH)
            && list_items(headers, &CACHE_CONTROL).any(|rule| rule.eq_ignore_ascii_case("no-transform"));
        is_stored_coded || forbids_change || headers.keys().any(is_digest)
    }
}

fn is_digest(name: &HeaderName) -> bool {
    matches!(name.as_str(), "content-digest" | "repr-digest" | "digest" | "content-md5" | "x-goog-hash")
        || name.as_str().starts_with("x-amz-checksum-")
}

/// The coding to undo.
pub(crate) fn of_reply(head: &response::Parts) -> Result<Option<Coding>, Unscrubbable> {
    let headers = &head.headers;
    for name in list_items(headers, &TRANSFER_ENCODING) {
        if !name.eq_ignore_ascii_case("chunked") && name != "identity" {
            return Err(Unscrubbable::TransferCoding(name.into()));
        }
    }
    let compresses_messages = |(name, value): (&HeaderName, &HeaderValue)| match name.as_str() {
        "connect-content-encoding" => value != "identity",
        "grpc-encoding" => value != "identity" && !has_grpc_type(headers),
        _ => false,
    };
    if headers.iter().any(compresses_messages) {
        return Err(Unscrubbable::CompressedMessages);
    }
    let coding = Coding::of(headers).map_err(Unscrubbable::ContentCoding)?;
    // A range was asked for uncoded, so this is a part of a stored archive, and as opaque as any other.
    if head.status == StatusCode::PARTIAL_CONTENT && is_whole_range(headers) != Some(true) {
        return Ok(None);
    }
    Ok(coding)
}

fn is_whole_range(headers: &HeaderMap) -> Option<bool> {
    let range = headers.get(CONTENT_RANGE)?.to_str().ok()?;
    let (last, length) = range.strip_prefix("bytes 0-")?.split_once('/')?;
    Some(last.parse::<u64>().ok()?.checked_add(1) == length.parse().ok())
}
