//! Finds the keys in a request's head, other than the placeholder.

use garita_policy::presets::service_of_token;
use garita_policy::{Code, Inject, KeyFingerprint, Policy, Refusal, Target, sensitive};
use http::header::{AUTHORIZATION, COOKIE};
use http::request::Parts;

use super::claim::{Login, Place};
use crate::message::keys;

/// More than the cookies that a browser keeps for one site.
const MAX_KEYS: usize = 256;
/// Longer than any scheme or stand-in user name, and shorter than any token with a known prefix.
const MIN_TOKEN_BYTES: usize = 18;

/// `place` is where the request's placeholder stands.
pub(super) fn find(
    head: &Parts,
    policy: &Policy,
    target: &Target,
    place: Option<&Place>,
) -> Result<Vec<KeyFingerprint>, Refusal> {
    let credentials = policy.http_credentials_of(&target.host).filter_map(|credential| credential.http());
    let mut declared_headers = Vec::new();
    let mut declared_parameters = Vec::new();
    for inject in credentials.flat_map(|http| &http.inject) {
        match inject {
            Inject::Header(name) => declared_headers.push(name),
            Inject::Query(name) => declared_parameters.push(name),
            _ => {}
        }
    }

    let mut found = Vec::new();
    for (name, value) in &head.headers {
        let value = value.as_bytes();
        match place {
            Some(Place::Header(own, span)) if own == name && name != COOKIE => {
                found.extend(tokens_in(&value[..span.start]).chain(tokens_in(&value[span.end..])));
            }
            Some(Place::Basic(Login::User(other) | Login::Password(other))) if name == AUTHORIZATION => {
                found.extend(tokens_in(other));
            }
            Some(Place::Aws(_)) if name == AUTHORIZATION => {}
            _ if name == COOKIE => {
                let pairs = value.split(|byte| *byte == b';').filter(|pair| !has_placeholder(policy, pair));
                found.extend(pairs.filter_map(keys::in_cookie));
            }
            _ if keys::is_key_header(name.as_str()) || declared_headers.iter().any(|own| *own == name.as_str()) => {
                found.extend(keys::in_header(value));
            }
            _ => {}
        }
    }

    if let Some(query) = head.uri.query() {
        declared_parameters.extend(policy.built_in_group(target).iter().flat_map(|group| group.key_parameters.iter()));
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            let is_key = sensitive::is_plainly_secret(&name) || declared_parameters.iter().any(|own| **own == name);
            if is_key && !value.is_empty() && !has_placeholder(policy, value.as_bytes()) {
                found.push(KeyFingerprint::of(value.as_bytes()));
            }
        }
    }
    if found.len() > MAX_KEYS {
        return Err(Code::TooLarge.because(format!("The request has more than {MAX_KEYS} keys and cookies.")));
    }
    Ok(found)
}

fn has_placeholder(policy: &Policy, text: &[u8]) -> bool {
    policy.placeholders_in(text).next().is_some()
}

/// The words beside a placeholder that are some service's tokens by their shape. A host might go by one of those.
fn tokens_in(text: &[u8]) -> impl Iterator<Item = KeyFingerprint> {
    let words = text.split(|byte| b" \t,;:=".contains(byte)).filter(|word| word.len() >= MIN_TOKEN_BYTES);
    words.filter(|word| str::from_utf8(word).is_ok_and(|word| service_of_token(word).is_some())).map(KeyFingerprint::of)
}
