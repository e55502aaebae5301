//! Refuses the ways of making a server act on another request than the one judged.

use garita_policy::presets::AGENTS;
use garita_policy::{Credential, Policy, Refusal, Target};
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use http::request::Parts;

use crate::body::{HeldBody, IncomingBody};
use crate::context::ClientConnection;
use crate::error::bad_request;
use crate::message::Coding;
use crate::message::json::{JsonScanner, Token};

/// Headers by which servers replace a request's method, path or host.
const OVERRIDE_HEADERS: [&str; 6] = [
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
    "x-forwarded-host",
];
const METHOD_FIELD: &str = "_method";
/// Google's APIs take a request's method, and its headers, from these.
const GOOGLE_PARAMETERS: [&str; 2] = ["$httpMethod", "$httpHeaders"];
/// Longer than any way of spelling the field's name.
const MAX_FIELD_BYTES: usize = 256;

pub(super) fn check_head(head: &Parts) -> Result<(), Refusal> {
    for name in head.headers.keys() {
        let name = name.as_str();
        // CGI servers read `_` in a header's name as `-`.
        if name.starts_with('x') && OVERRIDE_HEADERS.contains(&name.replace('_', "-").as_str()) {
            return Err(refusal(name));
        }
    }
    let Some(query) = head.uri.query() else { return Ok(()) };
    if count_in_form(query.as_bytes()) > 0 {
        return Err(refusal(METHOD_FIELD));
    }
    for (name, _value) in form_urlencoded::parse(query.as_bytes()) {
        if GOOGLE_PARAMETERS.contains(&&*name) {
            return Err(refusal(&name));
        }
    }
    Ok(())
}

/// Rack and Laravel take a POST's method from a form's `_method` field. Laravel also takes it from a JSON object.
pub(super) async fn check_body(
    connection: &ClientConnection,
    policy: &Policy,
    target: &Target,
    head: &Parts,
    body: &mut IncomingBody,
) -> Result<(), Refusal> {
    let mut readings = Readings::of(&head.headers);
    if policy.http_credentials_of(&target.host).all(|credential| is_for_model_api(credential)) {
        readings.json = false;
    }
    if !readings.is_any() {
        return Ok(());
    }
    check_held(connection.hold(body).await?, &head.headers, readings).await
}

/// The same check, for a request that no rule limits and a lasting grant could cover.
pub(crate) async fn check_held_body(held: &HeldBody, headers: &HeaderMap) -> Result<(), Refusal> {
    let readings = Readings::of(headers);
    if readings.is_any() { check_held(held, headers, readings).await } else { Ok(()) }
}

/// The agents' own APIs take no method from JSON, and their calls are too large and frequent to hold for nothing.
fn is_for_model_api(credential: &Credential) -> bool {
    let service = credential.http().and_then(|http| http.service.as_ref());
    let mut model_services = AGENTS.iter().filter_map(|agent| agent.login.as_ref()?.key_service.as_ref());
    service.is_some_and(|service| model_services.any(|known| known.as_str() == service.as_str()))
}

/// The ways in which some server could read a body.
#[derive(Clone, Copy)]
struct Readings {
    form: bool,
    multipart: bool,
    json: bool,
}

impl Readings {
    fn of(headers: &HeaderMap) -> Self {
        let types = headers.get_all(CONTENT_TYPE).into_iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        let types = types.collect::<String>().to_ascii_lowercase();
        // Rack takes a body with no type for a form.
        let has_no_type = types.trim_start().split(';').next() == Some("");
        Self {
            form: has_no_type || types.contains("form-urlencoded"),
            multipart: types.contains("multipart/"),
            json: types.contains("json"),
        }
    }

    fn is_any(self) -> bool {
        self.form || self.multipart || self.json
    }

    fn finds_field(self, body: &[u8]) -> bool {
        (self.form && count_in_form(body) > 0)
            || (self.multipart && count_in_multipart(body) > 0)
            || (self.json && is_in_json(&mut JsonScanner::default(), body))
    }
}

async fn check_held(held: &HeldBody, headers: &HeaderMap, readings: Readings) -> Result<(), Refusal> {
    let search = move |body: &[u8]| readings.finds_field(body);
    // A server may ignore the body's coding, or undo it.
    let mut is_found = match held.inspect(&HeaderMap::new(), search).await? {
        Some(is_found) => is_found,
        None => is_in_blocks(held, readings).await?,
    };
    if Coding::of(headers) != Ok(None) {
        let decoded = held.inspect(headers, search).await?;
        is_found |=
            decoded.ok_or_else(|| bad_request("This body is refused, since it does not decode to 32 MiB or less."))?;
    }
    if is_found { Err(refusal(METHOD_FIELD)) } else { Ok(()) }
}

