//! Reads a JSON Web Token's claims without verifying it. Only its signature makes it a credential.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;

pub(crate) fn claims(token: &str) -> Option<Value> {
    let [_header, payload, _signature] = token.split('.').collect::<Vec<_>>()[..] else { return None };
    let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(payload).ok()?).ok()?;
    claims.is_object().then_some(claims)
}

/// What a session gets for a token. Agents read claims, so a JWT keeps them, with the placeholder as its signature.
pub(crate) fn stand_in(token: &str, placeholder: &str) -> String {
    match token.rsplit_once('.') {
        Some((unsigned, _signature)) if claims(token).is_some() => format!("{unsigned}.{placeholder}"),
        _ => placeholder.to_owned(),
    }
}
