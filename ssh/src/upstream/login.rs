//! Logs in to a verified server with the credential's key.

use std::sync::Arc;

use garita_gate::Permit;
use garita_policy::{Code, Refusal};
use garita_sshkeys::{LoginKey, read_key};
use russh::client::Handle;
use russh::keys::{HashAlg, PrivateKeyWithHashAlg};

use super::handshake::{Verifier, in_time};
use crate::connection::ClientConnection;

pub(super) async fn log_in(
    handle: &mut Handle<Verifier>,
    client: &ClientConnection,
    permit: &Permit,
) -> Result<(), Refusal> {
    let ClientConnection { target, user, .. } = client;
    let secret = permit.secret().await?;
    let Ok(key) = read_key(secret.raw().expose(), None) else {
        return Err(Code::Policy.because("The credential's secret is no usable private key. Nothing was sent."));
    };
    if in_time(target, authenticate(handle, user, key)).await? {
        return Ok(());
    }
    Err(Code::Upstream.because(format!("{target} does not accept the stored key for {user}. Nothing was run.")))
}

/// Tries the key's certificate, if it has one, and then the key alone. Gives whether the server accepted either.
async fn authenticate(handle: &mut Handle<Verifier>, user: &str, login: LoginKey) -> Result<bool, russh::Error> {
    let mut hash = None;
    if login.key.algorithm().is_rsa() {
        let supported = handle.best_supported_rsa_hash().await.ok().flatten().flatten();
        hash = Some(supported.unwrap_or(HashAlg::Sha512));
    }
    let key = PrivateKeyWithHashAlg::new(Arc::new(login.key), hash);
    if let Some(certificate) = login.certificate
        && handle.authenticate_openssh_cert(user, key.clone(), certificate).await?.success()
    {
        return Ok(true);
    }
    Ok(handle.authenticate_publickey(user, key).await?.success())
}
