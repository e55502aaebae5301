//! Recognises what an agent asks of its login host, where its session holds only placeholders for the login.

use std::collections::BTreeMap;

use garita_logins::TokenCall;
use garita_policy::presets::AgentLogin;
use garita_policy::{Claim, Credential, Effect, HttpAction, LoginPart, LoginStep, Policy, Refusal};
use http::HeaderMap;
use http::header::AUTHORIZATION;
use memchr::memmem;
use percent_encoding::percent_decode;
use serde::de::IgnoredAny;

use super::claim::decode_basic;
use crate::body::IncomingBody;
use crate::context::ClientConnection;
use crate::message::has_only_type;

/// Makes the action the login's if it is a refresh, a new login or a logout, and gives the call's fields. Other
/// programs use the same endpoints, and their requests stay as they are.
pub(super) async fn claim(
    connection: &ClientConnection,
    policy: &Policy,
    action: &mut HttpAction,
    headers: &HeaderMap,
    body: &mut IncomingBody,
) -> Result<Option<Box<TokenCall>>, Refusal> {
    if !may_be_oauth_endpoint(action.path()) {
        return Ok(None);
    }
    let url = format!("{}://{}{}", action.scheme.as_str(), action.target.authority(443), action.path());
    let body = connection.hold(body).await?.first_block().await?;
    let call = TokenCall::parse(&body);
    for credential in policy.logins().filter(|credential| connection.client.login_file(credential).is_some()) {
        let Some(source) = credential.login.filter(|source| source.part == LoginPart::Subscription) else { continue };
        let client_id = &source.preset.client_id;
        // In any other form, or at another name of the endpoint, the answer would bring real tokens into the session.
        let is_unusual = || call.mentions(client_id) || names_client(client_id, action, headers, &body);
        let step = usual_step(&call, credential, source.preset, &url);
        let Some(step) = step.or_else(|| is_unusual().then_some(LoginStep::Exchange)) else { continue };
        action.claim = Claim::Placed(credential.name.clone());
        action.effect = Effect::Login(step);
        return Ok(Some(Box::new(call)));
    }
    Ok(None)
}

/// Whether the body is a JSON object with no other keys than these.
pub(super) async fn sets_only(
    fields: &'static [String],
    connection: &ClientConnection,
    headers: &HeaderMap,
    body: &mut IncomingBody,
) -> Result<bool, Refusal> {
    // A server that took the body for a form could find other fields inside a string.
    if !has_only_type(headers, "application/json") {
        return Ok(false);
    }
    let has_no_other_key = move |body: &[u8]| {
        let object = serde_json::from_slice::<BTreeMap<String, IgnoredAny>>(body);
        object.is_ok_and(|object| object.keys().all(|key| fields.contains(key)))
    };
    Ok(connection.hold(body).await?.inspect(headers, has_no_other_key).await? == Some(true))
}

/// Such as `/v1/oauth/token`, `/oauth2/v4/token` and `/oauth/revoke`, however they are spelled.
fn may_be_oauth_endpoint(path: &str) -> bool {
    let path = percent_decode(path.as_bytes()).decode_utf8_lossy().to_ascii_lowercase();
    let has_segment = |name| path.split(['/', ';', '.']).any(|segment| segment == name);
    has_segment("token") || (has_segment("oauth") && has_segment("revoke"))
}

fn usual_step(call: &TokenCall, credential: &Credential, preset: &AgentLogin, url: &str) -> Option<LoginStep> {
    let has_placeholder = call.mentions(credential.placeholder.as_str());
    let is_own_client = call.field("client_id") == Some(&preset.client_id);
    if preset.revoke_url.as_deref() == Some(url) {
        return (has_placeholder || is_own_client).then_some(LoginStep::LogOut);
    }
    match call.field("grant_type") {
        Some("authorization_code") if url == preset.token_url && is_own_client => Some(LoginStep::LogIn),
        Some("refresh_token") if url == preset.token_url && has_placeholder => Some(LoginStep::Refresh),
        _ => has_placeholder.then_some(LoginStep::Exchange),
    }
}

fn names_client(client_id: &str, action: &HttpAction, headers: &HeaderMap, body: &[u8]) -> bool {
    let has_id = |text: &[u8]| memmem::find(&percent_decode(text).collect::<Vec<u8>>(), client_id.as_bytes()).is_some();
    let mut logins = headers.get_all(AUTHORIZATION).iter().filter_map(|value| decode_basic(value.as_bytes()));
    has_id(body) || has_id(action.resource.as_bytes()) || logins.any(|login| has_id(&login))
}
