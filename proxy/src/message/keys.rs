//! How keys are written in headers, queries and cookies. A key has one fingerprint, in a reply and in a request.

use garita_policy::{KeyFingerprint, sensitive};

/// A bare `key` or `token` is not among them, since idempotency keys and tokens against forgery choose no account.
const KEY_HEADER_ENDINGS: [&str; 18] = [
    "authorization",
    "api-key",
    "api_key",
    "apikey",
    "access-key",
    "application-key",
    "auth-key",
    "secret-key",
    "subscription-key",
    "access-token",
    "api-token",
    "auth-token",
    "deploy-token",
    "job-token",
    "private-token",
    "security-token",
    "session-token",
    "subscription-token",
];

/// `name` is in lower case.
pub(crate) fn is_key_header(name: &str) -> bool {
    // This spares most headers the list.
    name.ends_with(['n', 'y']) && KEY_HEADER_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// The key in a header's value, without a scheme such as `Bearer`.
pub(crate) fn in_header(value: &[u8]) -> Option<KeyFingerprint> {
    let value = value.trim_ascii();
    let mut words = value.splitn(2, |byte| *byte == b' ');
    let first = words.next().unwrap_or_default();
    let is_scheme = ["bearer", "basic", "token"].iter().any(|scheme| first.eq_ignore_ascii_case(scheme.as_bytes()));
    let key = if is_scheme { words.next().unwrap_or_default().trim_ascii() } else { value };
    (!key.is_empty()).then(|| KeyFingerprint::of(key))
}

/// One `NAME=VALUE`. The name is part of the key, so a cookie never passes for a token.
pub(crate) fn in_cookie(pair: &[u8]) -> Option<KeyFingerprint> {
    let pair = pair.trim_ascii();
    (!pair.is_empty()).then(|| KeyFingerprint::of(pair))
}

/// The keys in the query of a URL that a host has given out, such as its signature or the id of an upload.
pub(crate) fn in_url(url: &str) -> impl Iterator<Item = KeyFingerprint> {
    let query = url.split_once('?').map_or("", |(_, query)| query);
    let is_key = |name: &str| sensitive::is_plainly_secret(name) || name == "upload_id";
    let parameters = form_urlencoded::parse(query.as_bytes()).filter(move |(name, _)| is_key(name));
    parameters.map(|(_, value)| KeyFingerprint::of(value.as_bytes()))
}
