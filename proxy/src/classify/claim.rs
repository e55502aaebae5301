//! Finds the placeholder in a request's head, and whether it stands in its credential's declared place.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use garita_policy::{Claim, Code, Credential, Inject, Policy, Refusal, Target};
use http::HeaderName;
use http::header::AUTHORIZATION;
use http::request::Parts;
use percent_encoding::percent_decode_str;

use super::aws;

/// Where the secret goes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Place {
    /// In place of these bytes of the header's value.
    Header(HeaderName, Range<usize>),
    Basic(Login),
    /// In place of these bytes of the path and query.
    Url(Range<usize>),
    Aws(aws::Scope),
}

/// The half of Basic authentication that is not the secret.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Login {
    User(Vec<u8>),
    Password(Vec<u8>),
}

/// One placeholder in the request.
struct Occurrence<'a> {
    credential: &'a Arc<Credential>,
    /// The header, or `None` for the URL.
    header: Option<&'a HeaderName>,
    /// `None` where the credential declares no such place.
    place: Option<Place>,
}

pub(crate) fn find(head: &Parts, policy: &Policy, target: &Target) -> Result<(Claim, Option<Place>), Refusal> {
    let mut found = occurrences(head, policy);
    if found.is_empty() {
        return Ok((Claim::None, None));
    }
    // Of several, the one that is most wrong is reported.
    let at_wrong_host =
        found.iter().rposition(|occurrence| !occurrence.credential.http().is_some_and(|http| http.is_bound_to(target)));
    let misplaced = found.iter().position(|occurrence| occurrence.place.is_none());
    let reported = at_wrong_host.or(misplaced).unwrap_or(found.len() - 1);
    let name = found[reported].credential.name.clone();
    if at_wrong_host.is_none() && found.iter().any(|other| other.credential.name != name) {
        return Err(Code::Misplaced.because("The request carries the placeholders of two credentials. Send one."));
    }

    let is_alone = stands_alone(&found[reported], &found, head);
    let Occurrence { header, place, .. } = found.swap_remove(reported);
    if is_alone && place.is_some() {
        return Ok((Claim::Placed(name), place));
    }
    let mut found_in = match header {
        Some(header) => format!("the header {header}"),
        None => "the URL".to_owned(),
    };
    if !is_alone {
        found_in.push_str(", and not alone");
    }
    Ok((Claim::Misplaced { name, found_in }, None))
}

/// At most two for each header and for the URL, which is enough to refuse the request.
fn occurrences<'a>(head: &'a Parts, policy: &'a Policy) -> Vec<Occurrence<'a>> {
    let mut found = Vec::new();
    for (name, value) in &head.headers {
        let may_be_basic = name == AUTHORIZATION || name == "x-authorization";
        let login = if may_be_basic { decode_basic(value.as_bytes()) } else { None };
        for credential in policy.placeholders_in(login.as_deref().unwrap_or(value.as_bytes())).take(2) {
            let place = match &login {
                Some(login) if name == AUTHORIZATION => place_in_basic(credential, login),
                Some(_) => None,
                None => place_in_header(credential, name, value.as_bytes()),
            };
            found.push(Occurrence { credential, header: Some(name), place });
        }
    }
    let resource = head.uri.path_and_query().map_or("", |resource| resource.as_str());
    for credential in policy.placeholders_in(&Cow::from(percent_decode_str(resource))).take(2) {
        found.push(Occurrence { credential, header: None, place: place_in_url(credential, resource) });
    }
    found
}

/// Whether the request has no other placeholder, and no other value of the same header. Exact copies do not count:
/// git sends a header twice when two of its settings give it, and injection leaves one.
fn stands_alone(occurrence: &Occurrence, all: &[Occurrence], head: &Parts) -> bool {
    let Some(header) = occurrence.header else { return all.len() == 1 };
    let is_copy = |other: &Occurrence| other.header == occurrence.header && other.place == occurrence.place;
    all.len() == head.headers.get_all(header).iter().count() && all.iter().all(is_copy)
}

fn decode_basic(value: &[u8]) -> Option<Vec<u8>> {
    let (scheme, encoded) = value.split_at_checked("basic ".len())?;
    if !scheme.eq_ignore_ascii_case(b"basic ") {
        return None;
    }
    let unpadded = encoded.trim_ascii().split(|byte| *byte == b'=').next()?;
    BASE64_STANDARD_NO_PAD.decode(unpadded).ok()
}

/// git and most other clients put a token into Basic authentication, so that is a place of `bearer` too.
fn place_in_basic(credential: &Credential, login: &[u8]) -> Option<Place> {
    let mut halves = login.splitn(2, |byte| *byte == b':');
    let user = halves.next().unwrap_or_default();
    let password = halves.next().unwrap_or_default();
    let other_half = if credential.placeholder.is(password) && !credential.placeholder.is(user) {
        Login::User(user.into())
    } else if credential.placeholder.is(user) && !credential.placeholder.is(password) {
        Login::Password(password.into())
    } else {
        return None;
    };
    credential.http()?.inject.iter().find_map(|inject| match inject {
        Inject::Basic(user) => Some(Place::Basic(Login::User(user.clone().into()))),
        Inject::Bearer => Some(Place::Basic(other_half.clone())),
        _ => None,
    })
}

fn place_in_header(credential: &Credential, name: &HeaderName, value: &[u8]) -> Option<Place> {
    let span = credential.placeholder.find_in(value)?;
    let scheme = value[..span.start].trim_ascii();
    // `Bearer X`, gh's `token X`, or the bare token that cargo sends.
    let is_token = name == AUTHORIZATION
        && span.end == value.len()
        && scheme.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'-')
        && (scheme.is_empty() || scheme.len() < span.start);
    credential.http()?.inject.iter().find_map(|inject| match inject {
        Inject::Bearer if is_token => Some(Place::Header(AUTHORIZATION, span.clone())),
        Inject::Basic(user) if is_token => Some(Place::Basic(Login::User(user.clone().into()))),
        Inject::Header(declared) if name == declared.as_str() => Some(Place::Header(name.clone(), span.clone())),
        Inject::Aws if name == AUTHORIZATION => {
            aws::Scope::parse(value, credential.placeholder.as_str()).map(Place::Aws)
        }
        _ => None,
    })
}

fn place_in_url(credential: &Credential, resource: &str) -> Option<Place> {
    let span = credential.placeholder.find_in(resource.as_bytes())?;
    let before = &resource[..span.start];
    let after = &resource[span.end..];
    let query_before = before.split_once('?').map(|(_path, query)| query);
    let is_declared = |inject: &Inject| match (inject, query_before) {
        // An escape just before it would swallow its first digits, and the rest would come back unmasked.
        (Inject::Path, None) => !before.bytes().rev().take(2).any(|byte| byte == b'%'),
        (Inject::Query(name), Some(query)) => {
            let parameter = query.rsplit('&').next().and_then(|pair| pair.strip_suffix('='));
            parameter == Some(name) && (after.is_empty() || after.starts_with('&'))
        }
        _ => false,
    };
    credential.http()?.inject.iter().any(is_declared).then_some(Place::Url(span))
}
