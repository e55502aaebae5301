//! What a card asks and what a grant matches, and which grants cover which requests.

use garita_policy::{Danger, KeyFingerprint, Name, Target};

/// Requests of one session with the same topic share a card.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Topic {
    Session,
    Clipboard,
    HostReads(Target),
    /// It covers reads too.
    HostWrites(Target),
    OtherLogins(Target),
    ForeignKeys(Target, Vec<KeyFingerprint>),
    /// One request, by the digest of all that could change its effect.
    Call([u8; 32]),
    /// Many requests with one credential. No card asks this: it is what `--for` and `--all` make of a call's card.
    Calls(Box<CallScope>),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct CallScope {
    pub credential: Name,
    /// The credential's, so that a grant does not outlive a change to its entry in the policy.
    pub terms: [u8; 32],
    pub account: Option<String>,
    pub foreign_keys: Vec<KeyFingerprint>,
    /// A digest of the target and the kind. `None` is every kind.
    pub kind: Option<[u8; 32]>,
    pub danger: Option<Danger>,
}

impl Topic {
    /// The other topics whose grants cover a request. `scope` is the request's own, if it may pass by its kind.
    pub fn wider(&self, scope: Option<&CallScope>) -> Vec<Self> {
        if let Self::HostReads(target) = self {
            return vec![Self::HostWrites(target.clone())];
        }
        let Some(scope) = scope else { return Vec::new() };
        // The grant of a forced push covers a plain one, and never the other way round.
        let mut dangers = vec![scope.danger];
        if scope.danger.is_none() {
            dangers.extend(Danger::ALL.map(Some));
        }
        let mut topics = Vec::new();
        for kind in [scope.kind, None] {
            for &danger in &dangers {
                topics.push(Self::Calls(Box::new(CallScope { kind, danger, ..scope.clone() })));
            }
        }
        topics
    }

    /// What its grant covers, for a topic that says so by itself.
    pub fn words(&self) -> Option<String> {
        match self {
            Self::Session => Some("the session".into()),
            Self::Clipboard => Some("images from the clipboard".into()),
            Self::HostReads(target) => Some(format!("reads from {target}")),
            Self::HostWrites(target) => Some(format!("writes to {target}")),
            Self::OtherLogins(target) => Some(format!("other roles' logins to other databases at {target}")),
            Self::ForeignKeys(target, keys) => {
                Some(format!("the foreign key {} at {target}", KeyFingerprint::list(keys)))
            }
            Self::Call(_) | Self::Calls(_) => None,
        }
    }
}
