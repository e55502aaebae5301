//! Works out the kind of a request, by which a lasting grant may cover it.

use garita_policy::{Claim, Effect, GitPush, HttpAction, Refusal, RequestKind};
use http::Method;
use http::request::Parts;

use super::operations;
use crate::body::HeldBody;
use crate::classify::disguise;
use crate::context::ClientConnection;

/// What classifying has found, beside the head. The action itself has gone to the gate by now.
pub(crate) struct Judged {
    claim: Claim,
    effect: Effect,
    pub(super) push: Option<Box<GitPush>>,
}

impl Judged {
    pub fn of(action: &HttpAction) -> Self {
        Self { claim: action.claim.clone(), effect: action.effect.clone(), push: action.push.clone() }
    }
}

pub(super) async fn of(
    connection: &ClientConnection,
    head: &Parts,
    held: &HeldBody,
    judged: Judged,
) -> Result<Option<RequestKind>, Refusal> {
    let Judged { claim, effect, push } = judged;
    if claim == Claim::None {
        return Ok(None);
    }
    // A server could take this POST for a DELETE. It gets a card of its own, which shows the field.
    if head.method == Method::POST && disguise::check_held_body(held, &head.headers).await.is_err() {
        return Ok(None);
    }
    let operations = if push.is_some() { Some(Vec::new()) } else { operations::find(head, held).await? };
    let Some(mut operations) = operations else { return Ok(None) };
    if let Effect::Calls(calls) = &effect {
        operations.retain(|name| !calls.iter().any(|call| is_same_aws_operation(call, name)));
    }
    let Ok(action) = HttpAction::new(head.method.as_str(), &head.uri.to_string()) else { return Ok(None) };
    let snapshot = connection.proxy.gate.secrets.snapshot()?;
    Ok(snapshot.policy.kind_of_request(&HttpAction { claim, effect, push, ..action }, operations))
}

/// The effect spells as `dynamodb:PutItem` what the request spells as `DynamoDB_20120810.PutItem`.
fn is_same_aws_operation(call: &str, name: &str) -> bool {
    call.split_once(':').is_some_and(|(_, operation)| name.rsplit('.').next() == Some(operation))
}
