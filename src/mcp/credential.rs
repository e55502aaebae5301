//! Finds the credential that a tool call names.

use anyhow::{Context, Result};
use garita_gate::CredentialInfo;
use garita_proxy::own::Offer;

pub fn find<'a>(offer: &'a Offer, name: &str) -> Result<&'a CredentialInfo> {
    let found = offer.credentials.iter().find(|credential| credential.name.as_str().eq_ignore_ascii_case(name));
    found.with_context(|| {
        format!("There is no credential `{name}`. Call list_credentials, or request_credential to ask for one.")
    })
}
