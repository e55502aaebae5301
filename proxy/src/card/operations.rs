//! Finds the operations that a request names, for the APIs that serve many of them at one path.
//!
//! Finding too many costs only a card. But a hidden one could be a deletion, so what could hide one has no kind.

use garita_policy::{Effect, Refusal, text};
use http::Method;
use http::header::CONTENT_ENCODING;
use http::request::Parts;
use serde_json::value::RawValue;

use super::json::Members;
use crate::body::HeldBody;
use crate::classify::aws::actions_in_form;
use crate::classify::graphql::Batch;
use crate::message::headers::media_type;

const BOM: &[u8] = text::BOM.as_bytes();

/// How a server could read a body, by its type and its request's method.
#[derive(Clone, Copy)]
struct BodyType {
    may_be_form: bool,
    is_labelled_json: bool,
    /// A PUT that is not labelled JSON stores a file, which may hold anything.
    is_upload: bool,
}

/// `None` where there could be an operation whose name cannot be read.
pub(super) async fn find(head: &Parts, held: &HeldBody) -> Result<Option<Vec<String>>, Refusal> {
    let query = head.uri.query().unwrap_or_default().as_bytes();
    let media_type = media_type(&head.headers);
    if media_type == "application/graphql" || has_mutation_in_form(query) {
        return Ok(None);
    }
    let mut names = actions_in_form(query);
    for target in head.headers.get_all("x-amz-target") {
        names.push(String::from_utf8_lossy(target.as_bytes()).into());
    }
    let is_labelled_json = media_type.contains("json");
    let body_type = BodyType {
        may_be_form: matches!(media_type.as_str(), "" | "application/x-www-form-urlencoded"),
        is_labelled_json,
        is_upload: head.method == Method::PUT && !is_labelled_json,
    };
    let in_body = match held.inspect(&head.headers, move |body| in_body(body, body_type)).await? {
        Some(in_body) => in_body,
        None => is_plainly_a_file(head, held, body_type).await?.then(Vec::new),
    };
    Ok(in_body.map(|in_body| [names, in_body].concat()))
}

/// For a body that is too large to be read, or does not decode.
async fn is_plainly_a_file(head: &Parts, held: &HeldBody, body_type: BodyType) -> Result<bool, Refusal> {
    if body_type.is_upload {
        return Ok(true);
    }
    if body_type.may_be_form || body_type.is_labelled_json || head.headers.contains_key(CONTENT_ENCODING) {
        return Ok(false);
    }
    Ok(matches!(first_byte(&held.first_block().await?), Some(byte) if !b"{[".contains(&byte)))
}

fn in_body(body: &[u8], body_type: BodyType) -> Option<Vec<String>> {
    if body_type.may_be_form && has_mutation_in_form(body) {
        return None;
    }
    let mut names = if body_type.may_be_form { actions_in_form(body) } else { Vec::new() };
    // curl labels JSON as a form, and many servers take it all the same.
    let Ok(json) = serde_json::from_slice::<&RawValue>(body) else {
        // Some parsers pass over a byte order mark or whatever follows the value, and some take UTF-16.
        let could_be_json = first_byte(body).is_some_and(|byte| body_type.is_labelled_json || b"{[".contains(&byte));
        return (body_type.is_upload || !could_be_json).then_some(names);
    };
    let messages: Vec<&RawValue> = serde_json::from_str(json.get()).unwrap_or_else(|_| vec![json]);
    let messages: Vec<Members> = messages.into_iter().map(members_of).collect::<Option<_>>()?;
    names.extend(graphql_operations(body, &messages)?);
    names.extend(json_rpc_methods(&messages)?);
    Some(names)
}

/// The first that is no white space and no part of a byte order mark.
fn first_byte(body: &[u8]) -> Option<u8> {
    body.strip_prefix(BOM).unwrap_or(body).trim_ascii_start().first().copied()
}

fn has_mutation_in_form(form: &[u8]) -> bool {
    form_urlencoded::parse(form).any(|(name, value)| name.eq_ignore_ascii_case("query") && value.contains("mutation"))
}

