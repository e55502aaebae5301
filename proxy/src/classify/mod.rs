//! Turns a request into an `HttpAction`, or refuses one that could be read in two ways.

pub(crate) mod aws;
pub(crate) mod claim;
pub(crate) mod disguise;
mod effect;
mod form_field;
mod git;
mod grant;
pub(crate) mod graphql;
pub(crate) mod head;
mod info;
mod keys;
mod login;

use std::sync::Arc;

use garita_git::ExpectedReport;
use garita_policy::{Claim, Effect, HttpAction, Keys, Policy, Refusal, Scheme, Target};
use http::Method;
use http::request::Parts;
use http::uri::PathAndQuery;

pub(crate) use claim::{Login, Place};
pub(crate) use info::{ParsedBody, RequestInfo};

use crate::body::IncomingBody;
use crate::context::{ClientConnection, Destination};
use crate::message::Origin;

pub(crate) struct Classified {
    pub action: HttpAction,
    pub info: RequestInfo,
    pub parsed_body: ParsedBody,
    /// Present where the client is pushing, and can be told of a refusal in git's own protocol.
    pub push_report: Option<ExpectedReport>,
}

/// Also puts the head into the form in which it is sent, so that what is judged and shown is what goes out.
pub(crate) async fn request(
    connection: &ClientConnection,
    head: &mut Parts,
    body: &mut IncomingBody,
) -> Result<Classified, Refusal> {
    let snapshot = connection.proxy.gate.secrets.snapshot()?;
    let policy = &snapshot.policy;
    let origin = origin_of(connection, head)?;
    head::check(head, &origin)?;
    let is_upgrade = head::normalise(head, &origin)?;
    let (claim, place) = find_claim(head, policy, &origin.target)?;
    if head.method == Method::POST && !body.is_empty() && policy.limits_methods(&origin.target) {
        Box::pin(disguise::check_body(connection, policy, &origin.target, head, body)).await?;
    }

    let resource = head.uri.path_and_query().map_or("/", PathAndQuery::as_str).to_owned();
    let mut action = HttpAction {
        target: origin.target.clone(),
        scheme: origin.scheme,
        method: head.method.as_str().into(),
        resource,
        claim,
        keys: Keys::default(),
        // It counts as a write until its method and content say otherwise.
        effect: Effect::Write,
        push: None,
    };
    let is_for_model_api = policy.is_model_api(&origin.target);
    let mut info =
        RequestInfo { origin, place, place_in_form: None, grant: None, is_for_model_api, is_upgrade, token_call: None };
    if head.method == Method::POST && connection.client.has_logins() {
        info.token_call = Box::pin(login::claim(connection, policy, &mut action, &head.headers, body)).await?;
        if info.token_call.is_some() {
            return Ok(Classified { action, info, parsed_body: ParsedBody::None, push_report: None });
        }
    }
    add_keys(connection, policy, &mut action, &mut info, head, body).await?;
    let (effect, parsed_body) = effect::of(connection, policy, &action, head, &info, body).await?;
    action.effect = effect;
    if action.effect == Effect::Write && !body.is_empty() && git::may_be_push(&action, head) {
        let seen = Box::pin(git::examine_push(connection, &action, head, body)).await?;
        action.push = Some(Box::new(seen.push));
        return Ok(Classified { action, info, parsed_body: seen.parsed_body, push_report: seen.expected_report });
    }
    // git shows no reason for a probe that fails. After an empty answer it sends the push, whose refusal it does show.
    let is_probe = action.effect == Effect::Read && git::is_probe(head, body);
    Ok(Classified { action, info, parsed_body, push_report: is_probe.then(ExpectedReport::default) })
}

/// Finds what else in the request could choose the account that it goes to.
async fn add_keys(
    connection: &ClientConnection,
    policy: &Policy,
    action: &mut HttpAction,
    info: &mut RequestInfo,
    head: &Parts,
    body: &mut IncomingBody,
) -> Result<(), Refusal> {
    let mut presented = keys::find(head, policy, &action.target, info.place.as_ref())?;
    if head.method == Method::POST {
        if let Some(name) = policy.body_field_of(action) {
            let field = Box::pin(form_field::read(connection, policy, name, action, head, body)).await?;
            info.place_in_form = field.place;
            presented.extend(field.keys);
        }
        if policy.is_for_token_endpoint(action) {
            info.grant = Some(Box::pin(grant::key(connection, head, body)).await?);
            presented.extend(info.grant);
        }
    }
    action.keys = connection.client.sort_keys(policy, &action.target, &presented);

    // Such a placeholder is no attempt to steal the secret. It travels as it is, and the host turns it down.
    if let Claim::Placed(name) = &action.claim
        && action.scheme == Scheme::Https
        && policy.is_bound_to_sibling_of(name, &action.target)
    {
        action.claim = Claim::None;
        action.keys.has_own = true;
        info.place = None;
    }
    Ok(())
}

fn find_claim(head: &mut Parts, policy: &Policy, target: &Target) -> Result<(Claim, Option<Place>), Refusal> {
    match claim::find(head, policy, target)? {
        (Claim::Misplaced { .. }, _) if git::is_from_lfs(head) => {
            // git-lfs sends the login that a server's batch reply gave it, beside the one from git's settings.
            claim::drop_logins_beside_placeholder(&mut head.headers, policy);
            claim::find(head, policy, target)
        }
        found => Ok(found),
    }
}

/// How the log names a request that has no action. The query is left out, since nothing has masked it.
pub(crate) fn outline(connection: &ClientConnection, head: &Parts) -> String {
    match origin_of(connection, head) {
        Ok(origin) => format!("{} {}://{}{}", head.method, origin.scheme.as_str(), origin.authority, head.uri.path()),
        Err(_) => format!("{} {}", head.method, head.uri.path()),
    }
}

fn origin_of(connection: &ClientConnection, head: &Parts) -> Result<Arc<Origin>, Refusal> {
    match &connection.destination {
        Destination::PerRequest => Origin::of_url(&head.uri).map(Arc::new),
        Destination::Connected(origin) => Ok(origin.clone()),
        Destination::Refused(refusal) => Err(refusal.clone()),
    }
}
