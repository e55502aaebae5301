//! One request on its way through the gate, and what the log and a card say of it.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use garita_audit::Request as Record;
use garita_policy::{Action, ActionParts, ApprovalKind, GitPush, KeyFingerprint, text};
use sha2::{Digest, Sha256};

use crate::approvals::{AttemptResult, Need, Topic, UsedGrant};
use crate::card::{Card, CardKind};
use crate::ids::new_id;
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
    pub session_is_approved: bool,
}

impl Admission {
    pub fn new(request: Request, operation: String) -> Self {
        Self {
            request: Arc::new(request),
            operation,
            details: None,
            card: None,
            single_use: None,
            session_is_approved: false,
        }
    }

    /// `None` where the request needs an approval of its own, and its details are not known yet.
    pub fn need<'a>(&self, evaluation: &'a Evaluation) -> Option<Need<'a>> {
        let topic = match &evaluation.requirements.approval {
            None => None,
            Some(ApprovalKind::HostReads(target)) => Some(Topic::HostReads(target.clone())),
            Some(ApprovalKind::HostWrites(target)) => Some(Topic::HostWrites(target.clone())),
            Some(ApprovalKind::ForeignKeys(target, keys)) => Some(Topic::ForeignKeys(target.clone(), keys.clone())),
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
        })
    }

    pub fn use_grant(&mut self, grant: UsedGrant) {
        self.card = Some(grant.card);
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

    /// `opens_session` says that approving the card approves the session too.
    pub fn card(&self, topic: &Topic, evaluation: &Evaluation, opens_session: bool) -> Card {
        let Request { client, action } = &*self.request;
        let (kind, scope) = match topic {
            Topic::Session => (CardKind::Session, None),
            Topic::HostReads(_) => (CardKind::Host, Some("every read from this host, for this session")),
            Topic::HostWrites(_) => (CardKind::Host, Some("every read and write to this host, for this session")),
            Topic::ForeignKeys(..) => (CardKind::Key, Some("requests with this key to this host, for this session")),
            Topic::Call(_) if evaluation.requirements.approval == Some(ApprovalKind::HostKey) => {
                (CardKind::Host, Some("this key for this host, from now on"))
            }
            Topic::Clipboard => (CardKind::Clipboard, Some("every image that you copy, and no text, for this session")),
            Topic::Call(_) if evaluation.requirements.approval == Some(ApprovalKind::Link) => (CardKind::Link, None),
            Topic::Call(_) => (CardKind::Call, None),
        };
        let masks = evaluation.snapshot.masks_for_people();
        let lines = self.details.iter().flat_map(|details| &details.lines);
        let mut lines: Vec<String> = lines.map(|line| text::visible(&masks.mask_text(line)).into_owned()).collect();
        if !action.foreign_keys().is_empty() {
            let keys = KeyFingerprint::list(action.foreign_keys());
            lines.insert(0, format!("with a FOREIGN KEY ({keys}), which may be for somebody else's account"));
        }
        let credentials = evaluation.snapshot.policy.credentials().map(|credential| &credential.name);
        let usable = credentials.filter(|name| client.may_use(name)).map(ToString::to_string);
        // A local session has its agent's login from the launch. A far one gets it with this card.
        let logins = evaluation.agent.options.logins.iter().filter(|_| client.is_far());
        let usable = usable.chain(logins.map(|file| format!("{}:login", file.agent)));
        Card {
            id: new_id('c'),
            kind,
            operation: self.operation.clone(),
            session: evaluation.session.id.clone(),
            caller: client.opener.label.to_string(),
            signature: evaluation.signature,
            changed: evaluation.agent.has_changed(),
            confined: evaluation.agent.options.confined,
            machine: evaluation.agent.machine(),
            destination: action.destination(),
            action: masks.mask_text(&action.to_string()).into(),
            credential: action.credential().map(ToString::to_string),
            detail: lines.join("\n"),
            reason: None,
            earlier: None,
            scope: scope.map(Into::into),
            opens: opens_session.then(|| usable.collect()),
        }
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
