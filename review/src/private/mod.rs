//! The sessions' own copy of a repository's settings and hooks. All sessions of the repository share one, and it lasts.
//!
//! Each side's changes are found by comparing it with the real files as they were at the last merge. The person's
//! changes reach the copy. The sessions' harmless changes reach the real files, and the rest are offered for review.

mod config;
mod hooks;
mod merge;
mod mount_point;
mod owners;
mod recovery;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::encoded;
use crate::files::{self, Version};
use crate::git::Git;
use crate::project::Project;
use crate::store::{self, Store};
use merge::Merge;
pub use mount_point::MountPoint;
pub(crate) use owners::Owners;

pub struct PrivateGit {
    git_dir: PathBuf,
    root: PathBuf,
    git: Option<PathBuf>,
    /// Holds the record of the last merge, and beside it the folders that sessions write.
    folder: PathBuf,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct LastMerge {
    config: config::Merged,
    /// The real hooks, by their paths within the folder.
    #[serde(with = "encoded::path_map")]
    hooks: BTreeMap<PathBuf, Version>,
}

impl PrivateGit {
    pub const CONFIG: &str = "config";
    pub const HOOKS: &str = "hooks";
    /// The folder in the git folder where sessions see [`Self::settings`]. Outside, it is a [`MountPoint`].
    pub const SETTINGS: &str = "garita-session";

    /// Where a session's `config` leads. It stays within the git folder, so a copy of that has settings of its own.
    pub fn config_link() -> PathBuf {
        Path::new(Self::SETTINGS).join(Self::CONFIG)
    }

    /// `None` if the working folder is in no repository.
    pub fn of(project: &Project, store: &Store) -> Option<Self> {
        let git_dir = project.repository.as_ref()?.git_dir.clone();
        let root = project.root_of(&git_dir)?.clone();
        let folder = store.path().join("private").join(store::name_for(&git_dir, &()));
        Some(Self { git_dir, root, git: project.git.clone(), folder })
    }

    pub fn git_dir(&self) -> &Path {
        &self.git_dir
    }

    /// The folder with the copy of [`Self::HOOKS`]. Sessions write it, so it is not trusted.
    pub fn copies(&self) -> PathBuf {
        self.folder.join("copies")
    }

    /// The same for [`Self::CONFIG`].
    pub fn settings(&self) -> PathBuf {
        self.folder.join("settings")
    }

    /// Readies the copies for a session that is about to start. Gives what to tell the person.
    pub fn prepare(&self, store: &Store) -> Vec<String> {
        let git = Git::new(self.git.clone());
        let mut notices = Vec::new();
        let mut prepare = || {
            store.folder(self.copies())?;
            store.folder(self.settings())?;
            // Without this folder there would be nowhere to show the sessions' hooks.
            let _ = files::make_folder(&self.git_dir.join(Self::HOOKS));
            config::mend(&self.merging(store, &git, &self.settings(), Self::CONFIG))?;
            self.merge(store, &git, &mut notices)
        };
        if let Err(error) = prepare() {
            notices.push(self.failure(&error));
        }
        notices
    }

    /// Call it whenever the sessions' settings have been saved, so that they outlast a save that goes wrong.
    pub fn keep_settings(&self) {
        // The last merge's record still serves.
        let _ = recovery::keep(&self.settings().join(Self::CONFIG));
    }

    pub fn hold_mount_point(&self) -> io::Result<MountPoint> {
        MountPoint::hold(self.git_dir.join(Self::SETTINGS))
    }

    /// For a session that was killed before it could let go of its [`MountPoint`].
    pub(crate) fn remove_unused_mount_point(&self) {
        mount_point::remove_if_unused(&self.git_dir.join(Self::SETTINGS));
    }

    pub(crate) fn failure(&self, error: &io::Error) -> String {
        let place = self.git_dir.display();
        format!("cannot merge the sessions' git settings with those in {place} ({error}); the next session tries again")
    }

    pub(crate) fn merge(&self, store: &Store, git: &Git, notices: &mut Vec<String>) -> io::Result<()> {
        // Where there are no mounts, the copies are never prepared.
        if !files::is_folder(&self.git_dir) || !files::is_folder(&self.settings()) {
            return Ok(());
        }
        let _lock = store::lock(&self.folder.join("lock"))?;
        let record = self.folder.join("last-merge");
        let old: LastMerge = store::load(&record).unwrap_or_default();
        let mut new = old.clone();
        let settings =
            config::merge(&self.merging(store, git, &self.settings(), Self::CONFIG), &mut new.config, notices);
        let hooks = hooks::merge(&self.merging(store, git, &self.copies(), Self::HOOKS), &mut new.hooks);
        if new != old {
            store.save(&record, &new)?;
        }
        settings.and(hooks)
    }

    fn merging<'a>(&'a self, store: &'a Store, git: &'a Git, copies: &Path, name: &str) -> Merge<'a> {
        Merge { store, git, root: &self.root, real: self.git_dir.join(name), copy: copies.join(name) }
    }
}
