//! Recognises what an agent asks of its login host, where its session holds only placeholders for the login.

use garita_logins::TokenCall;
use garita_policy::{Claim, Credential, Effect, HttpAction, LoginPart, LoginStep, Policy, Refusal};

use crate::body::IncomingBody;
use crate::context::ClientConnection;

/// Makes the action the login's if it is a refresh, a new login or a logout, and gives the call's fields. Other
/// programs use the same endpoints, and their requests stay as they are.
pub(super) async fn claim(
    connection: &ClientConnection,
    policy: &Policy,
    action: &mut HttpAction,
    body: &mut IncomingBody,
) -> Result<Option<Box<TokenCall>>, Refusal> {
    let url = format!("{}://{}{}", action.scheme.as_str(), action.target.authority(443), action.path());
    for credential in policy.logins().filter(|credential| connection.client.login_file(credential).is_some()) {
        let Some(source) = credential.login.filter(|source| source.part == LoginPart::Subscription) else { continue };
        let is_revocation = source.preset.revoke_url.as_ref() == Some(&url);
        if !is_revocation && source.preset.token_url != url {
            continue;
        }
        let call = TokenCall::parse(&connection.hold(body).await?.first_block().await?);
        let Some(step) = step_of(&call, credential, &source.preset.client_id, is_revocation) else { continue };
        action.claim = Claim::Placed(credential.name.clone());
        action.effect = Effect::Login(step);
        return Ok(Some(Box::new(call)));
    }
    Ok(None)
}

fn step_of(call: &TokenCall, credential: &Credential, client_id: &str, is_revocation: bool) -> Option<LoginStep> {
    let has_placeholder = call.mentions(credential.placeholder.as_str());
    match call.field("grant_type") {
        _ if is_revocation => has_placeholder.then_some(LoginStep::LogOut),
        Some("authorization_code") if call.field("client_id") == Some(client_id) => Some(LoginStep::LogIn),
        Some("refresh_token") if has_placeholder => Some(LoginStep::Refresh),
        _ => has_placeholder.then_some(LoginStep::Exchange),
    }
}
