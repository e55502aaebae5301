//! Watches the worktrees of each repository in the project, so that git prunes none only because it cannot see it.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use garita_review::{Detail, Watch};

use super::init::ToInit;
use super::own_worktrees::{LOCK, OwnWorktrees, PARTS};
use super::unseen_worktrees::UnseenWorktrees;
use super::watch::{Change, Watcher};
use crate::Plan;
use crate::channel::Channel;
use crate::state::worktrees::{REGISTER, records_of};

pub(super) struct WorktreeWatch<'a> {
    init: &'a Channel,
    state: Mutex<Watched<'a>>,
}

struct Watched<'a> {
    unseen: UnseenWorktrees<'a>,
    own: OwnWorktrees<'a>,
    watcher: Watcher,
    git_dirs: BTreeSet<PathBuf>,
    /// Those of them that have had a linked worktree. A project may have thousands that have not.
    with_worktrees: BTreeSet<PathBuf>,
}

impl<'a> WorktreeWatch<'a> {
    pub fn new(plan: &'a Plan, unseen: UnseenWorktrees<'a>, init: &'a Channel) -> Self {
        let watched = Watched {
            unseen,
            own: OwnWorktrees::new(plan),
            watcher: Watcher::new(),
            git_dirs: BTreeSet::new(),
            with_worktrees: BTreeSet::new(),
        };
        Self { init, state: Mutex::new(watched) }
    }

    /// Covers the worktrees of these repositories, now and from now on.
    pub fn cover(&self, git_dirs: BTreeSet<PathBuf>) {
        for git_dir in git_dirs {
            let mut watched = self.lock();
            // Each folder is watched before it is listed, so that no new worktree slips between the two.
            watched.watcher.watch(&git_dir, Detail::AllChanges);
            watched.watcher.watch(&git_dir.join(REGISTER), Detail::AllChanges);
            let records = records_of(&git_dir);
            for record in &records {
                watched.watcher.watch(record, Detail::AllChanges);
            }
            if !records.is_empty() {
                watched.with_worktrees.insert(git_dir.clone());
            }
            watched.git_dirs.insert(git_dir);
            watched.own.keep(&records);
            for worktree in watched.unseen.due(records) {
                // An init that is gone needs no mounts.
                let _ = self.init.send(&ToInit::StandIn(worktree));
            }
        }
    }

    /// Adds folders to this inotify, since a user may have only a few of those. Gives its descriptor.
    pub fn also_watch(&self, folders: impl IntoIterator<Item = PathBuf>) -> Option<OwnedFd> {
        let mut watched = self.lock();
        for folder in folders {
            watched.watcher.watch(&folder, Detail::NewEntries);
        }
        watched.watcher.descriptor()?.try_clone_to_owned().ok()
    }

    pub fn take_changes(&self) -> Vec<Change> {
        self.lock().watcher.take_changes()
    }

    /// Covers the worktrees that the changes concern. A poll takes in those that no change announces.
    pub fn follow(&self, changes: &[Change], is_poll: bool) {
        let mut watched = self.lock();
        let mut due = watched.changed_git_dirs(changes);
        if is_poll {
            // A worktree can come back with no change in its repository, as when its disk is mounted.
            let is_blind = watched.watcher.shortage().is_some();
            due.extend(if is_blind { watched.git_dirs.clone() } else { watched.with_worktrees.clone() });
        }
        if !due.is_empty() {
            watched.own.restore_pruned();
        }
        drop(watched);
        self.cover(due);
    }

    fn lock(&self) -> MutexGuard<'_, Watched<'a>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Watched<'_> {
    fn changed_git_dirs(&self, changes: &[Change]) -> BTreeSet<PathBuf> {
        let mut changed = BTreeSet::new();
        for change in changes {
            match change {
                Change::Entry { path, .. } => changed.extend(self.git_dir_that_lists(path)),
                Change::Lost => return self.git_dirs.clone(),
            }
        }
        changed
    }

    /// git writes a new record's `commondir` after the worktree's `.git`, and keeps the record locked until later.
    fn git_dir_that_lists(&self, changed: &Path) -> Option<PathBuf> {
        let is_part = PARTS.iter().chain([&LOCK]).any(|part| changed.ends_with(part));
        let registers = changed.ancestors().take(if is_part { 3 } else { 2 }).filter(|path| path.ends_with(REGISTER));
        registers.filter_map(Path::parent).find(|git_dir| self.git_dirs.contains(*git_dir)).map(Into::into)
    }
}
