//! The answers: approve, deny, revoke and lock.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use garita_gate::{Approval, Authority};
use garita_policy::text;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use crate::daemon::answer_card;
use crate::failure::Failure;
use crate::page::error::ApiError;
use crate::page::json::{ApiResult, Json};
use crate::page::state::PageState;

#[derive(Deserialize)]
pub(super) struct ChosenApproval {
    id: String,
    approval: Approval,
}

pub(super) async fn approve(
    State(state): State<Arc<PageState>>,
    Extension(authority): Extension<Authority>,
    Json(ChosenApproval { id, approval }): Json<ChosenApproval>,
) -> ApiResult {
    if approval == Approval::Always {
        return Err(ApiError::failed("A change to the policy takes the passphrase or a passkey."));
    }
    spawn_blocking(move || answer(&state, &id, || Ok(state.gate.approve(&id, approval, &authority)?))).await?
}

pub(super) async fn deny(State(state): State<Arc<PageState>>, Json(id): Json<String>) -> ApiResult {
    spawn_blocking(move || answer(&state, &id, || Ok(state.gate.deny(&id)?))).await?
}

/// Returns what came of the answer, if the card was a review's.
fn answer(state: &PageState, id: &str, give: impl FnOnce() -> Result<(), Failure>) -> ApiResult {
    let outcome = answer_card(&*state.daemon, id, give)?;
    Ok(Json(json!(outcome.as_deref().map(text::visible))))
}

/// Revokes one session, or with no id all of them. Returns how many.
pub(super) async fn revoke(State(state): State<Arc<PageState>>, Json(session_id): Json<Option<String>>) -> ApiResult {
    let count = spawn_blocking(move || state.gate.sessions.revoke(session_id.as_deref())).await??;
    Ok(Json(json!(count)))
}

pub(super) async fn revoke_grant(State(state): State<Arc<PageState>>, Json(id): Json<String>) -> ApiResult {
    spawn_blocking(move || state.gate.revoke_grant(&id)).await??;
    Ok(Json(Value::Null))
}

pub(super) async fn lock(State(state): State<Arc<PageState>>) -> ApiResult {
    spawn_blocking(move || state.gate.lock("the admin page asked for it")).await?;
    Ok(Json(Value::Null))
}
