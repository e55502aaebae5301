//! Decides which of a session's settings reach the real file unasked.
//!
//! A session may add remotes of its own, and change those as it likes. It may not lead the person's remotes or any
//! branch, and so the person's next push or pull, to an address that the person has not used. Settings do not tell
//! whose a branch is: the person's may have none yet, or may not exist yet.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::git::config::{self, Config, KeyChange};
use crate::git::keys::{Key, Risk, risk_of_value};

/// Remotes and branches by their section, such as `remote.origin`, and addresses after `url.`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Owners {
    /// These stay the person's after they are removed, or removing and adding would be a way to change them.
    persons: BTreeSet<String>,
    sessions: BTreeSet<String>,
}

impl Owners {
    /// Takes all of these settings as the person's.
    pub fn of(settings: &Config) -> Self {
        let mut owners = Self::default();
        owners.learn(settings, &[]);
        owners
    }

    /// What is in the real file, and was not put there for a session, is the person's.
    pub fn learn(&mut self, real: &Config, changed_outside: &[KeyChange]) {
        for change in changed_outside.iter().filter(|change| Key::new(&change.key).is_destination()) {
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
    pub fn split(&self, changes: Vec<KeyChange>, real: &Config, copy: &Config) -> (Vec<KeyChange>, Vec<KeyChange>) {
        let subject = |change: &KeyChange| Key::new(&change.key).subject().unwrap_or_else(|| change.key.clone());
        let mut waiting: BTreeSet<String> =
            changes.iter().filter(|change| !self.is_harmless(change, real, copy)).map(subject).collect();
        let mut outcome = real.clone();
        for change in changes.iter().filter(|change| !waiting.contains(&subject(change))) {
            outcome.insert(change.key.clone(), change.after.clone());
        }
        outcome.retain(|_, values| !values.is_empty());
        if self.has_only_unknown_remotes(&outcome) {
            waiting.extend(changes.iter().filter(|change| Key::new(&change.key).is_remote_url()).map(subject));
        }
        // A branch waits for the remote that it names.
        for change in changes.iter().filter(|change| Key::new(&change.key).is_branch_remote()) {
            if change.after.iter().any(|remote| waiting.contains(&format!("remote.{remote}"))) {
                waiting.insert(subject(change));
            }
        }
        changes.into_iter().partition(|change| !waiting.contains(&subject(change)))
    }

    /// Whether the change, which is part of `new`, could send the person's push to an address that they have not used.
    pub fn redirects(&self, change: &KeyChange, in_force: &Config, new: &Config) -> bool {
        let key = Key::new(&change.key);
        if key.is_remote_url() {
            let is_in_use = self.is_persons_remote(key.name) || is_followed(key.name, in_force);
            return is_in_use && !self.are_known(&change.after);
        }
        key.is_branch_remote() && !change.after.iter().all(|remote| self.leads_to_known(remote, new))
    }

    /// Whether remotes are left, and none leads where the person's did. git takes a sole remote as the default.
    pub fn has_only_unknown_remotes(&self, settings: &Config) -> bool {
        let keys = settings.keys().map(|key| Key::new(key));
        let remotes = Vec::from_iter(keys.filter(|key| key.is_remote_url()).map(|key| key.name));
        self.has_address() && !remotes.is_empty() && !remotes.iter().any(|name| self.leads_to_known(name, settings))
    }

    fn has_address(&self) -> bool {
        self.persons.iter().any(|known| known.starts_with("url."))
    }

    fn is_harmless(&self, change: &KeyChange, real: &Config, copy: &Config) -> bool {
        let mut values = change.before.iter().chain(&change.after);
        // A value that was not UTF-8 has lost bytes on its way here.
        values.all(|value| risk_of_value(&change.key, value) == Risk::Harmless && !value.contains('\u{fffd}'))
            && !self.redirects(change, real, copy)
    }

    /// A branch with no remote is pushed to `origin`, so a new remote of that name displaces the person's own.
    fn is_persons_remote(&self, name: &str) -> bool {
        self.persons.contains(&format!("remote.{name}")) || (name == "origin" && self.has_address())
    }

    /// `remote` is a remote's name or else an address, of which `.` is the repository itself.
    fn leads_to_known(&self, remote: &str, settings: &Config) -> bool {
        let fetch_is_known = match settings.get(&format!("remote.{remote}.url")) {
            Some(addresses) => self.are_known(addresses),
            None => remote == "." || self.persons.contains(&url(remote)),
        };
        fetch_is_known && self.are_known(&config::values(settings, &format!("remote.{remote}.pushurl")))
    }

    fn are_known(&self, addresses: &[String]) -> bool {
        addresses.iter().all(|address| self.persons.contains(&url(address)))
    }
}

/// Whether a branch is pushed to this remote or pulled from it.
fn is_followed(remote: &str, settings: &Config) -> bool {
    let names_remote = |key: &str| Key::new(key).is_branch_remote() || key == "remote.pushdefault";
    settings.iter().any(|(key, values)| names_remote(key) && values.iter().any(|value| value == remote))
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
