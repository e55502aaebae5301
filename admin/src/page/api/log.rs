//! Searches, exports and verifies the log. Rows leave as they are found, and a search ends when its page stops reading.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use garita_gate::{Authority, Reader};
use http::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc::{self, Sender};
use tokio::task::spawn_blocking;

use super::log_format::Format;
use super::log_query::{Filter, Row};
use crate::failure::Failure;
use crate::page::error::ApiError;
use crate::page::json::{ApiResult, Json};
use crate::page::state::PageState;

const BATCH_TIME: Duration = Duration::from_millis(30);
const BATCH_BYTES: usize = 64 << 10;
const BATCHES_IN_FLIGHT: usize = 4;
/// A credential that was not used within so many requests is shown as not used lately.
const LAST_USE_ROWS: usize = 200_000;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Query {
    /// Whether to search the sessions view, and not the requests.
    decisions: bool,
    #[serde(flatten)]
    filter: Filter,
    /// Only records before this number, for the next page.
    before: Option<u64>,
    limit: Option<usize>,
    format: Format,
}

pub(super) async fn search(
    State(state): State<Arc<PageState>>,
    Extension(authority): Extension<Authority>,
    Json(query): Json<Query>,
) -> Result<Response, ApiError> {
    let reader = spawn_blocking(move || state.gate.secrets.read_log(&authority)).await??;
    let (sender, mut batches) = mpsc::channel(BATCHES_IN_FLIGHT);
    spawn_blocking(move || match (query.decisions, query.format) {
        (false, Format::Page) => send_rows(reader.activity_newest_first(), &query, &sender),
        (false, _) => send_rows(reader.activity(), &query, &sender),
        (true, Format::Page) => send_rows(reader.sessions_newest_first(), &query, &sender),
        (true, _) => send_rows(reader.sessions(), &query, &sender),
    });
    let body = Body::from_stream(futures_util::stream::poll_fn(move |context| batches.poll_recv(context)));
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], body).into_response())
}

fn send_rows<R: Row>(rows: impl Iterator<Item = R>, query: &Query, sender: &Sender<Result<String, Infallible>>) {
    let mut batch = query.format.heading::<R>();
    let mut last_sent = Instant::now();
    let mut remaining = query.limit.unwrap_or(usize::MAX);
    for row in rows {
        if query.before.is_none_or(|before| row.record() < before) && row.matches(&query.filter) {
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
    let _ = sender.blocking_send(Ok(batch));
}

pub(super) async fn verify(
    State(state): State<Arc<PageState>>,
    Extension(authority): Extension<Authority>,
) -> ApiResult {
    let answer = match spawn_blocking(move || state.gate.secrets.verify_log(&authority)).await?? {
        Ok(verdict) => json!({"whole": verdict.known_loss.is_none(), "text": verdict.to_string()}),
        Err(broken) => json!({"whole": false, "text": format!("The log is NOT whole: {broken}.")}),
    };
    Ok(Json(answer))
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
