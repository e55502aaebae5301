//! What is waiting and who is running, and the answers: approve, deny, revoke and lock.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use garita_gate::{Authority, Card, Gate};
use garita_policy::text;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use crate::page::error::ApiError;
use crate::page::json::{ApiResult, Json};
use crate::page::state::PageState;

/// Counts of use change with no signal, so a page hears at least this often.
const MAX_POLL_TIME: Duration = Duration::from_secs(2);

/// Waits for a change from the state that the page has, which it names by its stamp.
pub(super) async fn poll_state(
    State(state): State<Arc<PageState>>,
    Extension(authority): Extension<Authority>,
    Json(known_stamp): Json<String>,
) -> ApiResult {
    let gate = &state.gate;
    let mut changes = gate.journal.changes();
    if current_stamp(gate) == known_stamp {
        let _ = tokio::time::timeout(MAX_POLL_TIME, changes.changed()).await;
    }
    // The change may have been a lock.
    gate.secrets.check(&authority).or(Err(ApiError::SignedOut))?;

    let stamp = current_stamp(gate);
    // Cards can be large, so they are sent only when they have changed.
    let cards: Option<Vec<Value>> = (stamp != known_stamp).then(|| gate.cards().iter().map(card_json).collect());
    let mut sessions = gate.list_sessions();
    for session in &mut sessions {
        session.caller = text::visible(&session.caller).into();
    }
    Ok(Json(json!({"stamp": stamp, "cards": cards, "sessions": sessions, "records": gate.journal.length()})))
}

fn current_stamp(gate: &Gate) -> String {
    let mut hasher = DefaultHasher::new();
    gate.card_ids().hash(&mut hasher);
    for session in gate.list_sessions() {
        (session.id, session.approved).hash(&mut hasher);
    }
    hasher.finish().to_string()
}

fn card_json(card: &Card) -> Value {
    json!({
        "id": card.id,
        "kind": card.kind,
        "title": card.title(),
        "lines": card.lines(),
        "footer": card.footer(),
        "labels": {"approve": card.approve_label(), "deny": card.deny_label()},
    })
}

pub(super) async fn approve(
    State(state): State<Arc<PageState>>,
    Extension(authority): Extension<Authority>,
    Json(card_id): Json<String>,
) -> ApiResult {
    spawn_blocking(move || state.gate.approve(&card_id, garita_gate::Approval::Once, &authority)).await??;
    Ok(Json(Value::Null))
}

pub(super) async fn deny(State(state): State<Arc<PageState>>, Json(card_id): Json<String>) -> ApiResult {
    spawn_blocking(move || state.gate.deny(&card_id)).await??;
    Ok(Json(Value::Null))
}

/// Revokes one session, or with no id all of them. Returns how many.
pub(super) async fn revoke(State(state): State<Arc<PageState>>, Json(session_id): Json<Option<String>>) -> ApiResult {
    let count = spawn_blocking(move || state.gate.sessions.revoke(session_id.as_deref())).await??;
    Ok(Json(json!(count)))
}

pub(super) async fn lock(State(state): State<Arc<PageState>>) -> ApiResult {
    spawn_blocking(move || state.gate.lock("the admin page asked for it")).await?;
    Ok(Json(Value::Null))
}
