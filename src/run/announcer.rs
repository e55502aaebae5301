//! Tells the person and the daemon of a session's reviews.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use garita_admin::protocol::ReviewScope;
use garita_gate::Home;
use garita_review::Review;

use crate::reviews::{Reviews, update_cards};

/// A file that keeps changing gets a new card no more often than this.
const CARD_INTERVAL: Duration = Duration::from_secs(1);

pub struct Announcer {
    home: Home,
    /// The folders that the session writes.
    roots: Vec<PathBuf>,
    changes: SyncSender<()>,
    named_at_launch: OnceLock<Vec<Review>>,
}

impl Announcer {
    pub fn new(home: Home, roots: Vec<PathBuf>) -> Self {
        let (changes, changed) = mpsc::sync_channel(1);
        let scope = ReviewScope { roots: roots.clone(), has_ended: false };
        let daemons_home = home.clone();
        // On a thread, so that a slow daemon never holds up the session's signals.
        std::thread::spawn(move || {
            for () in changed {
                update_cards(&daemons_home, scope.clone());
                std::thread::sleep(CARD_INTERVAL);
            }
        });
        Self { home, roots, changes, named_at_launch: OnceLock::new() }
    }

    pub fn at_launch(&self) {
        if !self.named_at_launch.get_or_init(|| Reviews::new(&self.home).name_unanswered(&[])).is_empty() {
            self.on_change();
        }
    }

    /// It prints nothing.
    pub fn on_change(&self) {
        // If one is waiting already, that serves for both.
        let _ = self.changes.try_send(());
    }

    /// `had_changes` says that cards may be open which the last look has settled.
    pub fn at_end(&self, had_changes: bool) {
        let named = self.named_at_launch.get().map_or(&[][..], Vec::as_slice);
        if !Reviews::new(&self.home).name_unanswered(named).is_empty() || had_changes {
            update_cards(&self.home, ReviewScope { roots: self.roots.clone(), has_ended: true });
        }
    }
}
