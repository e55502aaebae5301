//! Decides which of a session's settings reach the real file unasked.
//!
//! A session may add remotes and branches of its own, and change those as it likes. It may not lead the person's
//! remotes or branches, and so their next push or pull, to an address that the person has not used.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::git::config::{Config, KeyChange};
use crate::git::keys::{Key, Risk, risk_of_value};

/// Remotes and branches by their section, such as `remote.origin`, and addresses after `url.`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Owners {
    /// These stay the person's after they are removed, or removing and adding would be a way to change them.
    persons: BTreeSet<String>,
    sessions: BTreeSet<String>,
}

impl Owners {
    /// What is in the real file, and was not put there for a session, is the person's.
    pub fn learn(&mut self, real: &Config, changed_outside: &[KeyChange]) {
        for change in changed_outside.iter().filter(|change| is_destination(&change.key)) {
            for name in names(&change.key, &change.after) {
                self.sessions.remove(&name);
            }
        }
        let all = real.iter().flat_map(|(key, values)| names(key, values));
        self.persons.extend(all.filter(|name| !self.sessions.contains(name)));
    }

    pub fn note_applied(&mut self, changes: &[KeyChange]) {
        let all = changes.iter().flat_map(|change| names(&change.key, &change.after));
        self.sessions.extend(all.filter(|name| !self.persons.contains(name)));
    }

    /// Splits the changes into the harmless ones and the rest. A remote or a branch is never half changed.
    pub fn split(&self, changes: Vec<KeyChange>, copy: &Config) -> (Vec<KeyChange>, Vec<KeyChange>) {
        let subject = |change: &KeyChange| Key::new(&change.key).subject().unwrap_or_else(|| change.key.clone());
        let mut waiting: BTreeSet<String> =
            changes.iter().filter(|change| !self.is_harmless(change, copy)).map(subject).collect();
        // A branch waits for the remote that it names.
        for change in changes.iter().filter(|change| Key::new(&change.key).is_branch_remote()) {
            if change.after.iter().any(|remote| waiting.contains(&format!("remote.{remote}"))) {
                waiting.insert(subject(change));
            }
        }
        changes.into_iter().partition(|change| !waiting.contains(&subject(change)))
    }

    fn is_harmless(&self, change: &KeyChange, copy: &Config) -> bool {
        let key = Key::new(&change.key);
        let mut values = change.before.iter().chain(&change.after);
        // A value that was not UTF-8 has lost bytes on its way here.
        if !values.all(|value| risk_of_value(&change.key, value) == Risk::Harmless && !value.contains('\u{fffd}')) {
            return false;
        }
        if !key.subject().is_some_and(|subject| self.persons.contains(&subject)) {
            return true;
        }
        let are_known = |addresses: &Vec<String>| addresses.iter().all(|address| self.persons.contains(&url(address)));
        if key.is_remote_url() {
            return are_known(&change.after);
        }
        let leads_to_known = |remote: &String| {
            let push_is_known = copy.get(&format!("remote.{remote}.pushurl")).is_none_or(are_known);
            remote == "." || (copy.get(&format!("remote.{remote}.url")).is_some_and(are_known) && push_is_known)
        };
        !key.is_branch_remote() || change.after.iter().all(leads_to_known)
    }
}

fn is_destination(key: &str) -> bool {
    Key::new(key).is_remote_url() || Key::new(key).is_branch_remote()
}

/// The subject of a key that is set, and the addresses that it gives.
fn names(key: &str, values: &[String]) -> Vec<String> {
    let key = Key::new(key);
    let mut names = Vec::from_iter(key.subject().filter(|_| !values.is_empty()));
    if key.is_remote_url() {
        names.extend(values.iter().map(|address| url(address)));
    }
    names
}

fn url(address: &str) -> String {
    format!("url.{address}")
}
