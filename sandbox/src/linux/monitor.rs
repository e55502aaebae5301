//! What the warden does while the session runs: it keeps the mounts in place, and has the guard look at what changes.

use std::io::PipeReader;
use std::time::{Duration, Instant};

use garita_review::Guard;

use super::covers::Covers;
use super::init::ToInit;
use super::protect::Protections;
use super::watch::{Change, POLL_INTERVAL, Watcher, wait_for_change};
use super::worktree_watch::WorktreeWatch;
use crate::channel::Channel;
use crate::{Event, Report};

/// Files are written in several steps, and git writes many at once. One look takes in this much of that.
const SETTLING: Duration = Duration::from_millis(50);

pub(super) struct Monitor<'a, 'session> {
    pub run: &'a Channel,
    pub init: &'a Channel,
    pub guard: &'a mut Guard,
    pub watcher: &'a mut Watcher,
    pub covers: Covers<'a>,
    pub protections: &'a mut Protections,
    pub worktrees: &'a WorktreeWatch<'session>,
}

impl Monitor<'_, '_> {
    /// Returns when the other end of the pipe is closed.
    pub fn run_until(&mut self, ended: &PipeReader) {
        let worktrees = self.worktrees;
        std::thread::scope(|scope| {
            scope.spawn(|| worktrees.run_until(ended));
            self.watch_until(ended);
        });
    }

    fn watch_until(&mut self, ended: &PipeReader) {
        // What changed before its folder was watched has raised no event.
        self.mount();
        let mut next_poll = Instant::now() + POLL_INTERVAL;
        let mut next_look = None;
        loop {
            let wake =
                if self.guard.is_surveying() { Instant::now() } else { next_poll.min(next_look.unwrap_or(next_poll)) };
            if wait_for_change(self.watcher.descriptor(), ended, wake) {
                return;
            }
            self.take_changes();
            if Instant::now() >= next_poll {
                self.mount();
                if self.watcher.shortage().is_some() {
                    self.guard.notice_top();
                }
                next_poll = Instant::now() + POLL_INTERVAL;
            }
            if self.guard.is_look_due() && *next_look.get_or_insert(Instant::now() + SETTLING) <= Instant::now() {
                next_look = None;
                self.guard.look(self.watcher);
            }
            if self.guard.is_surveying() {
                self.guard.survey(self.watcher);
                if !self.guard.is_surveying() {
                    self.watcher.make_room();
                }
            }
            self.worktrees.cover(self.guard.take_git_dirs());
            if self.guard.take_news() {
                let _ = self.run.send(&Report::Event(Event::Reviews));
            }
        }
    }

    fn take_changes(&mut self) {
        let mut is_mount_due = false;
        for change in self.watcher.take_changes() {
            match change {
                Change::Entry { path, is_new_folder } => {
                    is_mount_due |= self.covers.cares_about(&path) || self.protections.cares_about(&path);
                    self.guard.notice(&path, is_new_folder);
                }
                Change::Lost => {
                    is_mount_due = true;
                    self.guard.notice_everything();
                }
            }
        }
        if is_mount_due {
            self.mount();
        }
    }

    fn mount(&mut self) {
        let protections = self.protections.due().into_iter().map(ToInit::Protect);
        for order in protections.chain(self.covers.due().into_iter().map(ToInit::Cover)) {
            // An init that is gone needs no mounts.
            let _ = self.init.send(&order);
        }
    }
}
