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

use crate::aws;

/// Where the secret goes.
#[derive(Clone, PartialEq)]
pub(crate) enum Place {
    /// In place of these bytes of the header's value.
    Header(HeaderName, Range<usize>),
    Basic(Login),
    /// In place of these bytes of the path and query.
    Url(Range<usize>),
    Aws(aws::Scope),
}

/// The half of Basic authentication that is not the secret.
#[derive(Clone, PartialEq)]
pub(crate) enum Login {
    User(Vec<u8>),
    Password(Vec<u8>),
}

struct Sighting<'a> {
    credential: &'a Arc<Credential>,
    /// The header, or `None` for the URL.
    header: Option<&'a HeaderName>,
    place: Option<Place>,
}

pub(crate) fn find(head: &Parts, policy: &Policy, target: &Target) -> Result<(Claim, Option<Place>), Refusal> {
    let mut sightings = Vec::new();
    for (name, value) in &head.headers {
        let basic =
            (name == AUTHORIZATION || name == "x-authorization").then(|| decode_basic(value.as_bytes())).flatten();
        for credential in policy.placeholders_in(basic.as_deref().unwrap_or(value.as_bytes())).take(2) {
            let place = match &basic {
                Some(login) => in_basic(credential, login).filter(|_| name == AUTHORIZATION),
                None => in_header(credential, name, value.as_bytes()),
            };
            sightings.push(Sighting { credential, header: Some(name), place });
        }
    }
    let resource = head.uri.path_and_query().map_or("", |resource| resource.as_str());
    for credential in policy.placeholders_in(&Cow::from(percent_decode_str(resource))).take(2) {
        sightings.push(Sighting { credential, header: None, place: in_url(credential, resource) });
    }

    // Of several, the one that is most wrong is reported.
    let worst = sightings.iter().rposition(|sighting| !sighting.credential.is_bound_to(target));
    let Some(at) = worst.or(sightings.iter().position(|s| s.place.is_none())).or(sightings.len().checked_sub(1)) else {
        return Ok((Claim::None, None));
    };
    let name = sightings[at].credential.name.clone();
    if worst.is_none() && sightings.iter().any(|other| other.credential.name != name) {
        return Err(Code::Misplaced.because("The request carries the placeholders of two credentials. Send one."));
    }
    // git sends a header twice when two of its settings give it. Injection leaves one.
    let is_same = |other: &Sighting| {
        other.header.is_some() && other.header == sightings[at].header && other.place == sightings[at].place
    };
    let copies = sightings[at].header.map_or(1, |header| head.headers.get_all(header).iter().count());
    let is_alone = sightings.len() == copies && (copies == 1 || sightings.iter().all(is_same));
    let Sighting { header, place, .. } = sightings.swap_remove(at);
    Ok(match place.filter(|_| is_alone) {
        Some(place) => (Claim::Placed(name), Some(place)),
        None => {
            let place = header.map_or("the URL".into(), |header| format!("the header {header}"));
            (
                Claim::Misplaced { name, found_in: if is_alone { place } else { format!("{place}, and not alone") } },
                None,
            )
        }
    })
}

fn decode_basic(value: &[u8]) -> Option<Vec<u8>> {
    let (scheme, digits) = value.split_at_checked(6)?;
    let digits = digits.trim_ascii().split(|byte| *byte == b'=').next()?;
    scheme.eq_ignore_ascii_case(b"basic ").then(|| BASE64_STANDARD_NO_PAD.decode(digits).ok())?
}

/// git and most other clients put a token into Basic authentication, so that is a place of `bearer` too.
fn in_basic(credential: &Credential, login: &[u8]) -> Option<Place> {
    let (user, password) = memchr::memchr(b':', login).map_or((login, &[][..]), |at| (&login[..at], &login[at + 1..]));
    let other_half = match (credential.is_placeholder(user), credential.is_placeholder(password)) {
        (false, true) => Login::User(user.into()),
        (true, false) => Login::Password(password.into()),
        _ => return None,
    };
    credential.inject.iter().find_map(|inject| match inject {
        Inject::Basic(user) => Some(Place::Basic(Login::User(user.clone().into()))),
        Inject::Bearer => Some(Place::Basic(other_half.clone())),
        _ => None,
    })
}

fn in_header(credential: &Credential, name: &HeaderName, value: &[u8]) -> Option<Place> {
    let span = credential.find_placeholder(value)?;
    let (before, is_last) = (value[..span.start].trim_ascii(), span.end == value.len());
    // `Bearer X`, gh's `token X`, or the bare token that cargo sends.
    let is_token = name == AUTHORIZATION
        && is_last
        && before.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'-')
        && (before.is_empty() || before.len() < span.start);
    credential.inject.iter().find_map(|inject| match inject {
        Inject::Bearer if is_token => Some(Place::Header(AUTHORIZATION, span.clone())),
        Inject::Basic(user) if is_token => Some(Place::Basic(Login::User(user.clone().into()))),
        Inject::Header(declared) if name == declared.as_str() => Some(Place::Header(name.clone(), span.clone())),
        Inject::Aws if name == AUTHORIZATION => aws::Scope::of(value, &credential.placeholder).map(Place::Aws),
        _ => None,
    })
}

fn in_url(credential: &Credential, resource: &str) -> Option<Place> {
    let span = credential.find_placeholder(resource.as_bytes())?;
    let (before, after) = (&resource[..span.start], &resource[span.end..]);
    let query = before.split_once('?').map(|(_, query)| query);
    let is_declared = |inject: &Inject| match (inject, query) {
        // An escape just before it would swallow its first digits, and the rest would come back unmasked.
        (Inject::Path, None) => !before.bytes().rev().take(2).any(|byte| byte == b'%'),
        (Inject::Query(name), Some(query)) => {
            query.rsplit('&').next().and_then(|pair| pair.strip_suffix('=')) == Some(name)
                && (after.is_empty() || after.starts_with('&'))
        }
        _ => false,
    };
    credential.inject.iter().any(is_declared).then_some(Place::Url(span))
}
