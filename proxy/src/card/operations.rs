//! Finds the operations that a request names, for the APIs that serve many of them at one path.
//!
//! A grant covers only requests with the same names. So finding too many costs a card, and hiding one gains nothing.

use garita_policy::{Effect, Refusal};
use http::request::Parts;
use serde_json::value::RawValue;

use super::json::Members;
use crate::body::HeldBody;
use crate::classify::aws::actions_in_form;
use crate::classify::graphql::Batch;
use crate::message::headers::media_type;

/// `None` where there is an operation whose name cannot be read.
pub(super) async fn find(head: &Parts, held: &HeldBody) -> Result<Option<Vec<String>>, Refusal> {
    let mut names = actions_in_form(head.uri.query().unwrap_or_default().as_bytes());
    for target in head.headers.get_all("x-amz-target") {
        names.push(String::from_utf8_lossy(target.as_bytes()).into());
    }
    let may_be_form = matches!(media_type(&head.headers).as_str(), "" | "application/x-www-form-urlencoded");
    let in_body = match held.inspect(&head.headers, move |body| in_body(body, may_be_form)).await? {
        Some(in_body) => in_body,
        // It is too large to be read, as an upload can be.
        None => Some(Vec::new()),
    };
    Ok(in_body.map(|in_body| [names, in_body].concat()))
}

fn in_body(body: &[u8], may_be_form: bool) -> Option<Vec<String>> {
    let mut names = if may_be_form { actions_in_form(body) } else { Vec::new() };
    // curl labels JSON as a form, and many servers take it all the same.
    if let Some(batch) = Batch::parse(body, &[]).filter(|batch| !batch.requests.is_empty()) {
        match batch.effect() {
            Effect::Calls(mutations) => names.extend(mutations),
            Effect::Read => names.push("query".into()),
            _ => return None,
        }
    }
    names.extend(json_rpc_methods(body)?);
    Some(names)
}

fn json_rpc_methods(body: &[u8]) -> Option<Vec<String>> {
    let messages: Vec<&RawValue> = match serde_json::from_slice(body) {
        Ok(batch) => batch,
        Err(_) => serde_json::from_slice(body).into_iter().collect(),
    };
    let messages: Vec<Members> = messages.iter().map(|raw| members_of(raw)).collect::<Option<_>>()?;
    if !messages.iter().any(is_json_rpc) {
        return Some(Vec::new());
    }
    let mut names = Vec::new();
    for message in &messages {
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
        ] {
            assert_eq!(in_body(body.as_bytes(), true).map(|names| names.join(" ")).as_deref(), expected, "{body}");
        }
    }
}
