//! Takes note of the keys that a host issues in its reply, so that they do not count as foreign when they come back.

use std::sync::Arc;

use garita_policy::KeyFingerprint;

use super::authorization::Authorization;
use crate::sessions::Issue;

pub struct IssuedKeys {
    pub(super) authorization: Arc<Authorization>,
    /// The request went to the person's own account, or to one that a person has approved.
    pub(super) is_for_own_account: bool,
}

impl IssuedKeys {
    /// For a key that anyone could have had the host issue, such as a cookie. It is not foreign, and proves nothing.
    pub fn add(&self, key: KeyFingerprint) {
        if let Some(issue) = self.issue(false) {
            self.authorization.evaluation.agent.keys.add(key, issue);
        }
    }

    /// For a token of the account that the request went to.
    pub fn add_account_token(&self, key: KeyFingerprint) {
        if let Some(issue) = self.issue(self.is_for_own_account) {
            self.authorization.evaluation.agent.keys.add(key, issue);
        }
    }

    /// For a token that renews a login. The other sessions with that login will find the token in the same file.
    pub fn add_renewal(&self, key: KeyFingerprint, login: KeyFingerprint) {
        self.add_account_token(key);
        let Some(issue) = self.issue(true) else { return };
        let policy = &self.authorization.evaluation.snapshot.policy;
        for agent in self.authorization.gate.sessions.all() {
            if agent.keys.sort(policy, &issue.issuer, &[login]).has_own {
                agent.keys.add(key, issue.clone());
            }
        }
    }

    fn issue(&self, is_own: bool) -> Option<Issue> {
        Some(Issue { issuer: self.authorization.request.action.target()?.clone(), is_own })
    }
}
