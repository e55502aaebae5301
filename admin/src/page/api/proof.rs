//! The ways of proving who you are, and signing in with one.

use std::sync::Arc;

use axum::extract::State;
use garita_policy::Secret;
use passki::AuthenticationCredential;
use serde::Deserialize;
use serde_json::json;
use tokio::task::spawn_blocking;
use zeroize::Zeroizing;

use crate::failure::Failure;
use crate::page::error::ApiError;
use crate::page::json::{ApiResult, Json};
use crate::page::passkeys::PrfOutput;
use crate::page::sign_ins::SignIn;
use crate::page::state::PageState;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Proof {
    Passphrase(Zeroizing<String>),
    Passkey(Box<AuthenticationCredential>),
    UnlockingPasskey { assertion: Box<AuthenticationCredential>, prf_output: PrfOutput },
}

pub(super) async fn sign_in(State(state): State<Arc<PageState>>, Json(proof): Json<Proof>) -> ApiResult {
    spawn_blocking(move || {
        let sign_in = check(&state, proof)?;
        let log_was_altered = sign_in.authority.log_was_altered;
        Ok(Json(json!({"token": state.sign_ins.add(sign_in), "log_was_altered": log_was_altered})))
    })
    .await?
}

/// The options for `navigator.credentials.get`.
pub(super) async fn passkey_request(State(state): State<Arc<PageState>>) -> ApiResult {
    Ok(Json(json!(state.passkeys.start_authentication().map_err(ApiError::failed)?)))
}

/// Blocks. The limit is here and not in a layer, since the thread stays busy when its client hangs up.
pub(super) fn check(state: &PageState, proof: Proof) -> Result<SignIn, ApiError> {
    let _permit = state.proofs.try_acquire().or(Err(ApiError::TooManyTries))?;
    let result = match proof {
        Proof::Passphrase(passphrase) => {
            let authority = state.gate.secrets.unlock(&Secret::new(passphrase.as_bytes()));
            authority.map(|authority| SignIn { authority, passkey: None })
        }
        Proof::Passkey(assertion) => check_passkey(state, &assertion, None),
        Proof::UnlockingPasskey { assertion, prf_output } => check_passkey(state, &assertion, Some(&prf_output.0)),
    };
    result.map_err(|error| match Failure::from(error) {
        Failure::Locked => ApiError::PasskeyCannotUnlock,
        failure => ApiError::BadProof(failure),
    })
}

fn check_passkey(
    state: &PageState,
    assertion: &AuthenticationCredential,
    prf_output: Option<&Secret>,
) -> Result<SignIn, garita_gate::Error> {
    let verify = |stored: &str| state.passkeys.finish_authentication(assertion, stored).is_ok();
    let authority = state.gate.secrets.by_passkey(&assertion.raw_id, prf_output, verify)?;
    Ok(SignIn { authority, passkey: Some(assertion.raw_id.clone()) })
}
