//! What a card shows of a request's head, and what of it an approval is bound to.

use garita_policy::sensitive;
use http::HeaderName;
use http::header::{AUTHORIZATION, CONTENT_TYPE, SEC_WEBSOCKET_KEY, UPGRADE};
use http::request::Parts;
use sha2::{Digest, Sha256};

use crate::classify::{Login, Place, RequestInfo};

/// These differ between a request and its retry, so an approval is not bound to them.
const VARYING_HEADERS: [&str; 17] = [
    "amz-sdk-invocation-id",
    "amz-sdk-request",
    "b3",
    "baggage",
    "grpc-previous-rpc-attempts",
    "grpc-timeout",
    "npm-session",
    "sentry-trace",
    "traceparent",
    "tracestate",
    "x-amz-date",
    "x-amzn-trace-id",
    "x-client-request-id",
    "x-cloud-trace-context",
    "x-request-id",
    "x-stainless-retry-count",
    "x-stainless-timeout",
];

/// Nearly every client sends these, and they only name it or the form of reply that it wants.
const ROUTINE_HEADERS: &[&str] = &[
    "accept",
    "accept-charset",
    "accept-encoding",
    "accept-language",
    "cache-control",
    "connection",
    "content-length",
    "git-protocol",
    "graphql-features",
    "grpc-accept-encoding",
    "host",
    "kubectl-command",
    "kubectl-session",
    "npm-auth-type",
    "npm-command",
    "npm-scope",
    "pragma",
    "sec-fetch-mode",
    "sec-websocket-key",
    "sec-websocket-version",
    "te",
    "time-zone",
    "transfer-encoding",
    "user-agent",
    "x-amz-content-sha256",
    "x-amz-user-agent",
    "x-github-api-version",
    "x-goog-api-client",
];

/// The user names that clients put beside a token, which name no account.
const STAND_IN_USERS: [&str; 5] = ["", "garita", "x-access-token", "oauth2", "__token__"];

/// Covers everything that could change the request's effect.
pub(super) fn digest(head: &Parts, info: &RequestInfo, body_sha256: Option<[u8; 32]>) -> [u8; 32] {
    let mut hasher = Sha256::new();
    let mut add = |part: &[u8]| {
        hasher.update(part.len().to_be_bytes());
        hasher.update(part);
    };
    add(head.method.as_str().as_bytes());
    add(head.uri.to_string().as_bytes());
    add(body_sha256.as_ref().map_or(&[], |digest| digest));
    // An AWS signature changes with the time, so its scope stands in for it.
    let aws_scope = match &info.place {
        Some(Place::Aws(scope)) => Some(scope),
        _ => None,
    };
    add(format!("{aws_scope:?}").as_bytes());
    let is_bound = |name: &HeaderName| {
        let is_aws_signature = aws_scope.is_some() && name == AUTHORIZATION;
        !VARYING_HEADERS.contains(&name.as_str()) && name != SEC_WEBSOCKET_KEY && !is_aws_signature
    };
    let mut headers: Vec<_> = head.headers.iter().filter(|(name, _)| is_bound(name)).collect();
    headers.sort_by_key(|(name, _)| name.as_str());
    for (name, value) in headers {
        add(name.as_ref());
        add(value.as_bytes());
    }
    hasher.finalize().into()
}

/// The action masks whatever looks like a token, but a commit id looks so too, and a person must see that.
pub(super) fn masked_parameters(head: &Parts) -> impl Iterator<Item = String> {
    form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
        .filter(|(name, value)| sensitive::is_masked(name, value) && !sensitive::is_plainly_secret(name))
        .map(|(name, value)| format!("query {name}: {value}"))
}

pub(super) fn unusual_headers(head: &Parts, info: &RequestInfo, content_type_is_shown: bool) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(Place::Basic(Login::User(user))) = &info.place {
        let user = String::from_utf8_lossy(user);
        if !STAND_IN_USERS.contains(&&*user) {
            lines.push(format!("as the user {user}"));
        }
    }
    let placeholder_header = match &info.place {
        Some(Place::Header(name, _)) => Some(name.clone()),
        Some(Place::Basic(_) | Place::Aws(_)) => Some(AUTHORIZATION),
        Some(Place::Url(_)) | None => None,
    };
    for (name, value) in &head.headers {
        let is_shown_elsewhere = name == UPGRADE || (content_type_is_shown && name == CONTENT_TYPE);
        if is_routine(name.as_str()) || is_shown_elsewhere || Some(name) == placeholder_header.as_ref() {
            continue;
        }
        if sensitive::is_plainly_secret(name.as_str()) {
            lines.push(format!("header {name}: (the agent's own, hidden)"));
        } else {
            lines.push(format!("header {name}: {}", String::from_utf8_lossy(value.as_bytes())));
        }
    }
    lines
}

fn is_routine(name: &str) -> bool {
    ROUTINE_HEADERS.contains(&name) || VARYING_HEADERS.contains(&name) || name.starts_with("x-stainless-")
}
