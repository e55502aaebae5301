//! Searches, counts, exports and verifies the log. Rows leave as they are found, and a search ends when its page stops
//! reading.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use garita_gate::{Authority, Gate, Reader};
use http::HeaderValue;
use http::header::CONTENT_TYPE;
use serde_json::json;
use tokio::sync::mpsc::{self, Sender};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::log_query::{Format, Query, Row};
use crate::failure::Failure;
use crate::page::error::ApiError;
use crate::page::json::{ApiResult, Json};
use crate::page::state::PageState;

const BATCH_TIME: Duration = Duration::from_millis(30);
const BATCH_BYTES: usize = 64 << 10;
const BATCHES_IN_FLIGHT: usize = 4;
/// A credential that was not used within so many requests is shown as not used lately.
const LAST_USE_ROWS: usize = 200_000;

pub(super) async fn search(
    State(state): State<Arc<PageState>>,
    Extension(authority): Extension<Authority>,
    Json(query): Json<Query>,
) -> Result<Response, ApiError> {
    let (reader, damage) = spawn_blocking({
        let filter = query.filter.clone();
        let is_export = query.format != Format::Page;
        move || -> Result<_, ApiError> {
            let damage = if is_export { verify_chain(&state.gate, &authority)?.err() } else { None };
            Ok((state.gate.secrets.read_log(&authority)?.with_filter(filter), damage))
        }
    })
    .await??;

    let (sender, mut batches) = mpsc::channel(BATCHES_IN_FLIGHT);
    let body = Body::from_stream(futures_util::stream::poll_fn(move |context| batches.poll_recv(context)));
    let mut response = ([(CONTENT_TYPE, "application/x-ndjson")], body).into_response();
    if damage.is_some() {
        response.headers_mut().insert("garita-log-damaged", HeaderValue::from_static("true"));
    }
    spawn_blocking(move || match (query.decisions, query.format) {
        (false, Format::Page) => send_rows(reader.activity_newest_first(), &query, damage, &sender),
        (false, _) => send_rows(reader.activity(), &query, damage, &sender),
        (true, Format::Page) => send_rows(reader.sessions_newest_first(), &query, damage, &sender),
        (true, _) => send_rows(reader.sessions(), &query, damage, &sender),
    });
    Ok(response)
}

fn send_rows<R: Row>(
    rows: impl Iterator<Item = R>,
    query: &Query,
    damage: Option<String>,
    sender: &Sender<Result<String, Infallible>>,
) {
    let mut batch = query.format.heading::<R>();
    let mut last_sent = Instant::now();
    let mut remaining = query.limit.unwrap_or(usize::MAX);
    for row in rows.take_while(|row| row.record() > query.after) {
        if query.finds(&row) {
            batch += &query.format.line(&row);
            remaining = remaining.saturating_sub(1);
        }
        if remaining == 0 || sender.is_closed() {
            break;
        }
        if !batch.is_empty() && (batch.len() >= BATCH_BYTES || last_sent.elapsed() >= BATCH_TIME) {
            // This fails only once the page has gone, which the next turn notices.
            let _ = sender.blocking_send(Ok(std::mem::take(&mut batch)));
            last_sent = Instant::now();
        }
    }
    if let Some(damage) = damage {
        batch += &query.format.warning::<R>(&format!("INCOMPLETE. {damage}"));
    }
    let _ = sender.blocking_send(Ok(batch));
}

/// For each minute that has any, as `2026-03-02T09:12`, how many rows there are of each verdict.
type Minutes = BTreeMap<String, BTreeMap<&'static str, u64>>;

pub(super) async fn timeline(
    State(state): State<Arc<PageState>>,
    Extension(authority): Extension<Authority>,
    Json(query): Json<Query>,
) -> ApiResult {
    // The receiver is dropped with this call when the page hangs up.
    let (sender, _receiver) = oneshot::channel::<()>();
    spawn_blocking(move || {
        let reader = state.gate.secrets.read_log(&authority)?.with_filter(query.filter.clone());
        let minutes = if query.decisions {
            count_by_minute(reader.sessions_newest_first(), &query, &sender)
        } else {
            count_by_minute(reader.activity_newest_first(), &query, &sender)
        };
        Ok(Json(json!(minutes)))
    })
    .await?
}

fn count_by_minute<R: Row>(rows: impl Iterator<Item = R>, query: &Query, page: &oneshot::Sender<()>) -> Minutes {
    let mut minutes = Minutes::new();
    for row in rows.take_while(|row| row.record() > query.after && !page.is_closed()) {
        if query.finds(&row)
            && let Some((minute, _seconds)) = row.time().rsplit_once(':')
        {
            *minutes.entry(minute.into()).or_default().entry(row.verdict().as_str()).or_default() += 1;
        }
    }
    minutes
}

pub(super) async fn verify(
    State(state): State<Arc<PageState>>,
    Extension(authority): Extension<Authority>,
) -> ApiResult {
    let answer = match spawn_blocking(move || verify_chain(&state.gate, &authority)).await?? {
        Ok(text) => json!({"whole": true, "text": text}),
        Err(text) => json!({"whole": false, "text": text}),
    };
    Ok(Json(answer))
}

/// A sentence either way. The inner error says what the log lacks.
fn verify_chain(gate: &Gate, authority: &Authority) -> Result<Result<String, String>, ApiError> {
    Ok(match gate.secrets.verify_log(authority)? {
        Err(broken) => Err(format!("The log is damaged: {broken}.")),
        Ok(verdict) => match verdict.known_loss {
            Some(record) => Err(format!("Records before number {record} were cut or rewritten. The rest is intact.")),
            None => Ok(verdict.to_string()),
        },
    })
}

/// When each credential last went out.
pub(super) async fn last_use(
    State(state): State<Arc<PageState>>,
    Extension(authority): Extension<Authority>,
) -> ApiResult {
    let credentials = state.gate.secrets.snapshot().or(Err(Failure::Locked))?.policy.credentials().count();
    spawn_blocking(move || Ok(Json(json!(times_of_last_use(&state.gate.secrets.read_log(&authority)?, credentials)))))
        .await?
}

fn times_of_last_use(reader: &Reader, credentials: usize) -> HashMap<String, String> {
    let mut times = HashMap::new();
    for row in reader.activity_newest_first().take(LAST_USE_ROWS) {
        if row.sent
            && let Some(name) = row.credential
        {
            times.entry(name).or_insert(row.time);
        }
        if times.len() >= credentials {
            break;
        }
    }
    times
}
