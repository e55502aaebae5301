//! Scrubs a reply's headers and trailers.

use garita_gate::Scrubber;
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, Version, response};

use crate::message::headers::drop_hop_by_hop;

pub(super) fn scrub(head: &mut response::Parts, scrubber: &mut Scrubber) {
    drop_hop_by_hop(&mut head.headers);
    if head.headers.remove(TRANSFER_ENCODING).is_some() {
        head.headers.remove(CONTENT_LENGTH);
    }
    head.version = Version::HTTP_11;
    // They hold the reason phrase, which could echo a secret too.
    head.extensions.clear();
    scrub_fields(&mut head.headers, scrubber);
}

/// Masks the secrets in values, and drops a field whose name holds one.
pub(super) fn scrub_fields(fields: &mut HeaderMap, scrubber: &mut Scrubber) {
    let masks = scrubber.masks();
    let mut to_drop = Vec::new();
    for (name, value) in fields.iter_mut() {
        if let Some(masked) = masks.mask(value.as_bytes()) {
            *value = HeaderValue::from_bytes(&masked).expect("a mask is valid wherever the text was");
        }
        if masks.mask(name.as_ref()).is_some() {
            to_drop.push(name.clone());
        }
    }
    for name in to_drop {
        fields.remove(name);
    }
}
