//! Searches and exports the log. Rows leave as they are found, and the search ends when its page stops reading.

use std::collections::HashMap;
use std::io;
use std::time::{Duration, Instant};

use bytes::Bytes;
use garita_gate::{ActivityRow, Happening, Reader, SessionRow};
use garita_policy::text;
use http::{Response, StatusCode};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::mpsc::{Sender, channel};

use super::{Body, reply};

const BATCH_TIME: Duration = Duration::from_millis(30);
const BATCH_BYTES: usize = 64 << 10;
/// A credential that was not used within so many requests is shown as not used lately.
const LAST_USE_ROWS: usize = 200_000;
const ACTIVITY_COLUMNS: &str = "time operation session caller action credential summary body_sha256 policy session_approved approval result message could_be_forged";
const SESSION_COLUMNS: &str = "time event session caller card detail could_be_forged";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Query {
    decisions: bool,
    /// These five are matched as parts, in any letter case.
    search: String,
    session: String,
    credential: String,
    host: String,
    /// Also `allowed`, `asked` or `refused`.
    result: String,
    before: Option<u64>,
    limit: Option<usize>,
    format: Format,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Format {
    /// Newest first, and with hidden characters spelled out.
    #[default]
    Page,
    Jsonl,
    Csv,
}

trait Row: Serialize {
    fn record(&self) -> u64;
    fn matches(&self, query: &Query) -> bool;
    /// Whether it was allowed, asked about or refused.
    fn verdict(&self) -> &'static str;
}

pub(super) fn stream(reader: Reader, mut query: Query) -> Response<Body> {
    let (out, mut batches) = channel(4);
    for part in [&mut query.search, &mut query.session, &mut query.credential, &mut query.host, &mut query.result] {
        *part = part.trim().to_lowercase();
    }
    tokio::task::spawn_blocking(move || match (query.decisions, query.format == Format::Page) {
        (false, true) => send(reader.activity_newest_first(), ACTIVITY_COLUMNS, &query, &out),
        (false, false) => send(reader.activity(), ACTIVITY_COLUMNS, &query, &out),
        (true, true) => send(reader.sessions_newest_first(), SESSION_COLUMNS, &query, &out),
        (true, false) => send(reader.sessions(), SESSION_COLUMNS, &query, &out),
    });
    let frames = futures_util::stream::poll_fn(move |context| {
        batches.poll_recv(context).map(|batch| batch.map(|bytes| io::Result::Ok(Frame::data(bytes))))
    });
    reply(StatusCode::OK, "application/x-ndjson", "").map(|_| StreamBody::new(frames).boxed_unsync())
}

/// When each credential last went out.
pub(super) fn last_use(reader: &Reader, credentials: usize) -> HashMap<String, String> {
    let mut times = HashMap::new();
    for row in reader.activity_newest_first().take(LAST_USE_ROWS).filter(|row| row.verdict() != "refused") {
        row.credential.into_iter().for_each(|name| _ = times.entry(name).or_insert(row.time.clone()));
        if times.len() >= credentials {
            break;
        }
    }
    times
}

fn send<R: Row>(rows: impl Iterator<Item = R>, columns: &str, query: &Query, out: &Sender<Bytes>) -> Option<()> {
    // The mark makes spreadsheets read the file as UTF-8.
    let heading = format!("{}{}\r\n", text::BOM, columns.replace(' ', ","));
    let (mut batch, mut sent, mut room) = (
        if query.format == Format::Csv { heading } else { String::new() },
        Instant::now(),
        query.limit.unwrap_or(usize::MAX),
    );
    for row in rows.take_while(|_| !out.is_closed()) {
        if query.before.is_none_or(|before| row.record() < before) && row.matches(query) {
            batch += &line(&row, columns, query.format);
            room = room.saturating_sub(1);
        }
        if room == 0 {
            break;
        }
        if !batch.is_empty() && (batch.len() >= BATCH_BYTES || sent.elapsed() >= BATCH_TIME) {
            out.blocking_send(std::mem::take(&mut batch).into()).ok()?;
            sent = Instant::now();
        }
    }
    out.blocking_send(batch.into()).ok()
}

fn line(row: &impl Row, columns: &str, format: Format) -> String {
    let mut fields = serde_json::to_value(row).unwrap_or_default();
    match format {
        Format::Jsonl => {}
        Format::Csv => {
            return columns.split(' ').map(|name| cell(&fields[name])).collect::<Vec<_>>().join(",") + "\r\n";
        }
        Format::Page => {
            let texts = fields
                .as_object_mut()
                .into_iter()
                .flat_map(|fields| fields.values_mut())
                .filter(|value| value.is_string());
            texts.for_each(|value| *value = text::visible(value.as_str().unwrap_or_default()).into());
            fields["verdict"] = row.verdict().into();
        }
    }
    format!("{fields}\n")
}

/// A spreadsheet runs a cell that begins like a formula, quoted or not.
fn cell(value: &Value) -> String {
    let Some(content) = value.as_str().map(text::visible) else {
        return if value.is_null() { String::new() } else { value.to_string() };
    };
    let guard = if content.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("\"{guard}{}\"", content.replace('"', "\"\""))
}

fn has(field: Option<&str>, part: &str) -> bool {
    part.is_empty() || field.is_some_and(|field| field.to_lowercase().contains(part))
}

impl Row for ActivityRow {
    fn record(&self) -> u64 {
        self.record
    }

    fn matches(&self, query: &Query) -> bool {
        let destination = || self.action.split(' ').nth(1)?.splitn(2, "://").last()?.split('/').next();
        let texts = [
            Some(&self.action),
            Some(&self.caller),
            Some(&self.operation),
            self.credential.as_ref(),
            self.summary.as_ref(),
            self.message.as_ref(),
            self.approval.as_ref(),
        ];
        has(self.session.as_deref(), &query.session)
            && has(self.credential.as_deref(), &query.credential)
            && (query.host.is_empty() || has(destination(), &query.host))
            && (query.result.is_empty() || self.verdict() == query.result || self.result.to_string() == query.result)
            && texts.iter().any(|field| has(field.map(String::as_str), &query.search))
    }

    fn verdict(&self) -> &'static str {
        match (self.sent, &self.approval) {
            (false, _) => "refused",
            (true, Some(_)) => "asked",
            (true, None) => "allowed",
        }
    }
}

impl Row for SessionRow {
    fn record(&self) -> u64 {
        self.record
    }

    fn matches(&self, query: &Query) -> bool {
        let (note, event) = (&self.note, self.note.event.to_string());
        has(note.session.as_deref(), &query.session)
            && has(Some(&note.detail), &query.host)
            && (query.result.is_empty() || self.verdict() == query.result)
            && [Some(&*note.detail), Some(&event), note.caller.as_deref(), note.card.as_deref()]
                .iter()
                .any(|field| has(*field, &query.search))
    }

    fn verdict(&self) -> &'static str {
        match self.note.event {
            Happening::Approved => "allowed",
            Happening::Asked => "asked",
            Happening::Denied | Happening::Revoked | Happening::WrongPassphrase | Happening::LogAltered => "refused",
            _ => "neutral",
        }
    }
}