/// A GraphQL endpoint can have any path.
fn graphql_operations(body: &[u8], messages: &[Members]) -> Option<Vec<String>> {
    match Batch::parse(body, &[]).filter(|batch| !batch.requests.is_empty()).map(|batch| batch.effect()) {
        Some(Effect::Calls(mutations)) => Some(mutations),
        Some(Effect::Read) => Some(vec!["query".into()]),
        Some(_) => None,
        None => (!messages.iter().any(could_be_mutation)).then(Vec::new),
    }
}

fn could_be_mutation(message: &Members) -> bool {
    let is_mutation =
        |query: &RawValue| serde_json::from_str::<String>(query.get()).is_ok_and(|text| text.contains("mutation"));
    let names_stored_document = |extensions: &RawValue| extensions.get().contains("persisted");
    values_of(message, "query").any(is_mutation) || values_of(message, "extensions").any(names_stored_document)
}

fn json_rpc_methods(messages: &[Members]) -> Option<Vec<String>> {
    if !messages.iter().any(is_json_rpc) {
        return Some(Vec::new());
    }
    let mut names = Vec::new();
    for message in messages {
        for method in values_of(message, "method") {
            let method: String = serde_json::from_str(method.get()).ok()?;
            // MCP calls every tool by this one method.
            if method == "tools/call" {
                names.extend(tool_names(message)?);
            }
            names.push(method);
        }
    }
    Some(names)
}

/// Version 1 of JSON-RPC has no `jsonrpc`.
fn is_json_rpc(message: &Members) -> bool {
    let has = |key| values_of(message, key).next().is_some();
    has("jsonrpc") || (has("method") && has("params"))
}

fn tool_names(message: &Members) -> Option<Vec<String>> {
    let mut names = Vec::new();
    for parameters in values_of(message, "params") {
        for name in values_of(&members_of(parameters)?, "name") {
            names.push(serde_json::from_str(name.get()).ok()?);
        }
    }
    Some(names)
}

/// A value that is no object has no members. `None` is an object that cannot be read.
fn members_of(value: &RawValue) -> Option<Members<'_>> {
    if value.get().starts_with('{') { serde_json::from_str(value.get()).ok() } else { Some(Members(Vec::new())) }
}

/// Servers differ on which of a repeated key counts. Go's ignore its letter case, and even take `ſ` for `s`.
fn values_of<'a>(members: &Members<'a>, key: &'static str) -> impl Iterator<Item = &'a RawValue> {
    let matching = members.0.iter().filter(move |(name, _)| name.to_uppercase().eq_ignore_ascii_case(key));
    matching.map(|(_, value)| *value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_that_a_server_could_act_on_is_found() {
        let body_type = BodyType { may_be_form: true, is_labelled_json: false, is_upload: false };
        for (body, expected) in [
            (r#"{"jsonrpc": "2.0", "method": "a"}"#, Some("a")),
            (r#"{"method": "a", "params": [], "METHOD": "b", "m\u0065thod": "c"}"#, Some("a b c")),
            (r#"[{"jsonrpc": "2.0", "method": "a"}, 1, {"method": "b"}]"#, Some("a b")),
            (r#"{"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "a"}}"#, Some("a tools/call")),
            (r#"{"method": "tools/call", "params": {"name": "a"}, "paramſ": {"name": "b"}}"#, Some("a b tools/call")),
            (r#"{"jsonrpc": "2.0", "method": ["a"]}"#, None),
            (r#"{"query": "mutation { a b }"}"#, Some("a b")),
            (r#"{"query": "mutation { a }", "extensions": {"persistedQuery": {}}}"#, None),
            ("Action=a&x=1&action=b", Some("a b")),
            (r#"{"method": "card", "amount": 5}"#, Some("")),
            ("[]", Some("")),
            ("", Some("")),
            (r#"{"query": "red shoes", "page": 2}"#, Some("")),
            (r#"{"query": "mutation { a }", "x": 1}"#, None),
            ("query=mutation%7Ba%7D", None),
            (r#"{"jsonrpc": "2.0", "method": "a"} x"#, None),
            ("\u{feff} {}", None),
        ] {
            assert_eq!(in_body(body.as_bytes(), body_type).map(|names| names.join(" ")).as_deref(), expected, "{body}");
        }
    }
}
