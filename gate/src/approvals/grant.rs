//! What an approval leaves behind: a grant, with how many uses it has and its deadline.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::card::Card;
use crate::ids::new_id;

/// How long the approval of one request waits for its client to send that request again.
pub(crate) const GRANT_LIFETIME: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ApprovedBy {
    Click,
    /// The passphrase or a passkey.
    Authority,
}

pub(super) struct Grant {
    /// The card that was approved. A session that is approved at its launch has none.
    pub card: Option<ApprovedCard>,
    pub approved_by: ApprovedBy,
    pub uses: u64,
    /// `None` is any number.
    pub max_uses: Option<u64>,
    /// `None` is the end of the session.
    pub deadline: Option<Duration>,
    /// The version of the policy, where any other version voids the grant.
    pub policy_version: Option<String>,
    /// Filled when the request that last used it has ended.
    pub result: Arc<OnceLock<AttemptResult>>,
    /// Present if it covers many requests, and so can be listed and revoked.
    pub lasting: Option<Lasting>,
}

pub(super) struct Lasting {
    pub id: String,
    pub covers: String,
    pub given_at: Duration,
    /// Shared with the permits that it has led to, whose streams end with it.
    pub is_revoked: Arc<AtomicBool>,
}

/// What later cards and the log need to know of an approved card.
pub(super) struct ApprovedCard {
    pub id: String,
    pub operation: String,
    pub session_name: String,
    pub caller: String,
    action: String,
    effect: String,
    credential: Option<String>,
}

/// How an approved request ended.
pub(crate) struct AttemptResult {
    pub failed: bool,
    /// A sentence for the card of the next attempt.
    pub description: String,
}

impl Grant {
    pub fn for_the_session(card: Option<&Card>, approved_by: ApprovedBy) -> Self {
        Self {
            card: card.map(ApprovedCard::new),
            approved_by,
            uses: 0,
            max_uses: None,
            deadline: None,
            policy_version: None,
            result: Arc::default(),
            lasting: None,
        }
    }

    pub fn for_one_use(card: &Card, approved_by: ApprovedBy, policy_version: &str, now: Duration) -> Self {
        Self {
            max_uses: Some(1),
            deadline: Some(now + GRANT_LIFETIME),
            policy_version: Some(policy_version.into()),
            ..Self::for_the_session(Some(card), approved_by)
        }
    }

    pub fn is_valid(&self, policy_version: &str, now: Duration) -> bool {
        !self.is_used_up()
            && !self.has_expired(now)
            && self.policy_version.as_ref().is_none_or(|version| version == policy_version)
    }

    pub fn is_single_use(&self) -> bool {
        self.max_uses == Some(1)
    }

    pub fn is_used_up(&self) -> bool {
        self.max_uses.is_some_and(|max_uses| self.uses >= max_uses)
    }

    pub fn has_expired(&self, now: Duration) -> bool {
        self.deadline.is_some_and(|deadline| now >= deadline)
    }
}

impl Lasting {
    pub fn new(covers: String, now: Duration) -> Self {
        Self { id: new_id('g'), covers, given_at: now, is_revoked: Arc::default() }
    }
}

impl ApprovedCard {
    fn new(card: &Card) -> Self {
        Self {
            id: card.id.clone(),
            operation: card.operation.clone(),
            session_name: card.session_name.clone(),
            caller: card.caller.clone(),
            action: card.action.clone(),
            effect: card.effect.clone(),
            credential: card.credential.clone(),
        }
    }

    /// Whether a person could take the other card for this one. Pushes to one repository differ only in their effect.
    pub fn looks_like(&self, other: &Card) -> bool {
        self.action == other.action && self.effect == other.effect && self.credential == other.credential
    }
}
