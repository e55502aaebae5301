//! Says what a body does, by its kind. A part is left out only where a line says so.

use garita_policy::{Refusal, text};
use http::header::CONTENT_ENCODING;
use http::request::Parts;

use super::summary::{MAX_SHOWN_BYTES, Summary, not_shown};
use super::{json, multipart};
use crate::body::HeldBody;
use crate::classify::graphql::Batch;
use crate::classify::{ParsedBody, Place, RequestInfo};
use crate::message::headers::media_type;

const MAX_SHOWN_LINES: usize = 50_000;
const FORM: &str = "application/x-www-form-urlencoded";

pub(crate) async fn summarise(
    head: &Parts,
    info: &RequestInfo,
    held: &HeldBody,
    parsed: ParsedBody,
) -> Result<Summary, Refusal> {
    match (parsed, &info.place) {
        (ParsedBody::AwsCalls(calls), Some(Place::Aws(scope))) => {
            let call = if calls.is_empty() { format!("{} {}", scope.service, head.method) } else { calls.join(", ") };
            let Summary { lines, shows_content_type, .. } = of_body(head, held, None).await?;
            Ok(Summary { shows_content_type, ..Summary::titled(format!("AWS {call} in {}", scope.region), lines) })
        }
        (ParsedBody::GitPush { lines, summary }, _) => {
            Ok(Summary { lines, headline: Some(summary), publish: None, shows_content_type: true })
        }
        (ParsedBody::GraphQl(batch), _) => of_body(head, held, Some(batch)).await,
        _ => of_body(head, held, None).await,
    }
}

async fn of_body(head: &Parts, held: &HeldBody, graphql: Option<Box<Batch>>) -> Result<Summary, Refusal> {
    if held.length == 0 {
        return Ok(Summary::default());
    }
    if let Some(summary) = of_upload(head, held).await? {
        return Ok(summary);
    }
    let media_type = media_type(&head.headers);
    let path = head.uri.path().to_owned();
    let summary = held.inspect(&head.headers, move |body| of_whole_text(&media_type, &path, body, graphql)).await?;
    Ok(summary.flatten().unwrap_or_else(|| {
        let headline = not_shown("Body", held.length, &held.sha256);
        Summary { shows_content_type: false, ..Summary::titled(headline, Vec::new()) }
    }))
}

/// The kinds of body that can be of any size, and are read without loading all of them.
async fn of_upload(head: &Parts, held: &HeldBody) -> Result<Option<Summary>, Refusal> {
    if head.headers.contains_key(CONTENT_ENCODING) {
        return Ok(None);
    }
    let path = head.uri.path();
    Ok(match media_type(&head.headers).as_str() {
        "multipart/form-data" => multipart::summary(head, held).await,
        _ if path.ends_with("/api/v1/crates/new") => of_crate_upload(&held.first_block().await?, held.length),
        _ => None,
    })
}

fn of_whole_text(media_type: &str, path: &str, body: &[u8], graphql: Option<Box<Batch>>) -> Option<Summary> {
    let text = str::from_utf8(body).ok()?;
    let structured = match media_type {
        FORM => of_form(text),
        _ if media_type.contains("json") => {
            let batch = match graphql {
                Some(batch) => Some(*batch),
                None if path.to_ascii_lowercase().contains("graphql") => Batch::parse(body, &[]),
                None => None,
            };
            batch.as_ref().and_then(of_graphql).or_else(|| json::summary(text))
        }
        _ => None,
    };
    let fits = |summary: &Summary| summary.lines.iter().map(String::len).sum::<usize>() <= 2 * MAX_SHOWN_BYTES;
    structured.filter(fits).or_else(|| of_plain_text(media_type, text))
}

fn of_form(text: &str) -> Option<Summary> {
    // curl labels anything as a form, and servers go by the text when it is JSON.
    let is_mislabelled = !text.contains('=') || text.trim_start().starts_with(['{', '[', '<']);
    if is_mislabelled || text.matches('&').count() >= MAX_SHOWN_LINES {
        return None;
    }
    let fields = form_urlencoded::parse(text.as_bytes()).map(|(name, value)| format!("{name}: {value}"));
    Some(Summary::of_kind("Form", text.len() as u64, fields.collect()))
}

fn of_plain_text(media_type: &str, text: &str) -> Option<Summary> {
    if text.len() > MAX_SHOWN_BYTES || text.lines().count() > MAX_SHOWN_LINES {
        return None;
    }
    let lines = garita_policy::text::quoted_lines(text).collect();
    let shows_content_type = matches!(media_type, "text/plain" | FORM);
    Some(Summary { shows_content_type, ..Summary::of_kind("Text", text.len() as u64, lines) })
}

fn of_graphql(batch: &Batch) -> Option<Summary> {
    let mut lines = Vec::new();
    for request in &batch.requests {
        if let Some(variables) = &request.variables {
            lines.extend(json::fields("", variables)?);
        }
        if let Some(extensions) = &request.extensions {
            lines.extend(json::fields("extensions", extensions)?);
        }
        if let Some(name) = &request.operation_name {
            lines.push(format!("operation: {name}"));
        }
        let document = request.query.lines().map(str::trim).filter(|line| !line.is_empty());
        lines.extend(document.map(|line| format!("│ {line}")));
    }
    let headline = if batch.calls.has_write {
        format!("GraphQL mutation {}", batch.calls.mutations.join(", "))
    } else {
        "GraphQL query".to_owned()
    };
    Some(Summary::titled(headline, lines))
}

/// cargo sends the length of its JSON, the JSON, the length of the archive, and the archive.
fn of_crate_upload(start: &[u8], length: u64) -> Option<Summary> {
    let (json_length, rest) = start.split_first_chunk()?;
    let metadata = rest.get(..u32::from_le_bytes(*json_length) as usize)?;
    let about: serde_json::Value = serde_json::from_slice(metadata).ok()?;
    let name = about["name"].as_str()?;
    let version = about["vers"].as_str()?;
    let lines = json::fields("", serde_json::from_slice(metadata).ok()?)?;
    Some(Summary::of_publish(format!("Publish the crate {name} {version} ({})", text::size(length)), lines))
}