/// A block can begin inside a name such as `payment_method`, so this serves only where the whole is too large.
async fn is_in_blocks(held: &HeldBody, readings: Readings) -> Result<bool, Refusal> {
    if readings.form && held.count_in_blocks(MAX_FIELD_BYTES, count_in_form).await? > 0 {
        return Ok(true);
    }
    if readings.multipart && held.count_in_blocks(MAX_FIELD_BYTES, count_in_multipart).await? > 0 {
        return Ok(true);
    }
    let mut scanner = JsonScanner::default();
    Ok(readings.json && held.count_in_blocks(0, |block| is_in_json(&mut scanner, block).into()).await? > 0)
}

/// Looks among the keys of the outermost object. No server reads JSON that is too deep for the scanner.
pub(crate) fn is_in_json(scanner: &mut JsonScanner, mut piece: &[u8]) -> bool {
    while !piece.is_empty()
        && let Ok((token, length)) = scanner.next(piece)
    {
        if token == Token::KeyEnd && scanner.depth() == 1 && scanner.key_is_in(&[METHOD_FIELD]) {
            return true;
        }
        piece = &piece[length..];
    }
    false
}

pub(crate) fn count_in_form(body: &[u8]) -> usize {
    let fields = body.split(|byte| *byte == b';').flat_map(form_urlencoded::parse);
    // PHP reads a dot or a bracket in a name as an underscore.
    fields.filter(|(name, _value)| matches!(name.trim(), METHOD_FIELD | ".method" | "[method")).count()
}

pub(crate) fn count_in_multipart(body: &[u8]) -> usize {
    let follows_name_parameter = |start: &usize| {
        let before = body[..*start].iter().rev().take(MAX_FIELD_BYTES / 2);
        let mut before = before.filter(|byte| !b"\"'\\ \t".contains(byte));
        b"name=".iter().rev().all(|letter| before.next().is_some_and(|byte| byte.eq_ignore_ascii_case(letter)))
    };
    let is_whole_name = |start: &usize| {
        body.get(start + METHOD_FIELD.len()).is_some_and(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')
    };
    memchr::memmem::find_iter(body, METHOD_FIELD).filter(is_whole_name).filter(follows_name_parameter).count()
}

fn refusal(name: &str) -> Refusal {
    bad_request(format!("`{name}` is refused, since it makes a server act on another request than the one judged."))
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use http::Request;

    use super::*;

    #[test]
    fn a_head_is_refused_only_where_it_overrides_the_request() {
        let cases = [
            ("/", "x-http-method-override", true),
            ("/", "X_HTTP_Method_Override", true),
            ("/", "x-original-url", true),
            ("/", "x-forwarded-host", true),
            ("/?a=b&_method=DELETE", "accept", true),
            ("/?%5Fmethod=DELETE", "accept", true),
            ("/?.method=DELETE", "accept", true),
            ("/?a=b;_method=DELETE", "accept", true),
            ("/?$httpMethod=DELETE", "accept", true),
            ("/?%24httpHeaders=x-goog-api-key:other", "accept", true),
            ("/", "x-forwarded-for", false),
            ("/_method?payment_method=card&a=_method", "accept", false),
        ];
        for (url, header, is_refused) in cases {
            let (head, ()) = Request::post(url).header(header, "DELETE").body(()).unwrap().into_parts();
            assert_eq!(check_head(&head).is_err(), is_refused, "{url} with {header}");
        }
    }

    #[test]
    fn a_body_is_refused_only_where_a_server_could_find_the_field() {
        const FORM: &str = "application/x-www-form-urlencoded";
        const MULTIPART: &str = "multipart/form-data; boundary=b";
        const JSON: &str = "application/json";
        let cases = [
            (FORM, "a=b&_method=DELETE", true),
            (FORM, "a=b;%5fmethod=DELETE", true),
            (FORM, "+.method=DELETE", true),
            (FORM, "payment_method=card&a=_method", false),
            ("", "_method=DELETE", true),
            ("text/plain", "_method=DELETE", false),
            (MULTIPART, "form-data; name=\"_method\"\r\n", true),
            (MULTIPART, "form-data; NAME = _method\r\n", true),
            (MULTIPART, "form-data; name=\"_methods\"\r\n\r\n_method ", false),
            (JSON, r#"{"a": [{}], "_method": "DELETE"}"#, true),
            (JSON, r#"{"\u005fmeth\u006Fd": "DELETE"}"#, true),
            ("application/vnd.api+JSON", r#"{"_method": "DELETE"}"#, true),
            ("multipart/form-data; x=/json", r#"{"_method": "DELETE"}"#, true),
            (JSON, r#"{"payment_method": "_method", "a": {"_method": 1}, "b": "\",\"_method\":\""}"#, false),
        ];
        for (content_type, body, is_refused) in cases {
            let headers = HeaderMap::from_iter([(CONTENT_TYPE, content_type.parse().unwrap())]);
            let held = HeldBody::in_memory(body.into());
            let result = check_held(&held, &headers, Readings::of(&headers)).now_or_never().unwrap();
            assert_eq!(result.is_err(), is_refused, "{body} as {content_type}");
        }
    }
}
