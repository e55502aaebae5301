//! Finds the placeholder in a request's head, and whether it stands in its credential's declared place.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use garita_policy::{Claim, Code, Credential, Inject, Policy, Refusal, Target};
use http::header::AUTHORIZATION;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue};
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

/// Where some `Authorization` headers hold a placeholder, removes those that do not.
pub(super) fn drop_logins_beside_placeholder(headers: &mut HeaderMap, policy: &Policy) {
    let has_placeholder = |value: &&HeaderValue| {
        let login = decode_basic(value.as_bytes());
        policy.placeholders_in(login.as_deref().unwrap_or(value.as_bytes())).next().is_some()
    };
    let kept: Vec<HeaderValue> = headers.get_all(AUTHORIZATION).iter().filter(has_placeholder).cloned().collect();
    if !kept.is_empty() {
        headers.remove(AUTHORIZATION);
    }
    for value in kept {
        headers.append(AUTHORIZATION, value);
    }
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

pub(super) fn decode_basic(value: &[u8]) -> Option<Vec<u8>> {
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
    let mut span = credential.placeholder.find_in(value)?;
    // A login's placeholder may stand as the signature of a JWT, and the real token replaces all of that.
    if credential.login.is_some() && value.starts_with(b"Bearer ey") && value[..span.start].ends_with(b".") {
        span.start = "Bearer ".len();
    }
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

#[cfg(test)]
mod tests {
    use base64::prelude::BASE64_STANDARD;

    use super::*;

    const POLICY: &str = "credentials:
  bearer: {hosts: a.example}
  robot: {hosts: a.example, inject: 'basic:robot'}
  header: {hosts: a.example, inject: 'header:X-Key'}
  query: {hosts: a.example, inject: 'query:key'}
  path: {hosts: a.example, inject: path}
  aws: {hosts: a.example, inject: aws}
  elsewhere: {hosts: b.example}";

    /// Says in words what is found in a request to a.example, which is given as its URL and its headers, with `|`
    /// between them. `<name>` stands for a placeholder, and what follows `Basic ` gets encoded.
    fn found_in(request: &str) -> String {
        let policy = Policy::parse(POLICY, &[0; 32]).unwrap();
        let mut request = request.to_owned();
        for credential in policy.credentials() {
            request = request.replace(&format!("<{}>", credential.name), credential.placeholder.as_str());
        }
        let mut lines = request.split('|');
        let mut builder = http::Request::get(lines.next().unwrap());
        for line in lines {
            let (name, value) = line.split_once(": ").unwrap();
            builder = match value.strip_prefix("Basic ") {
                Some(login) => builder.header(name, format!("Basic {}", BASE64_STANDARD.encode(login))),
                None => builder.header(name, value),
            };
        }
        let (head, ()) = builder.body(()).unwrap().into_parts();
        match find(&head, &policy, &Target::parse("a.example", 443).unwrap()) {
            Ok((Claim::None, None)) => "nothing".to_owned(),
            Ok((Claim::Placed(name), Some(place))) => format!("{name} {}", describe(&place)),
            Ok((Claim::Misplaced { name, found_in }, None)) => format!("{name} misplaced in {found_in}"),
            Ok(other) => panic!("the claim and the place disagree: {other:?}"),
            Err(refusal) => format!("refused as {}", refusal.code),
        }
    }

    fn describe(place: &Place) -> String {
        match place {
            Place::Header(name, span) => format!("at byte {} of {name}", span.start),
            Place::Url(span) => format!("at byte {} of the URL", span.start),
            Place::Basic(Login::User(user)) => format!("as the password of '{}'", user.escape_ascii()),
            Place::Basic(Login::Password(password)) => format!("as the user with '{}'", password.escape_ascii()),
            Place::Aws(scope) => format!("for {} in {}", scope.service, scope.region),
        }
    }

    #[track_caller]
    fn check(cases: &[(&str, &str)]) {
        for (request, expected) in cases {
            assert_eq!(found_in(request), *expected, "{request}");
        }
    }

    #[test]
    fn a_placeholder_in_its_declared_place_is_placed() {
        check(&[
            ("/|Authorization: Bearer own-token", "nothing"),
            ("/|Authorization: Bearer <bearer>", "bearer at byte 7 of authorization"),
            ("/|Authorization: token <bearer>", "bearer at byte 6 of authorization"),
            ("/|Authorization: <bearer>", "bearer at byte 0 of authorization"),
            ("/|Authorization: Bearer <bearer>|Authorization: Bearer <bearer>", "bearer at byte 7 of authorization"),
            ("/|Authorization: Basic me:<bearer>", "bearer as the password of 'me'"),
            ("/|Authorization: Basic <bearer>:x", "bearer as the user with 'x'"),
            ("/|Authorization: Basic <bearer>", "bearer as the user with ''"),
            ("/|Authorization: Basic me:<robot>", "robot as the password of 'robot'"),
            ("/|Authorization: Bearer <robot>", "robot as the password of 'robot'"),
            ("/|X-KEY: Key <header>", "header at byte 4 of x-key"),
            ("/?a=b&key=<query>&c", "query at byte 10 of the URL"),
            ("/bot<path>/send", "path at byte 4 of the URL"),
            (
                "/|Authorization: AWS4-HMAC-SHA256 Credential=<aws>/20260101/eu-west-1/sts/aws4_request, SignedHeaders=host",
                "aws for sts in eu-west-1",
            ),
        ]);
    }

    #[test]
    fn a_placeholder_anywhere_else_is_misplaced() {
        check(&[
            ("/|X-Debug: <bearer>", "bearer misplaced in the header x-debug"),
            ("/|Authorization: Bearer <bearer>,x", "bearer misplaced in the header authorization"),
            ("/|Authorization: Bearer x<bearer>", "bearer misplaced in the header authorization"),
            ("/|Authorization: Bearer a <bearer>", "bearer misplaced in the header authorization"),
            ("/|Authorization: Basic me:<bearer>x", "bearer misplaced in the header authorization"),
            ("/|X-Authorization: Basic me:<bearer>", "bearer misplaced in the header x-authorization"),
            ("/|Authorization: Bearer <header>", "header misplaced in the header authorization"),
            ("/|Authorization: Bearer <aws>", "aws misplaced in the header authorization"),
            ("/?key=<bearer>", "bearer misplaced in the URL"),
            ("/?monkey=<query>", "query misplaced in the URL"),
            ("/?key=<query>x", "query misplaced in the URL"),
            ("/<query>", "query misplaced in the URL"),
            ("/?a=<path>", "path misplaced in the URL"),
            ("/%4<path>", "path misplaced in the URL"),
        ]);
    }

    #[test]
    fn of_several_placeholders_the_most_wrong_is_reported() {
        check(&[
            ("/?q=<bearer>|Authorization: Bearer <bearer>", "bearer misplaced in the URL, and not alone"),
            ("/|X-Key: <header>|X-Key: other", "header misplaced in the header x-key, and not alone"),
            ("/|Authorization: Bearer <bearer>|X-Key: <header>", "refused as misplaced"),
            (
                "/|Authorization: Bearer <elsewhere>|X-Key: <header>",
                "elsewhere misplaced in the header authorization, and not alone",
            ),
        ]);
    }
}
