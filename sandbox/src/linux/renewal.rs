//! Renews the mounts that fall away, or become due, while the session runs.
//!
//! The session sees a replaced file until it is covered again, and git keeps a new worktree locked only while it checks
//! the files out. So this has a thread and an inotify apart from the guard's, and never waits for a look.

use std::io::PipeReader;
use std::path::PathBuf;
use std::time::Instant;

use super::covers::Covers;
use super::init::ToInit;
use super::protect::Protections;
use super::watch::{Change, POLL_INTERVAL, wait_for_change};
use super::worktree_watch::WorktreeWatch;
use crate::channel::Channel;

pub(super) struct Renewal<'a, 'session> {
    pub init: &'a Channel,
    pub covers: Covers<'a>,
    pub protections: &'a mut Protections,
    pub worktrees: &'a WorktreeWatch<'session>,
}

impl Renewal<'_, '_> {
    /// Returns when the other end of the pipe is closed.
    pub fn run_until(&mut self, ended: &PipeReader) {
        let inotify = self.worktrees.also_watch(self.folders());
        // What changed before its folder was watched has raised no event.
        self.mount();
        let mut next_poll = Instant::now() + POLL_INTERVAL;
        while !wait_for_change(inotify.as_ref(), ended, next_poll) {
            let changes = self.worktrees.take_changes();
            let is_poll = Instant::now() >= next_poll;
            if is_poll {
                // A folder may have been replaced, and its watch is then gone.
                self.worktrees.also_watch(self.folders());
                next_poll = Instant::now() + POLL_INTERVAL;
            }
            if self.note_replaced(&changes) || is_poll {
                self.mount();
            }
            self.worktrees.follow(&changes, is_poll);
        }
    }

    fn folders(&self) -> Vec<PathBuf> {
        self.covers.folders().into_iter().chain(self.protections.folders()).collect()
    }

    /// A path can lose its mount and get the same file back, so the event counts and not the file. Gives whether a
    /// mount may be due.
    fn note_replaced(&mut self, changes: &[Change]) -> bool {
        let mut is_due = false;
        for change in changes {
            match change {
                Change::Entry { path, is_new: true, .. } => {
                    self.protections.keep_if_settings(path);
                    is_due |= self.covers.forget(path);
                    is_due |= self.protections.forget(path);
                }
                Change::Entry { .. } => {}
                Change::Lost => is_due = true,
            }
        }
        is_due
    }

    fn mount(&mut self) {
        let protections = self.protections.due().into_iter().map(ToInit::Protect);
        for order in protections.chain(self.covers.due().into_iter().map(ToInit::Cover)) {
            // An init that is gone needs no mounts.
            let _ = self.init.send(&order);
        }
    }
}
