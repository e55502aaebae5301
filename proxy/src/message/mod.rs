//! The parts of an HTTP message that several stages read.

mod coding;
pub(crate) mod headers;
pub(crate) mod json;
pub(crate) mod keys;
mod origin;

use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderMap, Method, Version};

pub(crate) use coding::{Coding, Decoder};
pub(crate) use origin::Origin;

pub(crate) const FORM_TYPE: &str = "application/x-www-form-urlencoded";
pub(crate) const MAX_HEAD_BYTES: usize = 256 << 10;
/// How long a peer may take over a request's head or a handshake.
pub(crate) const HEAD_TIMEOUT: Duration = Duration::from_secs(30);

/// Whether the head is that of a gRPC call, whose body is a stream that no card can wait for.
pub(crate) fn is_grpc_call(head: &Parts) -> bool {
    head.version == Version::HTTP_2 && head.method == Method::POST && has_grpc_type(&head.headers)
}

/// Whether the body has this media type, and no second one by which a server could read it.
pub(crate) fn has_only_type(headers: &HeaderMap, media_type: &str) -> bool {
    let mut values = headers.get_all(CONTENT_TYPE).iter();
    let Some(Ok(value)) = values.next().map(|value| value.to_str()) else { return false };
    let own = value.split(';').next().unwrap_or_default().trim();
    own.eq_ignore_ascii_case(media_type) && !value.contains(',') && values.next().is_none()
}

pub(crate) fn has_grpc_type(headers: &HeaderMap) -> bool {
    let Some(content_type) = headers.get(CONTENT_TYPE) else { return false };
    matches!(content_type.as_bytes().strip_prefix(b"application/grpc"), Some([] | [b'+' | b';', ..]))
}
