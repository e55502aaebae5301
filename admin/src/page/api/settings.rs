//! Shows and changes credentials, the policy and passkeys.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use garita_gate::{Authority, Change, CredentialInfo, Gate, PasskeyChange, PolicyChange, Snapshot};
use garita_policy::edit::{self, NewCredential};
use garita_policy::presets::SERVICES;
use garita_policy::{ActionParts, Claim, HttpAction, Name, Policy, text};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;
use zeroize::Zeroizing;

use super::proof::{self, Proof};
use crate::edits;
use crate::failure::Failure;
use crate::page::error::ApiError;
use crate::page::json::{ApiResult, Json};
use crate::page::passkeys::{Registration, StoredPasskeys};
use crate::page::state::PageState;
use crate::protocol::{CredentialEdit, NewSecret};

pub(super) async fn show(State(state): State<Arc<PageState>>, Extension(authority): Extension<Authority>) -> ApiResult {
    let snapshot = snapshot(&state.gate)?;
    let stored = spawn_blocking(move || state.gate.secrets.passkeys(&authority)).await??;
    let passkeys: Vec<Value> = StoredPasskeys::parse(&stored)
        .0
        .iter()
        .map(|passkey| json!({"id": passkey.id, "name": passkey.name}))
        .collect();
    let presets: Vec<Value> = SERVICES
        .iter()
        .map(|(name, service)| json!({"name": name, "title": service.title, "needs_host": service.hosts.is_empty()}))
        .collect();
    Ok(Json(json!({
        "credentials": CredentialInfo::all(&snapshot),
        "text": snapshot.policy.text,
        "version": snapshot.policy.version,
        "presets": presets,
        "passkeys": passkeys,
    })))
}

/// Checks a draft of the policy, and says how it differs from the one in force.
pub(super) async fn difference(State(state): State<Arc<PageState>>, Json(draft): Json<String>) -> ApiResult {
    let snapshot = snapshot(&state.gate)?;
    spawn_blocking(move || describe_draft(&snapshot, &draft)).await?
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
        describe_draft(&snapshot, &draft)
    })
    .await?
}

fn describe_draft(snapshot: &Snapshot, draft: &str) -> ApiResult {
    let policy = Policy::parse(draft, &Default::default())?;
    let difference = edit::difference(&snapshot.policy.text, &policy.text);
    let mut lines: Vec<String> = difference.lines().map(|line| text::visible(line).into_owned()).collect();
    lines.extend(CredentialInfo::all(snapshot).iter().filter_map(|credential| credential.dropped_by(&policy)));
    Ok(Json(json!({"text": draft, "based_on": snapshot.policy.version, "difference": lines})))
}

/// The options for `navigator.credentials.create`.
pub(super) async fn passkey_creation(State(state): State<Arc<PageState>>) -> ApiResult {
    Ok(Json(json!(state.passkeys.start_registration().map_err(ApiError::failed)?)))
}

#[derive(Deserialize)]
pub(super) struct ProvenEdit {
    edit: Edit,
    proof: Proof,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Edit {
    Add { name: String, credential: NewCredential, secret: Zeroizing<String> },
    Rotate { name: Name, secret: Zeroizing<String> },
    Remove(Name),
    Policy { text: String, based_on: String },
    AddPasskey(Registration),
    RemovePasskey(String),
}

/// Makes a change. Where that generates an SSH key, it returns the public half.
pub(super) async fn change(State(state): State<Arc<PageState>>, Json(request): Json<ProvenEdit>) -> ApiResult {
    spawn_blocking(move || {
        let authority = proof::check(&state, request.proof)?;
        match apply(&state, request.edit, &authority) {
            Ok(public_key) => Ok(Json(json!(public_key))),
            Err(Failure::KeyNeedsPassphrase) => {
                Err(ApiError::failed("This key has a passphrase of its own. Add it with `garita add` in a terminal."))
            }
            Err(failure) => Err(failure.into()),
        }
    })
    .await?
}

fn apply(state: &PageState, edit: Edit, authority: &Authority) -> Result<Option<String>, Failure> {
    let gate = &state.gate;
    match edit {
        Edit::Add { name, credential, secret } => {
            let name = name.parse::<Name>().map_err(Failure::other)?;
            let secret = new_secret(&secret, credential.is_private_key());
            edits::edit_credential(gate, CredentialEdit::Add { name, credential, secret }, authority)
        }
        Edit::Rotate { name, secret } => {
            let secret = new_secret(&secret, edits::is_private_key(&snapshot(gate)?.policy, &name));
            edits::edit_credential(gate, CredentialEdit::SetSecret { name, secret }, authority)
        }
        Edit::Remove(name) => edits::edit_credential(gate, CredentialEdit::Remove { name }, authority),
        Edit::Policy { text, based_on } => {
            gate.secrets
                .change(Change { policy: Some(PolicyChange { text, based_on }), ..Change::default() }, authority)?;
            Ok(None)
        }
        Edit::AddPasskey(registration) => {
            let passkey = state.passkeys.finish_registration(registration);
            let passkey = passkey.map_err(|error| Failure::Other(format!("That passkey cannot be used: {error}.")))?;
            let id = passkey.id.clone();
            let add = |record: &str| {
                let mut stored = StoredPasskeys::parse(record);
                stored.0.push(passkey);
                Ok(stored.to_json())
            };
            let change = PasskeyChange { id: &id, prf_output: None, description: "added a passkey" };
            gate.secrets.change_passkeys(change, add, authority)?;
            Ok(None)
        }
        Edit::RemovePasskey(id) => {
            let remove = |record: &str| {
                let mut stored = StoredPasskeys::parse(record);
                stored.0.retain(|passkey| passkey.id != id);
                Ok(stored.to_json())
            };
            let change = PasskeyChange { id: &id, prf_output: None, description: "removed a passkey" };
            gate.secrets.change_passkeys(change, remove, authority)?;
            Ok(None)
        }
    }
}

/// On the page, leaving an SSH key empty asks for a new one.
fn new_secret(field: &str, is_private_key: bool) -> NewSecret {
    if is_private_key && field.trim().is_empty() {
        NewSecret::GenerateKey
    } else {
        NewSecret::Given { value: field.as_bytes().to_vec().into(), key_passphrase: None }
    }
}

fn snapshot(gate: &Gate) -> Result<Arc<Snapshot>, Failure> {
    gate.secrets.snapshot().or(Err(Failure::Locked))
}
