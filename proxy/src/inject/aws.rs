//! Signs an AWS request anew with the real key, by Signature Version 4.
//!
//! AWS's own crate for this leaves copies of the secret key and the session token in memory that it does not wipe.

use std::time::SystemTime;

use aws_lc_rs::hmac;
use garita_policy::{AwsKeys, Secret, SecretProblem};
use http::header::AUTHORIZATION;
use http::{HeaderName, Request};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::body::OutgoingBody;
use crate::classify::aws::{CONTENT_SHA256, Scope};
use crate::message::headers::sensitive_value;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const DATE: &str = "x-amz-date";
const SESSION_TOKEN: &str = "x-amz-security-token";
/// Garita or a later hop may change these.
const UNSIGNED_HEADERS: [&str; 5] = ["accept-encoding", "host", "transfer-encoding", "user-agent", "x-amzn-trace-id"];
const ESCAPED_IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const ESCAPED_IN_PATH: &AsciiSet = &ESCAPED_IN_QUERY.remove(b'/');

/// Each text goes on from "The secret of NAME".
#[derive(Debug, thiserror::Error)]
pub(super) enum SigningError {
    #[error(transparent)]
    Secret(#[from] SecretProblem),
    #[error("holds a character that a header cannot")]
    UnfitForHeader,
}

pub(super) fn sign(request: &mut Request<OutgoingBody>, scope: &Scope, secret: &Secret) -> Result<(), SigningError> {
    let keys = AwsKeys::parse(secret)?;
    let header_value = |text: &str| sensitive_value(&[text.as_bytes()]).ok_or(SigningError::UnfitForHeader);
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(['-', ':'], "");
    let headers = request.headers_mut();
    headers.remove(AUTHORIZATION);
    headers.remove(SESSION_TOKEN);
    headers.insert(DATE, header_value(&time)?);
    if let Some(token) = &keys.session_token {
        headers.insert(SESSION_TOKEN, header_value(token)?);
    }

    let names = signed_header_names(request, scope);
    let day = &time[.."YYYYMMDD".len()];
    let scope_parts = [day, &scope.region, &scope.service, "aws4_request"];
    let credential_scope = scope_parts.join("/");
    let string_to_sign = [ALGORITHM, &time, &credential_scope, &canonical_hash(request, scope, &names)].join("\n");
    // Each step's result is the key of the next, and the last is the signature.
    let mut key = Zeroizing::new([b"AWS4", keys.secret_key.as_bytes()].concat());
    for text in scope_parts.into_iter().chain([string_to_sign.as_str()]) {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes());
        key = Zeroizing::new(tag.as_ref().to_vec());
    }
    let authorization = format!(
        "{ALGORITHM} Credential={}/{credential_scope}, SignedHeaders={}, Signature={}",
        keys.key_id.as_str(),
        names.join(";"),
        hex::encode(&key)
    );
    request.headers_mut().insert(AUTHORIZATION, header_value(&authorization)?);
    Ok(())
}

/// Those that the client signed, and all of AWS's own, in order.
fn signed_header_names<'a>(request: &'a Request<OutgoingBody>, scope: &Scope) -> Vec<&'a str> {
    let is_signed =
        |name: &&str| (name.starts_with("x-amz-") || scope.covers_header(name)) && !UNSIGNED_HEADERS.contains(name);
    let mut names: Vec<&str> = request.headers().keys().map(HeaderName::as_str).filter(is_signed).collect();
    // HTTP/2 has no such header, so its value comes from the URL.
    names.push("host");
    names.sort_unstable();
    names
}

/// The hash of the canonical request. That holds the session token, so it is hashed piece by piece and never stored.
fn canonical_hash(request: &Request<OutgoingBody>, scope: &Scope, names: &[&str]) -> String {
    let uri = request.uri();
    let path = if scope.is_s3() { uri.path().to_owned() } else { canonical_path(uri.path()) };
    let mut hasher = Sha256::new();
    hasher.update(format!("{}\n{path}\n{}\n", request.method(), canonical_query(uri.query().unwrap_or_default())));
    for name in names {
        hasher.update(name);
        hasher.update(":");
        if *name == "host" {
            hasher.update(uri.authority().map_or("", |authority| authority.as_str()));
        } else {
            for (index, value) in request.headers().get_all(*name).iter().enumerate() {
                if index > 0 {
                    hasher.update(",");
                }
                hash_with_single_spaces(&mut hasher, value.as_bytes());
            }
        }
        hasher.update("\n");
    }
    hasher.update(format!("\n{}\n{}", names.join(";"), payload_hash(request, scope)));
    hex::encode(hasher.finalize())
}

fn hash_with_single_spaces(hasher: &mut Sha256, value: &[u8]) {
    let words = value.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    for (index, word) in words.enumerate() {
        if index > 0 {
            hasher.update(" ");
        }
        hasher.update(word);
    }
}

/// Every service but S3 signs the path with no empty or dot segments, and escaped a second time.
fn canonical_path(path: &str) -> String {
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => {
                segments.pop();
            }
            _ => segments.push(segment),
        }
    }
    let end = if path.ends_with('/') && !segments.is_empty() { "/" } else { "" };
    utf8_percent_encode(&format!("/{}{end}", segments.join("/")), ESCAPED_IN_PATH).to_string()
}

fn canonical_query(query: &str) -> String {
    let escape = |text: &str| utf8_percent_encode(text, ESCAPED_IN_QUERY).to_string();
    let mut pairs: Vec<_> =
        form_urlencoded::parse(query.as_bytes()).map(|(name, value)| (escape(&name), escape(&value))).collect();
    pairs.sort();
    pairs.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("&")
}

/// S3 checks the body against a declared hash, so such a body can stream. Some uploads to other services, such as EBS,
/// declare that the body is unsigned. Any other body was held and hashed.
fn payload_hash(request: &Request<OutgoingBody>, scope: &Scope) -> String {
    if let Some(declared) = request.headers().get(CONTENT_SHA256).and_then(|value| value.to_str().ok())
        && (scope.is_s3() || declared.contains("UNSIGNED-PAYLOAD"))
    {
        return declared.to_owned();
    }
    match request.body().held() {
        Some(held) => hex::encode(held.sha256),
        None => hex::encode(Sha256::digest([])),
    }
}
