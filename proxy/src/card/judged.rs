//! Keeps what classifying has found, since the action itself has gone to the gate by the time that a card is due.

use garita_policy::{Claim, Effect, GitPush, HttpAction, Keys};
use http::request::Parts;
use http::uri::PathAndQuery;

use crate::classify::RequestInfo;

/// The parts that the head does not give. Copying them allocates nothing for an ordinary request.
pub(crate) struct Judged {
    claim: Claim,
    effect: Effect,
    push: Option<Box<GitPush>>,
}

impl Judged {
    pub fn of(action: &HttpAction) -> Self {
        Self { claim: action.claim.clone(), effect: action.effect.clone(), push: action.push.clone() }
    }

    /// The action again, less its keys.
    pub(super) fn into_action(self, head: &Parts, info: &RequestInfo) -> HttpAction {
        HttpAction {
            target: info.origin.target.clone(),
            scheme: info.origin.scheme,
            method: head.method.as_str().into(),
            resource: head.uri.path_and_query().map_or("/", PathAndQuery::as_str).into(),
            claim: self.claim,
            keys: Keys::default(),
            effect: self.effect,
            push: self.push,
        }
    }
}
