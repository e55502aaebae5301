//! The signing channel: signs a git commit or tag with a key that the session never has.
//!
//! It sees the whole object, unlike an ssh-agent, which is given only a hash. So it signs nothing else, and only in
//! git's namespace: a signature from here is no login, and does not make a program a trusted caller.

use std::sync::Arc;

use garita_gate::{ApprovalDetails, Client, Gate, Outcome, Permit};
use garita_git::Object;
use garita_policy::{Action, Code, Name, Refusal, SignAction, text};
use sha2::{Digest, Sha256};

/// Far more than any commit message needs, and little enough to keep in memory while a card waits.
pub const MAX_OBJECT_BYTES: usize = 1 << 20;
const SUBJECT_CHARACTERS: usize = 200;
const NAMESPACE: &str = "git";

/// Gives the signature in the armoured form that `ssh-keygen -Y sign` writes.
pub async fn sign(gate: &Arc<Gate>, client: &Arc<Client>, credential: Name, object: &[u8]) -> Result<String, Refusal> {
    let Some(Object { kind, subject }) = Object::parse(object) else {
        let refusal = Code::BadRequest.because("Garita signs only git commits and tags, and this is neither.");
        return Err(gate.refuse(client, &format!("sign with {credential}"), refusal).await);
    };
    let digest: [u8; 32] = Sha256::digest(object).into();
    let subject = text::clipped(&subject, SUBJECT_CHARACTERS).into_owned();
    let action = Action::Sign(SignAction { credential, object_kind: kind.as_str(), subject });
    let details = async {
        let lines = text::quoted_lines(&String::from_utf8_lossy(object)).collect();
        Ok(ApprovalDetails { digest, lines, ..ApprovalDetails::default() })
    };
    let mut permit = gate.admit(client, action, details).await?;
    let _ = permit.body_digest().set(digest);
    let signature = sign_with(&permit, object).await.map_err(|refusal| permit.fail(refusal))?;
    permit.set_result(Outcome::SIGNED);
    Ok(signature)
}

async fn sign_with(permit: &Permit, object: &[u8]) -> Result<String, Refusal> {
    let secret = permit.secret().await?;
    // A `from` command may have taken a while.
    permit.check()?;
    garita_sshkeys::sign(secret.raw(), NAMESPACE, object)
        .map_err(|error| Code::Policy.because(format!("The credential's secret cannot sign: {error}.")))
}
