//! Shows the credentials, the policy and the passkeys, and what a change to the policy would do.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use garita_gate::{Authority, CredentialInfo, Gate, Snapshot};
use garita_policy::presets::{SERVICES, Service};
use garita_policy::{ActionParts, Claim, HostClass, HttpAction, Name, Policy, edit, text};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use crate::failure::Failure;
use crate::page::error::ApiError;
use crate::page::json::{ApiResult, Json};
use crate::page::passkeys::StoredPasskeys;
use crate::page::state::PageState;

pub(super) async fn show(State(state): State<Arc<PageState>>, Extension(authority): Extension<Authority>) -> ApiResult {
    let snapshot = snapshot(&state.gate)?;
    let passkeys = spawn_blocking(move || list_passkeys(&state.gate, &authority)).await??;
    let presets: Vec<Value> = SERVICES.iter().map(|(name, service)| preset_json(name, service)).collect();
    Ok(Json(json!({
        "credentials": CredentialInfo::all(&snapshot),
        "text": snapshot.policy.text,
        "presets": presets,
        "passkeys": passkeys,
    })))
}

fn list_passkeys(gate: &Gate, authority: &Authority) -> Result<Vec<Value>, Failure> {
    let mut passkeys = Vec::new();
    for passkey in StoredPasskeys::parse(&gate.secrets.passkeys(authority)?).0 {
        let unlocks = gate.secrets.passkey_unlocks(&passkey.id, authority)?;
        passkeys.push(json!({"id": passkey.id, "name": text::visible(&passkey.name), "unlocks": unlocks}));
    }
    Ok(passkeys)
}

fn preset_json(name: &str, service: &Service) -> Value {
    let hosts: Vec<String> = service.hosts.iter().map(ToString::to_string).collect();
    let env: Vec<&str> = service.env.iter().map(|variable| variable.0.as_str()).collect();
    json!({"name": name, "title": service.title, "hosts": hosts, "env": env})
}

#[derive(Deserialize)]
pub(super) struct Draft {
    text: String,
    /// The policy's text when the draft was begun.
    base: String,
}

/// Gives the draft's first mistake, or else what applying it would change. What was applied meanwhile is kept.
pub(super) async fn difference(State(state): State<Arc<PageState>>, Json(draft): Json<Draft>) -> ApiResult {
    let snapshot = snapshot(&state.gate)?;
    spawn_blocking(move || {
        if let Err(mistake) = Policy::parse(&draft.text, &Default::default()) {
            let line = mistake.line();
            return Ok(Json(json!({"mistake": text::visible(&mistake.without_location().to_string()), "line": line})));
        }
        let merged = edit::merge(&draft.base, &draft.text, &snapshot.policy.text)?;
        let policy = Policy::parse(&merged.text, &Default::default()).map_err(|clash| {
            ApiError::failed(format!("The draft clashes with what was applied since: {}", clash.without_location()))
        })?;
        let warning = |key: &String| format!("`{key}` has changed since you began. Your draft replaces that change.");
        Ok(Json(describe(&snapshot, &policy, merged.conflicts.iter().map(warning).collect())))
    })
    .await?
}

/// A request that was refused, as its row in the log has it.
#[derive(Deserialize)]
pub(super) struct RefusedRequest {
    parts: ActionParts<'static>,
    credential: Option<Name>,
}

/// Drafts the smallest change to the policy that would let a request pass.
pub(super) async fn propose(State(state): State<Arc<PageState>>, Json(refused): Json<RefusedRequest>) -> ApiResult {
    let action = HttpAction::from_parts(&refused.parts);
    let mut action = action.ok_or_else(|| ApiError::failed("Only an HTTP request has a proposal."))?;
    action.claim = refused.credential.map_or(Claim::None, Claim::Placed);
    let snapshot = snapshot(&state.gate)?;
    spawn_blocking(move || {
        let draft = garita_policy::propose(&snapshot.policy, &action).map_err(ApiError::failed)?;
        let policy = Policy::parse(&draft, &Default::default())?;
        Ok(Json(describe(&snapshot, &policy, warnings(&snapshot.policy, &policy, &action))))
    })
    .await?
}

/// What a proposal allows beyond its one request.
fn warnings(before: &Policy, after: &Policy, action: &HttpAction) -> Vec<String> {
    let target = &action.target;
    let is_bound = |policy: &Policy| {
        let credential = action.claim.name().and_then(|name| policy.credential(name.as_str()));
        credential.and_then(|credential| credential.http()).is_some_and(|http| http.is_bound_to(target))
    };
    let is_tunnelled = |policy: &Policy| policy.host_class(target) == HostClass::Allowed;
    let mut warnings = Vec::new();
    if is_bound(after) && !is_bound(before) {
        warnings.push(format!("{target} would get the real secret."));
    }
    if is_tunnelled(after) && !is_tunnelled(before) {
        warnings.push(format!("Every request to {target} would pass, unread and with no card."));
    }
    warnings
}

fn describe(snapshot: &Snapshot, policy: &Policy, warnings: Vec<String>) -> Value {
    let difference = edit::difference(&snapshot.policy.text, &policy.text);
    let mut lines: Vec<String> = difference.lines().map(|line| text::visible(line).into_owned()).collect();
    lines.extend(CredentialInfo::all(snapshot).iter().filter_map(|credential| credential.dropped_by(policy)));
    json!({"text": policy.text, "based_on": snapshot.policy.version, "difference": lines, "warnings": warnings})
}

/// The options for `navigator.credentials.create`.
pub(super) async fn passkey_creation(State(state): State<Arc<PageState>>) -> ApiResult {
    Ok(Json(json!(state.passkeys.start_registration().map_err(ApiError::failed)?)))
}

fn snapshot(gate: &Gate) -> Result<Arc<Snapshot>, Failure> {
    gate.secrets.snapshot().or(Err(Failure::Locked))
}
