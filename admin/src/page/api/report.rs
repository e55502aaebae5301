//! What each session has done, in the words of `garita report`.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use garita_gate::{Authority, Filter, SessionReport};
use garita_policy::text::visible;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use crate::page::json::{ApiResult, Json};
use crate::page::state::PageState;

const MAX_SESSIONS: usize = 50;
const MAX_ITEMS: usize = 12;

/// `since` is in milliseconds since 1970.
pub(super) async fn report(
    State(state): State<Arc<PageState>>,
    Extension(authority): Extension<Authority>,
    Json(since): Json<Option<u64>>,
) -> ApiResult {
    spawn_blocking(move || {
        let report =
            state.gate.secrets.read_log(&authority)?.with_filter(Filter { since, ..Filter::default() }).report();
        let active: Vec<&SessionReport> = report.sessions.iter().rev().filter(|report| report.has_requests()).collect();
        let is_damaged = !report.checked.problems.is_empty();
        let reviews = state.daemon.unanswered_reviews();
        Ok(Json(json!({
            "sessions": active.iter().copied().take(MAX_SESSIONS).map(session_json).collect::<Vec<_>>(),
            "left_out": active.len().saturating_sub(MAX_SESSIONS),
            "damage": is_damaged.then(|| report.checked.to_string()),
            "reviews": reviews.iter().map(|heading| visible(heading)).collect::<Vec<_>>(),
        })))
    })
    .await?
}

fn session_json(report: &SessionReport) -> Value {
    let lines: Vec<Value> =
        report.lines(MAX_ITEMS).iter().map(|line| json!([line.label, visible(&line.text)])).collect();
    json!({
        "session": report.session,
        "title": visible(&report.title()),
        "from": report.from,
        "to": report.to,
        "lines": lines,
    })
}
