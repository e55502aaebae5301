//! Answers a session's call to its agent's login host. Nothing of the session's request goes out as it came.

use std::time::Duration;

use garita_gate::{Permit, TokenRequest};
use garita_logins::TokenCall;
use garita_policy::{Code, LoginStep, Refusal, Secret};
use http::header::USER_AGENT;
use http::{HeaderMap, HeaderValue};

use super::token_endpoint;

/// Longer than an agent waits, since the answer may hold the only copy of the next refresh token.
const TIMEOUT: Duration = Duration::from_secs(120);

/// Gives the JSON that the session gets, which holds placeholders.
pub(crate) async fn answer(
    permit: &Permit,
    step: LoginStep,
    call: TokenCall,
    headers: &HeaderMap,
) -> Result<String, Refusal> {
    let content_type = call.content_type();
    let user_agent = headers.get(USER_AGENT).cloned();
    let post = move |request| post(request, content_type, user_agent);
    match step {
        LoginStep::Refresh => permit.refresh_login(call, post).await,
        LoginStep::LogIn => permit.replace_login(call, post).await,
        // The agent removes the session's copy, and the real login stays valid.
        LoginStep::LogOut => Ok("{}".into()),
        LoginStep::Exchange => unreachable!("the policy refuses every exchange"),
    }
}

async fn post(
    request: TokenRequest,
    content_type: &'static str,
    user_agent: Option<HeaderValue>,
) -> Result<Secret, Refusal> {
    let sending = token_endpoint::post_secret(&request, content_type, user_agent);
    let problem = match tokio::time::timeout(TIMEOUT, sending).await {
        Ok(Ok(answer)) => return Ok(answer.into_secret()),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "no answer came in time".to_owned(),
    };
    let name = &request.credential.name;
    Err(Code::Upstream.because(format!("The login host gave no tokens for `{name}`: {problem}.")))
}
