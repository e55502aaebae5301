//! Refuses the ways of making a server act on another request than the one judged.

use garita_policy::Refusal;
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use http::request::Parts;

use crate::body::IncomingBody;
use crate::context::ClientConnection;
use crate::error::bad_request;
use crate::message::Coding;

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
    for (name, _value) in form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()) {
        if name == METHOD_FIELD || name == "$httpMethod" {
            return Err(refusal(&name));
        }
    }
    Ok(())
}

/// Rack and Laravel take the method from a form's `_method` field, and Rack takes a body with no type for a form.
pub(super) async fn check_body(
    connection: &ClientConnection,
    head: &Parts,
    body: &mut IncomingBody,
) -> Result<(), Refusal> {
    let Some(count) = counter_for(&head.headers) else { return Ok(()) };
    let held = connection.hold(body).await?;
    // A server may ignore the body's coding, or undo it.
    let mut found = 0;
    if Coding::of(&head.headers) != Ok(None) {
        let decoded = held.inspect(&head.headers, count).await?;
        found +=
            decoded.ok_or_else(|| bad_request("This form is refused, since it does not decode to 32 MiB or less."))?;
    }
    // A block can begin inside a name such as `payment_method`, so blocks serve only where the whole is too large.
    found += match held.inspect(&HeaderMap::new(), count).await? {
        Some(found) => found,
        None => held.count_in_blocks(MAX_FIELD_BYTES, count).await?,
    };
    if found > 0 { Err(refusal(METHOD_FIELD)) } else { Ok(()) }
}

/// The function that counts the `_method` fields in a body of this type, if a server could find one there.
fn counter_for(headers: &HeaderMap) -> Option<fn(&[u8]) -> usize> {
    let types = headers.get_all(CONTENT_TYPE).into_iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
    let types = types.collect::<String>().to_ascii_lowercase();
    let has_no_type = types.trim_start().split(';').next() == Some("");
    if types.contains("multipart/") {
        Some(count_in_multipart)
    } else if types.contains("form-urlencoded") || has_no_type {
        Some(count_in_form)
    } else {
        None
    }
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
