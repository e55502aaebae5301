//! Works out the kind of a request, by which a lasting grant may cover it.

use garita_policy::{Claim, Effect, HttpAction, Policy, Refusal, RequestKind};
use http::Method;
use http::request::Parts;

use super::operations;
use crate::body::HeldBody;
use crate::classify::disguise;

pub(super) async fn of(
    policy: &Policy,
    action: &HttpAction,
    head: &Parts,
    held: &HeldBody,
) -> Result<Option<RequestKind>, Refusal> {
    if action.claim == Claim::None {
        return Ok(None);
    }
    // A server could take this POST for a DELETE. It gets a card of its own, which shows the field.
    if head.method == Method::POST && disguise::check_held_body(held, &head.headers).await.is_err() {
        return Ok(None);
    }
    if action.push.is_some() {
        return Ok(policy.kind_of_request(action, Vec::new()));
    }
    let Some(mut operations) = operations::find(head, held).await? else { return Ok(None) };
    if let Effect::Calls(calls) = &action.effect {
        operations.retain(|name| !calls.iter().any(|call| is_same_aws_operation(call, name)));
    }
    Ok(policy.kind_of_request(action, operations))
}

/// The effect spells as `dynamodb:PutItem` what the request spells as `DynamoDB_20120810.PutItem`.
fn is_same_aws_operation(call: &str, name: &str) -> bool {
    call.split_once(':').is_some_and(|(_, operation)| name.rsplit('.').next() == Some(operation))
}
