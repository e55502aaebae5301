//! Checks a request's head, and puts it into the form in which it is sent.

use garita_policy::{Code, Refusal, Scheme};
use http::header::{CONNECTION, CONTENT_LENGTH, COOKIE, HOST, SEC_WEBSOCKET_EXTENSIONS, TRANSFER_ENCODING, UPGRADE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Uri, Version, uri};

use super::disguise;
use crate::error::bad_request;
use crate::message::Origin;
use crate::message::headers::{drop_hop_by_hop, list_items};

/// Rules are tried on every way of reading a path, which must stay cheap.
const MAX_PATH_BYTES: usize = 8 << 10;
const MAX_PATH_SEGMENTS: usize = 256;

pub(crate) fn check(head: &Parts, origin: &Origin) -> Result<(), Refusal> {
    let method = head.method.as_str();
    if matches!(method, "TRACE" | "TRACK" | "CONNECT") || method.bytes().any(|byte| byte.is_ascii_lowercase()) {
        return Err(bad_request(format!("The method {method} is refused.")));
    }
    let path = head.uri.path().as_bytes();
    if path.len() > MAX_PATH_BYTES || memchr::memchr2_iter(b'/', b'\\', path).count() > MAX_PATH_SEGMENTS {
        return Err(Code::TooLarge.because("The path is longer than 8 KiB or 256 segments."));
    }
    check_host(head, origin)?;
    disguise::check_head(head)?;
    check_framing(&head.headers)
}

fn check_host(head: &Parts, origin: &Origin) -> Result<(), Refusal> {
    let in_url = head.uri.authority().map(|authority| authority.as_str().as_bytes());
    let in_headers = head.headers.get_all(HOST).iter().map(HeaderValue::as_bytes);
    if in_url.into_iter().chain(in_headers).all(|name| origin.is_named_by(name)) {
        return Ok(());
    }
    Err(bad_request(format!("The request names another host than the one that it was sent to, {}.", origin.target)))
}

fn check_framing(headers: &HeaderMap) -> Result<(), Refusal> {
    let codings: Vec<&str> = list_items(headers, &TRANSFER_ENCODING).collect();
    match codings[..] {
        [] => Ok(()),
        [coding] if coding.eq_ignore_ascii_case("chunked") && !headers.contains_key(CONTENT_LENGTH) => Ok(()),
        _ => Err(bad_request("The body's framing is ambiguous: use Content-Length or chunked, and nothing else.")),
    }
}

/// Gives the request a whole URL and drops what was meant for this hop. Says whether it asks for another protocol.
pub(crate) fn normalise(head: &mut Parts, origin: &Origin) -> Result<bool, Refusal> {
    head.uri = whole_url(std::mem::take(&mut head.uri), origin)?;
    let upgrade = wanted_upgrade(head);
    let headers = &mut head.headers;
    drop_hop_by_hop(headers);
    if let Some(protocol) = &upgrade {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(UPGRADE, protocol.clone());
        // Compressed messages could not be scrubbed.
        headers.remove(SEC_WEBSOCKET_EXTENSIONS);
    }
    if head.version == Version::HTTP_2 {
        headers.remove(HOST);
        join_cookies(headers)?;
    } else {
        headers.insert(HOST, origin.host_header.clone());
    }
    Ok(upgrade.is_some())
}

fn whole_url(uri: Uri, origin: &Origin) -> Result<Uri, Refusal> {
    let mut parts = uri.into_parts();
    let resource = parts.path_and_query.as_ref().map_or("", |resource| resource.as_str());
    if resource.starts_with('?') {
        parts.path_and_query = format!("/{resource}").parse().ok();
    } else if !resource.starts_with('/') {
        return Err(bad_request("The request's path does not begin with a slash."));
    }
    parts.scheme = Some(match origin.scheme {
        Scheme::Https => uri::Scheme::HTTPS,
        Scheme::Http => uri::Scheme::HTTP,
    });
    parts.authority = Some(origin.authority.clone());
    Uri::from_parts(parts).map_err(|error| bad_request(error.to_string()))
}

fn wanted_upgrade(head: &Parts) -> Option<HeaderValue> {
    let protocol = head.headers.get(UPGRADE)?;
    // After an upgrade to `h2c` the requests would pass unread. A server is free to ignore that header, so it is dropped.
    let is_to_http2 = list_items(&head.headers, &UPGRADE).any(|name| name.to_ascii_lowercase().starts_with("h2"));
    if is_to_http2 || head.method == Method::HEAD || head.version == Version::HTTP_10 {
        return None;
    }
    Some(protocol.clone())
}

/// HTTP/2 may split cookies over several headers, and the host may speak only HTTP/1.
fn join_cookies(headers: &mut HeaderMap) -> Result<(), Refusal> {
    let cookies: Vec<&[u8]> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if cookies.len() > 1 {
        let joined = HeaderValue::from_bytes(&cookies.join(&b"; "[..]));
        headers.insert(COOKIE, joined.map_err(|error| bad_request(error.to_string()))?);
    }
    Ok(())
}
