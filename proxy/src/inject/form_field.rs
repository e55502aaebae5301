//! Puts the secret into the field of a form that its preset declares.

use std::ops::Range;

use bytes::Bytes;
use garita_gate::WireSecret;
use garita_policy::Refusal;
use http::Request;
use http::header::CONTENT_LENGTH;
use zeroize::Zeroizing;

use crate::body::OutgoingBody;

/// `span` is where the placeholder stands in the body, which has been held and has no content coding.
pub(super) async fn fill(
    request: &mut Request<OutgoingBody>,
    span: &Range<usize>,
    secret: &WireSecret,
) -> Result<(), Refusal> {
    let Some(held) = request.body().held().cloned() else { return Ok(()) };
    let headers = request.headers().clone();
    let Some(old) = held.inspect(&headers, <[u8]>::to_vec).await? else { return Ok(()) };
    let new = Zeroizing::new([&old[..span.start], &secret.for_url(), &old[span.end..]].concat());
    request.headers_mut().insert(CONTENT_LENGTH, new.len().into());
    *request.body_mut() = OutgoingBody::of_bytes(Bytes::from_owner(new));
    Ok(())
}
