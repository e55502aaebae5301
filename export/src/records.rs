//! Turns the log's events into OTLP log records, under the names of OpenTelemetry's semantic conventions where it has
//! one. Each field is named here, so what the log keeps of a body, its summary and its hash, never goes.

use std::time::SystemTime;

use garita_audit::{BacklogEntry, Event, Happening, Note, Outcome, Request, Response, SignedHead};
use garita_policy::{ActionKind, ActionParts};

use crate::otlp::{Attributes, LogRecord, Severity};

pub(crate) fn of_entry(logged: &BacklogEntry) -> LogRecord {
    let entry = &logged.entry;
    let mut record = LogRecord {
        time: entry.time,
        severity: Severity::Info,
        event_name: String::new(),
        body: String::new(),
        attributes: Attributes::default(),
    };
    if let Some(head) = entry.chain_head() {
        record.attributes.text("log.record.uid", hex::encode(head.link));
    }
    record.attributes.number("garita.record", entry.head.count);
    record.attributes.flag("garita.could_be_forged", entry.could_be_forged);
    match &entry.event {
        Event::Request(request) => add_request(&mut record, request),
        Event::Response(response) => add_response(&mut record, response, logged.request.as_ref()),
        Event::Note(note) => add_note(&mut record, note),
    }
    with_name_as_attribute(record)
}

pub(crate) fn of_head(signed: &SignedHead) -> LogRecord {
    let mut attributes = Attributes::default();
    attributes.text("garita.head", signed.head.to_string());
    attributes.text("garita.head.signature", hex::encode(&signed.signature));
    attributes.text("garita.head.public_key", hex::encode(signed.public_key));
    with_name_as_attribute(LogRecord {
        time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
        severity: Severity::Info,
        event_name: "garita.head".into(),
        body: format!("the log's head is {}", signed.head),
        attributes,
    })
}

/// OTLP's field for an event's name is newer than many collectors, which look for this attribute.
fn with_name_as_attribute(mut record: LogRecord) -> LogRecord {
    record.attributes.text("event.name", &record.event_name);
    record
}

fn add_request(record: &mut LogRecord, request: &Request) {
    record.event_name = "garita.request".into();
    record.body = sentence(request);
    describe(&mut record.attributes, request);
    if let Some(result) = &request.result {
        record.event_name = "garita.refusal".into();
        record.severity = Severity::Warn;
        record.attributes.text("garita.result", result.to_string());
        record.attributes.text("error.type", result.to_string());
        record.attributes.flag("garita.sent", false);
        record.attributes.optional_text("garita.message", request.message.as_deref());
    }
}

/// It repeats its request's attributes, so that it can be searched by itself.
fn add_response(record: &mut LogRecord, response: &Response, request: Option<&Request>) {
    let result = &response.result;
    record.event_name = "garita.response".into();
    record.body = request.map_or(result.to_string(), |request| format!("{result} for {}", sentence(request)));
    if response.unsent {
        record.severity = Severity::Warn;
    }
    let attributes = &mut record.attributes;
    attributes.number("garita.request_record", response.request);
    attributes.text("garita.result", result.to_string());
    attributes.flag("garita.sent", !response.unsent);
    attributes.optional_text("garita.message", response.message.as_deref());
    let Some(request) = request else { return };
    describe(attributes, request);
    if let Outcome::Number(number) = result {
        let key = if request.has_exit_code() { "process.exit.code" } else { "http.response.status_code" };
        attributes.number(key, *number);
    }
    if !result.is_success(request.has_exit_code()) {
        attributes.text("error.type", result.to_string());
    }
}

fn add_note(record: &mut LogRecord, note: &Note) {
    record.event_name = format!("garita.{}", note.event);
    record.body = if note.detail.is_empty() || note.quotes_sql {
        note.event.to_string()
    } else {
        format!("{}: {}", note.event, note.detail)
    };
    record.severity = match note.event {
        Happening::LogAltered => Severity::Error,
        Happening::Denied | Happening::Revoked | Happening::WrongPassphrase | Happening::RefusalsCounted => {
            Severity::Warn
        }
        _ => Severity::Info,
    };
    let attributes = &mut record.attributes;
    attributes.optional_text("session.id", note.session.as_deref());
    attributes.optional_text("server.address", note.host.as_deref());
    attributes.optional_text("process.working_directory", note.project.as_deref());
    attributes.optional_text("garita.session.name", note.name.as_deref());
    attributes.optional_text("garita.caller", note.caller.as_deref());
    attributes.optional_text("garita.credential", note.credential.as_deref());
    attributes.optional_text("garita.card", note.card.as_deref());
    attributes.optional_text("garita.grant", note.grant.as_deref());
}

/// A statement's text can hold a table's data, so it counts as a body.
fn sentence(request: &Request) -> String {
    if request.quotes_sql() {
        return request.deed().unwrap_or("an SQL statement".into()).into();
    }
    request.action.to_string()
}

fn describe(attributes: &mut Attributes, request: &Request) {
    attributes.optional_text("session.id", request.session.as_deref());
    attributes.optional_text("server.address", request.host());
    if let Some(port) = request.port() {
        attributes.number("server.port", port);
    }
    if let Some(parts) = &request.parts {
        describe_parts(attributes, parts, &request.action);
    }
    if request.quotes_sql() && !request.calls.is_empty() {
        attributes.text("db.query.summary", request.calls.join(" "));
    }
    attributes.text("garita.operation", &*request.operation);
    attributes.text("garita.caller", &*request.caller);
    attributes.text("garita.access", request.access().to_string());
    attributes.optional_text("garita.deed", request.deed());
    attributes.optional_text("garita.credential", request.credential.as_deref());
    attributes.optional_text("garita.card", request.approval.as_deref());
    attributes.optional_text("garita.policy", request.policy.as_deref());
    attributes.flag("garita.session.approved", request.session_approved);
    attributes.texts("garita.foreign_keys", request.foreign_keys.clone());
}

fn describe_parts(attributes: &mut Attributes, parts: &ActionParts, sentence: &str) {
    match parts.kind {
        ActionKind::Http | ActionKind::Https | ActionKind::Link => {
            // Only the sentence has the query, in which tokens are masked. It is one word and then the URL.
            let url = sentence.split_once(' ').map(|(_, url)| url);
            attributes.optional_text("http.request.method", parts.method.as_deref());
            attributes.optional_text("url.full", url);
            attributes.optional_text("url.scheme", url.and_then(|url| Some(url.split_once(':')?.0)));
            attributes.optional_text("url.path", parts.path.as_deref());
        }
        ActionKind::Ssh => {
            attributes.text("network.protocol.name", "ssh");
            attributes.optional_text("user.name", parts.account.as_deref());
            attributes.optional_text("process.command_line", parts.command.as_deref());
        }
        ActionKind::DatabaseLogin | ActionKind::Sql => {
            attributes.text("db.system.name", "postgresql");
            attributes.optional_text("db.namespace", parts.database.as_deref());
            attributes.optional_text("user.name", parts.account.as_deref());
        }
        ActionKind::Tunnel | ActionKind::HostKey | ActionKind::Sign | ActionKind::Clipboard => {}
    }
    if let Some(push) = &parts.push {
        attributes.text("vcs.repository.name", &push.repository);
        attributes.texts("garita.push.refs", push.updates.iter().map(|update| update.name.clone()).collect());
    }
}
