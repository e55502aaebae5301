//! What an approval leaves behind: a grant, with what it matches, how many uses it has, and its deadline.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use garita_policy::{KeyFingerprint, Target};

use crate::card::Card;

/// How long the approval of one request waits for its client to send that request again.
pub(crate) const GRANT_LIFETIME: Duration = Duration::from_secs(300);

/// What a card asks, and so what its grant matches. Requests of one session with the same topic share a card.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Topic {
    Session,
    Clipboard,
    HostReads(Target),
    /// It covers reads too.
    HostWrites(Target),
    ForeignKeys(Target, Vec<KeyFingerprint>),
    /// One request, by the digest of all that could change its effect.
    Call([u8; 32]),
}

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
    /// `None` is any number.
    pub uses_left: Option<u32>,
    /// `None` is the end of the session.
    pub deadline: Option<Duration>,
    /// The version of the policy, where any other version voids the grant.
    pub policy_version: Option<String>,
    /// Filled when the request that last used it has ended.
    pub result: Arc<OnceLock<AttemptResult>>,
}

/// What later cards and the log need to know of an approved card.
pub(super) struct ApprovedCard {
    pub id: String,
    pub operation: String,
    action: String,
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
            uses_left: None,
            deadline: None,
            policy_version: None,
            result: Arc::default(),
        }
    }

    pub fn for_one_use(card: &Card, approved_by: ApprovedBy, policy_version: &str, now: Duration) -> Self {
        Self {
            uses_left: Some(1),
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

    pub fn is_used_up(&self) -> bool {
        self.uses_left == Some(0)
    }

    pub fn has_expired(&self, now: Duration) -> bool {
        self.deadline.is_some_and(|deadline| now >= deadline)
    }
}

impl ApprovedCard {
    fn new(card: &Card) -> Self {
        Self {
            id: card.id.clone(),
            operation: card.operation.clone(),
            action: card.action.clone(),
            credential: card.credential.clone(),
        }
    }

    /// Whether a person could take the other card for this one.
    pub fn looks_like(&self, other: &Card) -> bool {
        self.action == other.action && self.credential == other.credential
    }
}
