//! Has the guard look at what changes while the session runs.

use std::io::PipeReader;
use std::time::{Duration, Instant};

use garita_review::Guard;

use super::watch::{Change, POLL_INTERVAL, Watcher, wait_for_change};
use super::worktree_watch::WorktreeWatch;
use crate::channel::Channel;
use crate::{Event, Report};

/// Files are written in several steps, and git writes many at once. One look takes in this much of that.
const SETTLING: Duration = Duration::from_millis(50);

pub(super) struct Monitor<'a, 'session> {
    pub run: &'a Channel,
    pub guard: &'a mut Guard,
    pub watcher: &'a mut Watcher,
    pub worktrees: &'a WorktreeWatch<'session>,
}

impl Monitor<'_, '_> {
    /// Returns when the other end of the pipe is closed.
    pub fn run_until(&mut self, ended: &PipeReader) {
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
        for change in self.watcher.take_changes() {
            match change {
                Change::Entry { path, is_new_folder, .. } => self.guard.notice(&path, is_new_folder),
                Change::Lost => self.guard.notice_everything(),
            }
        }
    }
}
