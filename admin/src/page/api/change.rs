//! Changes to the credentials, the policy and the passkeys. Each comes with a proof of its own.

use std::sync::Arc;

use axum::extract::State;
use garita_gate::{Approval, Authority, Change, Error, Gate, PasskeyChange, PolicyChange};
use garita_policy::edit::NewCredential;
use garita_policy::{Name, text};
use serde::Deserialize;
use serde_json::json;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;
use zeroize::Zeroizing;

use super::proof::{self, Proof};
use crate::edits::edit_credential;
use crate::failure::Failure;
use crate::page::error::ApiError;
use crate::page::json::{ApiResult, Json};
use crate::page::passkeys::{PrfOutput, Registration, StoredPasskeys};
use crate::page::state::PageState;
use crate::protocol::{CredentialEdit, NewSecret};

#[derive(Deserialize)]
pub(super) struct ProvenEdit {
    edit: Edit,
    proof: Proof,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Edit {
    Add {
        name: String,
        credential: NewCredential,
        secret: TypedSecret,
    },
    Rotate {
        name: Name,
        secret: TypedSecret,
    },
    Remove(Name),
    Policy(PolicyChange),
    /// Adds the rule that this card offers.
    ApproveAlways(String),
    AddPasskey {
        registration: Registration,
        prf_output: Option<PrfOutput>,
    },
    LetPasskeyUnlock {
        id: String,
        prf_output: PrfOutput,
    },
    RemovePasskey(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum TypedSecret {
    Given(Zeroizing<String>),
    NewKey,
}

impl From<TypedSecret> for NewSecret {
    fn from(secret: TypedSecret) -> Self {
        match secret {
            TypedSecret::Given(text) => Self::Given { value: text.as_bytes().to_vec().into(), key_passphrase: None },
            TypedSecret::NewKey => Self::GenerateKey,
        }
    }
}

/// Makes a change. Where that generates an SSH key, it returns the public half, and for a database any
/// warnings about its role.
pub(super) async fn change(State(state): State<Arc<PageState>>, Json(request): Json<ProvenEdit>) -> ApiResult {
    let ProvenEdit { edit, proof } = request;
    // Otherwise a passkey could give itself back what a new passphrase has taken from it.
    let adds_way_to_unlock =
        matches!(edit, Edit::LetPasskeyUnlock { .. } | Edit::AddPasskey { prf_output: Some(_), .. });
    if adds_way_to_unlock && !matches!(proof, Proof::Passphrase(_)) {
        return Err(ApiError::BadProof(Failure::NeedsPassphrase));
    }
    spawn_blocking(move || {
        let authority = proof::check(&state, proof)?.authority;
        Ok(Json(json!(apply(&state, edit, &authority)?)))
    })
    .await?
}

fn apply(state: &PageState, edit: Edit, authority: &Authority) -> Result<Option<String>, Failure> {
    let gate = &state.gate;
    match edit {
        Edit::Add { name, credential, secret } => {
            let name = name.parse::<Name>().map_err(Failure::other)?;
            let edit = CredentialEdit::Add { name: name.clone(), credential, secret: secret.into() };
            return Ok(edit_credential(gate, edit, authority)?.or_else(|| role_warnings(gate, &name, authority)));
        }
        Edit::Rotate { name, secret } => {
            let edit = CredentialEdit::SetSecret { name: name.clone(), secret: secret.into() };
            return Ok(edit_credential(gate, edit, authority)?.or_else(|| role_warnings(gate, &name, authority)));
        }
        Edit::Remove(name) => return edit_credential(gate, CredentialEdit::Remove { name }, authority),
        Edit::Policy(policy) => gate.secrets.change(Change { policy: Some(policy), ..Change::default() }, authority)?,
        Edit::ApproveAlways(card) => gate.approve(&card, Approval::Always, authority)?,
        Edit::AddPasskey { registration, prf_output } => add_passkey(state, registration, prf_output, authority)?,
        Edit::LetPasskeyUnlock { id, prf_output } => {
            let change = PasskeyChange { id: &id, prf_output: Some(prf_output.0) };
            let check = |record: &str| {
                let name = name_of(&StoredPasskeys::parse(record), &id)?;
                Ok((record.to_owned(), format!("let the passkey {name} unlock the vault")))
            };
            gate.secrets.change_passkeys(change, check, authority)?;
        }
        Edit::RemovePasskey(id) => {
            let remove = |record: &str| {
                let mut stored = StoredPasskeys::parse(record);
                let name = name_of(&stored, &id)?;
                stored.0.retain(|passkey| passkey.id != id);
                Ok((stored.to_json(), format!("removed the passkey {name}")))
            };
            gate.secrets.change_passkeys(PasskeyChange { id: &id, prf_output: None }, remove, authority)?;
        }
    }
    Ok(None)
}

fn role_warnings(gate: &Arc<Gate>, name: &Name, authority: &Authority) -> Option<String> {
    let warnings = Handle::current().block_on(garita_postgres::warnings_about_roles(gate, name, authority));
    (!warnings.is_empty()).then(|| text::visible(&warnings.join(" ")).into())
}

fn add_passkey(
    state: &PageState,
    registration: Registration,
    prf_output: Option<PrfOutput>,
    authority: &Authority,
) -> Result<(), Failure> {
    let passkey = state.passkeys.finish_registration(registration);
    let passkey = passkey.map_err(|error| Failure::Other(format!("That passkey cannot be used: {error}.")))?;
    let ability = if prf_output.is_some() { ", which unlocks the vault" } else { "" };
    let description = format!("added the passkey {}{ability}", text::visible(&passkey.name));
    let id = passkey.id.clone();
    let add = |record: &str| {
        let mut stored = StoredPasskeys::parse(record);
        stored.0.retain(|other| other.id != id);
        stored.0.push(passkey);
        Ok((stored.to_json(), description))
    };
    let change = PasskeyChange { id: &id, prf_output: prf_output.map(|output| output.0) };
    Ok(state.gate.secrets.change_passkeys(change, add, authority)?)
}

fn name_of(stored: &StoredPasskeys, id: &str) -> Result<String, Error> {
    let passkey = stored.find(id).ok_or_else(|| Error::Invalid("that passkey has been removed".into()))?;
    Ok(text::visible(&passkey.name).into())
}
