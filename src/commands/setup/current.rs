//! What the vault holds so far.

use anyhow::Result;
use garita_admin::client::Control;
use garita_admin::protocol::{CredentialInfo, KindOfCredential, PolicyText, Request};
use garita_policy::Policy;

pub(super) fn policy(control: &mut Control) -> Result<Policy> {
    let PolicyText { text, .. } = control.call(&Request::Policy)?;
    Ok(Policy::parse(&text, &Default::default())?)
}

/// Whether the vault has a key of this kind, with this public half if one is given.
pub(super) fn has_key(control: &mut Control, kind: KindOfCredential, public_key: Option<&String>) -> Result<bool> {
    let credentials: Vec<CredentialInfo> = control.call(&Request::Credentials)?;
    let mut of_kind = credentials.iter().filter(|credential| credential.kind == kind);
    Ok(of_kind.any(|credential| public_key.is_none() || credential.public_key.as_ref() == public_key))
}
