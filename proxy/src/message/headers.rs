//! Reads and builds headers, and drops those that belong to one hop.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_TYPE, HeaderName, TE};
use http::{HeaderMap, HeaderValue};
use zeroize::Zeroizing;

/// Removes what speaks to this hop alone. `Transfer-Encoding` stays, since hyper frames by it.
pub(crate) fn drop_hop_by_hop(headers: &mut HeaderMap) {
    if !headers.keys().any(is_hop_by_hop) {
        return;
    }
    let wants_trailers = list_items(headers, &TE).any(|item| item.eq_ignore_ascii_case("trailers"));
    // `Connection` can name further headers to drop, but must not change how the message is framed or routed.
    let is_exempt = |name: &str| {
        ["keep-alive", "content-length", "transfer-encoding", "host"].iter().any(|own| name.eq_ignore_ascii_case(own))
    };
    let mut to_drop: Vec<HeaderName> =
        list_items(headers, &CONNECTION).filter(|name| !is_exempt(name)).flat_map(str::parse).collect();
    to_drop.extend(headers.keys().filter(|name| is_hop_by_hop(name)).cloned());
    for name in to_drop {
        headers.remove(name);
    }
    // gRPC servers insist on this one value.
    if wants_trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
}

fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "keep-alive"
            | "proxy-connection"
            | "proxy-authorization"
            | "proxy-authenticate"
            | "upgrade"
            | "te"
            | "expect"
            | "alt-svc"
    )
}

/// The items of a header that is a comma-separated list. A value that is not text counts as one unknown item.
pub(crate) fn list_items<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'a str> + use<'a> {
    let values = headers.get_all(name).into_iter().map(|value| value.to_str().unwrap_or("?"));
    values.flat_map(|value| value.split(',')).map(str::trim).filter(|item| !item.is_empty())
}

/// The media type in lower case, with no parameters. It is empty where servers could disagree about it.
pub(crate) fn media_type(headers: &HeaderMap) -> String {
    let mut values = headers.get_all(CONTENT_TYPE).into_iter();
    let (Some(only), None) = (values.next(), values.next()) else { return String::new() };
    let value = only.to_str().unwrap_or_default().to_ascii_lowercase();
    let mut parts = value.split(';').map(str::trim);
    let essence = parts.next().unwrap_or_default();
    let mut charsets = parts.filter_map(|part| part.strip_prefix("charset="));
    let is_utf8 = charsets.all(|name| matches!(name.trim_matches('"'), "utf-8" | "utf8"));
    if is_utf8 { essence.into() } else { String::new() }
}

/// Basic authentication, where `parts` make up `USER:PASSWORD`.
pub(crate) fn basic_auth(parts: &[&[u8]]) -> HeaderValue {
    let login = Zeroizing::new(parts.concat());
    let encoded = Zeroizing::new(BASE64_STANDARD.encode(&login));
    sensitive_value(&[b"Basic ", encoded.as_bytes()]).expect("base64 fits a header")
}

/// A value that is wiped once it is sent, and kept out of HTTP/2's compression tables, where other requests could
/// probe for it. It is `None` where the parts hold a byte that a header cannot.
pub(crate) fn sensitive_value(parts: &[&[u8]]) -> Option<HeaderValue> {
    let bytes = Bytes::from_owner(Zeroizing::new(parts.concat()));
    let mut value = HeaderValue::from_maybe_shared(bytes).ok()?;
    value.set_sensitive(true);
    Some(value)
}
