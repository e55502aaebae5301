//! Tells a read from a write, which the method alone does not.

use garita_policy::{Effect, GraphQl, HttpAction, Policy, Refusal};
use http::Method;
use http::request::Parts;

use super::claim::Place;
use super::info::{ParsedBody, RequestInfo};
use super::{aws, git, graphql, login};
use crate::body::IncomingBody;
use crate::context::ClientConnection;

pub(super) async fn of(
    connection: &ClientConnection,
    policy: &Policy,
    action: &HttpAction,
    head: &Parts,
    info: &RequestInfo,
    body: &mut IncomingBody,
) -> Result<(Effect, ParsedBody), Refusal> {
    if let Some(Place::Aws(scope)) = &info.place {
        let found = Box::pin(aws::classify(connection, scope, head, body)).await?;
        return Ok((found.effect.unwrap_or(by_method(head, info)), ParsedBody::AwsCalls(found.calls)));
    }
    if by_method(head, info) == Effect::Read && body.is_empty() && action.query().is_none() {
        return Ok((Effect::Read, ParsedBody::None));
    }
    Box::pin(by_content(connection, policy, action, head, info, body)).await
}

fn by_method(head: &Parts, info: &RequestInfo) -> Effect {
    let is_safe = matches!(head.method, Method::GET | Method::HEAD | Method::OPTIONS);
    if is_safe && !info.is_upgrade { Effect::Read } else { Effect::Write }
}

/// git and GraphQL read by POST, and GraphQL can write by GET.
async fn by_content(
    connection: &ClientConnection,
    policy: &Policy,
    action: &HttpAction,
    head: &Parts,
    info: &RequestInfo,
    body: &mut IncomingBody,
) -> Result<(Effect, ParsedBody), Refusal> {
    if let Some(fields) = policy.bookkeeping_fields(action)
        && login::sets_only(fields, connection, &head.headers, body).await?
    {
        return Ok((Effect::Bookkeeping, ParsedBody::None));
    }
    let target = &info.origin.target;
    let is_post = head.method == Method::POST;
    let endpoint = policy.is_graphql(action);
    if endpoint == GraphQl::No {
        let is_git_read = is_post && git::is_read(connection, action, head, body).await?;
        let effect = if is_git_read { Effect::Read } else { by_method(head, info) };
        return Ok((effect, ParsedBody::None));
    }
    if info.is_upgrade {
        return Ok((Effect::Unreadable, ParsedBody::None));
    }
    let presets = policy.http_credentials_of(&target.host).filter_map(|credential| Some(credential.http()?.preset));
    let sensitive_fields = presets.flat_map(|preset| preset.ask_fields.0.iter().map(String::as_str)).collect();
    let found = graphql::classify(connection, head, body, sensitive_fields).await?;
    let effect = match found.effect {
        Some(Effect::Read) if endpoint == GraphQl::Yes && is_post => Effect::Read,
        Some(Effect::Read) | None => by_method(head, info),
        Some(effect) => effect,
    };
    Ok((effect, found.batch.map_or(ParsedBody::None, ParsedBody::GraphQl)))
}
