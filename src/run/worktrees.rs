//! Says how to allow a worktree beside the project, after git has failed to make one.
//!
//! The kernel reports no refused write. But git registers a worktree before it makes the folder, and takes that back
//! when it fails, which shows in the time of the register.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::layout::Layout;
use super::repository;
use crate::console;

pub struct Worktrees {
    register: PathBuf,
    names: BTreeSet<OsString>,
    modified: Option<SystemTime>,
    /// Where Claude Code makes its worktrees. It removes one that is unchanged, which leaves the same trace.
    claudes_folder: PathBuf,
    claudes_folder_modified: Option<SystemTime>,
}

impl Worktrees {
    /// A folder that is refused at the top of home is seen directly, and gets a notice of its own.
    pub fn before_session(layout: &Layout) -> Option<Self> {
        let repository = repository::around(layout)?;
        (repository.top.parent() != Some(&layout.home))
            .then(|| Self::read(&repository.git_dir.join("worktrees"), &repository.top.join(".claude/worktrees")))
    }

    fn read(register: &Path, claudes_folder: &Path) -> Self {
        let modified = |path: &Path| fs::symlink_metadata(path).and_then(|about| about.modified()).ok();
        Self {
            register: register.into(),
            names: fs::read_dir(register).into_iter().flatten().flatten().map(|entry| entry.file_name()).collect(),
            modified: modified(register),
            claudes_folder: claudes_folder.into(),
            claudes_folder_modified: modified(claudes_folder),
        }
    }

    pub fn tell_of_refusal(self) {
        let now = Self::read(&self.register, &self.claudes_folder);
        let has_trace = now.modified.is_some() && now.modified != self.modified && now.names == self.names;
        if has_trace && now.claudes_folder_modified == self.claudes_folder_modified {
            console::tell(
                "git may have tried to add a worktree where the session cannot write. To allow that, make the folder \
                 and add `--write FOLDER` to `garita run`",
            );
        }
    }
}
