//! One request on its way through the gate, what it needs, and what the log says of it.

use std::borrow::Cow;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use garita_audit::Request as Record;
use garita_policy::{Action, ActionParts, ApprovalKind, GitPush, Other, RequestKind, text};
use sha2::{Digest, Sha256};

use crate::approvals::{AttemptResult, CallScope, Need, Topic, UsedGrant, Waiters};
use crate::card::Unseen;
use crate::request::{Evaluation, Request};
use crate::scrub::Masks;

/// A browser may send dozens of cookies with each request.
const LOGGED_KEYS: usize = 8;
/// Of one push. Those that can lose work come first.
const LOGGED_REFS: usize = 20;
const LOGGED_REF_CHARACTERS: usize = 200;

/// What a card shows of a request, and what its approval is bound to. A channel prepares it only if a card is due.
#[derive(Default)]
pub struct ApprovalDetails {
    /// Covers everything that could change the request's effect, beside its host and its credential.
    pub digest: [u8; 32],
    /// The effect, one fact a line.
    pub lines: Vec<String>,
    pub body_sha256: Option<[u8; 32]>,
    /// What the log may keep of the body.
    pub summary: Option<String>,
    /// The effect in a few words, for the card's title. With none, that has the action's sentence.
    pub title: Option<String>,
    /// With none, no lasting grant covers the request or comes of it.
    pub kind: Option<RequestKind>,
    pub unseen: Option<Unseen>,
}

pub(crate) struct Admission {
    pub request: Arc<Request>,
    /// The id under which the log holds the request.
    pub operation: String,
    pub details: Option<ApprovalDetails>,
    /// The card whose approval let it through.
    pub card: Option<String>,
    /// Where to leave its result, if it has spent an approval for this one request.
    pub single_use: Option<Arc<OnceLock<AttemptResult>>>,
    /// Tells of a revocation, if a lasting grant has let it through.
    pub grant_is_revoked: Option<Arc<AtomicBool>>,
    pub session_is_approved: bool,
    /// For its card. It is found together with the details.
    pub session_name: String,
    /// Held for as long as it waits for a card.
    pub waiters: Option<Waiters>,
}

impl Admission {
    pub fn new(request: Request, operation: String) -> Self {
        Self {
            request: Arc::new(request),
            operation,
            details: None,
            card: None,
            single_use: None,
            grant_is_revoked: None,
            session_is_approved: false,
            session_name: String::new(),
            waiters: None,
        }
    }

    /// `None` where the request needs an approval of its own, and its details are not known yet.
    pub fn need<'a>(&self, evaluation: &'a Evaluation) -> Option<Need<'a>> {
        let topic = match &evaluation.requirements.approval {
            None => None,
            Some(ApprovalKind::HostReads(target)) => Some(Topic::HostReads(target.clone())),
            Some(ApprovalKind::HostWrites(target)) => Some(Topic::HostWrites(target.clone())),
            Some(ApprovalKind::ForeignKeys(target, keys)) => Some(Topic::ForeignKeys(target.clone(), keys.clone())),
            Some(ApprovalKind::OtherLogins(target)) => Some(Topic::OtherLogins(target.clone())),
            Some(ApprovalKind::Clipboard) => Some(Topic::Clipboard),
            Some(ApprovalKind::Call | ApprovalKind::HostKey | ApprovalKind::Link) => {
                Some(self.call_topic(self.details.as_ref()?))
            }
        };
        Some(Need {
            session: &evaluation.session.id,
            policy_version: &evaluation.snapshot.policy.version,
            session_approval: evaluation.requirements.session,
            topic,
            scope: self.scope(evaluation),
        })
    }

    pub fn title(&self) -> Option<String> {
        self.details.as_ref()?.title.clone()
    }

    pub fn kind(&self) -> Option<RequestKind> {
        let details = self.details.as_ref().filter(|details| details.unseen != Some(Unseen::OpenEnded))?;
        details.kind.clone()
    }

    pub fn use_grant(&mut self, grant: UsedGrant) {
        self.card = Some(grant.card);
        self.grant_is_revoked = grant.is_revoked;
        if let Some(single_use) = grant.single_use {
            self.operation = single_use.operation;
            self.single_use = Some(single_use.result);
        }
    }

    /// The fields of its record that do not depend on how it is decided.
    pub fn record(&self) -> Record<'_> {
        let details = self.details.as_ref();
        Record {
            operation: self.operation.as_str().into(),
            caller: (*self.request.client.opener.label).into(),
            credential: self.request.action.credential().map(|name| name.as_str().into()),
            foreign_keys: self
                .request
                .action
                .foreign_keys()
                .iter()
                .take(LOGGED_KEYS)
                .map(ToString::to_string)
                .collect(),
            approval: self.card.as_deref().map(Into::into),
            body_sha256: details.and_then(|details| details.body_sha256).map(hex::encode),
            summary: details.and_then(|details| details.summary.as_deref()).map(Into::into),
            ..Record::default()
        }
    }

    /// What a lasting grant must match, if one may cover the request.
    fn scope(&self, evaluation: &Evaluation) -> Option<CallScope> {
        let credential = evaluation.credential.as_ref().filter(|_| evaluation.requirements.may_last)?;
        let kind = self.kind()?;
        let action = &self.request.action;
        // A card shows a request's foreign keys, so its grant is for those keys alone.
        let keys_matter = evaluation.snapshot.policy.other_keys != Other::Allow;
        Some(CallScope {
            credential: credential.name.clone(),
            terms: credential.terms,
            account: kind.account,
            foreign_keys: if keys_matter { action.foreign_keys().to_vec() } else { Vec::new() },
            kind: Some(Sha256::digest(format!("{:?}", (action.target(), &kind.key))).into()),
            danger: kind.danger,
        })
    }

    fn call_topic(&self, details: &ApprovalDetails) -> Topic {
        let action = &self.request.action;
        let context = format!("{:?}", (action.target(), action.credential()));
        Topic::Call(Sha256::new().chain_update(details.digest).chain_update(context).finalize().into())
    }
}

/// The action's parts for the log. An agent chose their text, so each is masked and clipped like the sentence.
pub(crate) fn logged_parts<'a>(action: &'a Action, masks: Option<&Masks>, limit: usize) -> ActionParts<'a> {
    let mut parts = action.parts();
    for part in parts.texts_mut() {
        if let Some(Cow::Owned(masked)) = masks.map(|masks| masks.mask_text(part)) {
            *part = masked.into();
        }
        if let Cow::Owned(clipped) = text::clipped(part, limit) {
            *part = clipped.into();
        }
    }
    if let Some(push) = &mut parts.push {
        clip_push(push.to_mut(), masks);
    }
    parts
}

fn clip_push(push: &mut GitPush, masks: Option<&Masks>) {
    push.has_extras |= push.updates.len() > LOGGED_REFS;
    push.updates.truncate(LOGGED_REFS);
    let names = push.updates.iter_mut().map(|update| &mut update.name);
    for name in names.chain([&mut push.repository]) {
        let masked = masks.map_or(Cow::Borrowed(name.as_str()), |masks| masks.mask_text(name));
        *name = text::clipped(&masked, LOGGED_REF_CHARACTERS).into_owned();
    }
}
