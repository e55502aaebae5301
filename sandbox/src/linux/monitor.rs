//! What the warden does while the session runs: it keeps the mounts in place, and has the guard look at what changes.

use std::io::PipeReader;
use std::time::{Duration, Instant};

use garita_review::Guard;
use rustix::event::{PollFd, PollFlags, Timespec};

use super::covers::Covers;
use super::init::ToInit;
use super::protect::Protections;
use super::unseen_worktrees::UnseenWorktrees;
use super::watch::{Change, Watcher};
use crate::channel::Channel;
use crate::{Event, Report};

/// How often to look for what no watched folder announces.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Files are written in several steps, and git writes many at once. One look takes in this much of that.
const SETTLING: Duration = Duration::from_millis(50);

pub(super) struct Monitor<'a> {
    pub run: &'a Channel,
    pub init: &'a Channel,
    pub guard: &'a mut Guard,
    pub watcher: &'a mut Watcher,
    pub covers: Covers<'a>,
    pub protections: &'a mut Protections,
    pub worktrees: UnseenWorktrees<'a>,
}

impl Monitor<'_> {
    /// Returns when the other end of the pipe is closed.
    pub fn run_until(&mut self, ended: &PipeReader) {
        // What changed before its folder was watched has raised no event.
        self.mount();
        let mut next_poll = Instant::now() + POLL_INTERVAL;
        let mut next_look = None;
        loop {
            let wake =
                if self.guard.is_surveying() { Instant::now() } else { next_poll.min(next_look.unwrap_or(next_poll)) };
            if self.wait(ended, wake) {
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
            if self.guard.take_news() {
                let _ = self.run.send(&Report::Event(Event::Reviews));
            }
        }
    }

    /// Waits for a change, or until the time. Gives whether the session has ended.
    fn wait(&self, ended: &PipeReader, until: Instant) -> bool {
        let mut sources = vec![PollFd::new(ended, PollFlags::IN)];
        sources.extend(self.watcher.descriptor().map(|changes| PollFd::from_borrowed_fd(changes, PollFlags::IN)));
        let timeout = Timespec::try_from(until.saturating_duration_since(Instant::now())).ok();
        rustix::event::poll(&mut sources, timeout.as_ref()).is_ok() && !sources[0].revents().is_empty()
    }

    fn take_changes(&mut self) {
        let mut is_mount_due = false;
        for change in self.watcher.take_changes() {
            match change {
                Change::Entry { path, is_new_folder } => {
                    is_mount_due |= self.covers.cares_about(&path) || self.protections.cares_about(&path);
                    is_mount_due |= UnseenWorktrees::cares_about(&path);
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
        self.worktrees.watch(self.watcher);
        for worktree in self.worktrees.due() {
            let _ = self.init.send(&ToInit::StandIn(worktree));
        }
    }
}
