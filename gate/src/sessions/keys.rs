//! The keys that are a session's own although the vault does not hold them: the agent's login, and what hosts issue.

use std::collections::{HashMap, HashSet};

use garita_policy::{KeyFingerprint, Keys, Policy, Target};
use parking_lot::Mutex;

/// A host chooses how many keys it issues. Up to twice this many are kept, and the least recently used are forgotten.
const GENERATION_SIZE: usize = 8192;
const MAX_ISSUERS_OF_A_KEY: usize = 8;

pub(crate) struct SessionKeys {
    /// What the agent had when it was launched.
    at_launch: HashSet<KeyFingerprint>,
    issued: Mutex<Issued>,
}

/// A key that a host has given to the session.
#[derive(Clone, PartialEq)]
pub(crate) struct Issue {
    pub issuer: Target,
    /// It is known to belong to the person's own account. Any other issued key is merely not foreign.
    pub is_own: bool,
}

#[derive(Default)]
struct Issued {
    recent: HashMap<KeyFingerprint, Vec<Issue>>,
    older: HashMap<KeyFingerprint, Vec<Issue>>,
}

impl SessionKeys {
    pub fn new(at_launch: &[KeyFingerprint]) -> Self {
        Self { at_launch: at_launch.iter().copied().collect(), issued: Mutex::default() }
    }

    /// Says what the keys of a request to `target` are to this session.
    pub fn sort(&self, policy: &Policy, target: &Target, presented: &[KeyFingerprint]) -> Keys {
        let mut keys = Keys::default();
        let mut issued = self.issued.lock();
        for key in presented {
            let mut is_known = self.at_launch.contains(key);
            keys.has_own |= is_known && policy.is_model_api(target);
            for issue in issued.get(key).iter().filter(|issue| policy.takes_keys_of(target, &issue.issuer)) {
                is_known = true;
                keys.has_own |= issue.is_own;
            }
            if !is_known {
                keys.foreign.push(*key);
            }
        }
        keys.foreign.sort();
        keys.foreign.dedup();
        keys
    }

    pub fn add(&self, key: KeyFingerprint, issue: Issue) {
        let mut issued = self.issued.lock();
        let issues = issued.renew(key);
        if !issues.contains(&issue) && issues.len() < MAX_ISSUERS_OF_A_KEY {
            issues.push(issue);
        }
    }
}

impl Issued {
    fn get(&mut self, key: &KeyFingerprint) -> &[Issue] {
        if self.recent.contains_key(key) || self.older.contains_key(key) { self.renew(*key) } else { &[] }
    }

    /// The key's entry, which now counts as recently used.
    fn renew(&mut self, key: KeyFingerprint) -> &mut Vec<Issue> {
        let earlier = self.recent.remove(&key).or_else(|| self.older.remove(&key));
        if self.recent.len() >= GENERATION_SIZE {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.entry(key).or_insert(earlier.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_in_use_outlasts_any_number_of_newer_ones() {
        let policy = Policy::parse("", &[0; 32]).unwrap();
        let target = Target::parse("a.example", 443).unwrap();
        let keys = SessionKeys::new(&[]);
        let key = |number: usize| KeyFingerprint::of(number.to_be_bytes());
        for number in 0..3 * GENERATION_SIZE {
            keys.add(key(number), Issue { issuer: target.clone(), is_own: true });
            assert!(keys.sort(&policy, &target, &[key(0)]).has_own);
        }
        assert_eq!(keys.sort(&policy, &target, &[key(1)]).foreign, [key(1)]);
    }
}
