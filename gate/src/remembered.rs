//! The shells in which a person has typed the passphrase.

use std::time::Duration;

use garita_caller::{Process, Shell};
use parking_lot::Mutex;

use crate::secrets::Authority;

#[derive(Default)]
pub(crate) struct RememberedShells(Mutex<Vec<Remembered>>);

pub(crate) struct Remembered {
    pub shell: Shell,
    /// The command at which it was typed.
    pub command: Process,
    /// A lock or a new passphrase voids this.
    pub authority: Authority,
    pub typed_at: Duration,
    /// What the policy allowed then. A later policy can only shorten it.
    pub lifetime: Duration,
}

impl RememberedShells {
    pub fn add(&self, new: Remembered) {
        let mut shells = self.0.lock();
        shells.retain(|known| known.shell != new.shell && known.shell.is_running());
        shells.push(new);
    }

    /// `longest` is what the policy allows now.
    pub fn find(&self, shell: &Shell, command: Process, now: Duration, longest: Duration) -> Option<Authority> {
        let shells = self.0.lock();
        let known = shells.iter().find(|known| known.shell == *shell)?;
        let is_fresh = now < known.typed_at.saturating_add(known.lifetime.min(longest));
        // A program that was running already may have been lying in wait for the passphrase.
        let came_later = command.started >= known.command.started;
        (is_fresh && came_later).then(|| known.authority.clone())
    }
}
