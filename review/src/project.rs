//! What one session can write, and so what is guarded for it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::presets::{self, FILES, GuardedFile};

/// Paths are absolute, with no links in them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Project {
    /// The folders that the session really writes.
    pub roots: Vec<PathBuf>,
    /// What the session cannot see. It is never read, so that no review shows it.
    pub hidden: Vec<PathBuf>,
    /// The repository of the working folder.
    pub repository: Option<Repository>,
    pub home: PathBuf,
    /// A git that the session cannot have written.
    pub git: Option<PathBuf>,
    /// Whether the session can write one of the [`crate::trust_records`].
    pub reaches_trust_records: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Repository {
    /// The top of the work tree.
    pub top: PathBuf,
    /// The folder with the settings and hooks, which a repository's worktrees share.
    pub git_dir: PathBuf,
}

impl Project {
    pub(crate) fn root_of(&self, path: &Path) -> Option<&PathBuf> {
        self.roots.iter().find(|root| path.starts_with(root))
    }

    pub(crate) fn contains(&self, path: &Path) -> bool {
        self.root_of(path).is_some() && !self.hidden.iter().any(|hidden| path.starts_with(hidden))
    }

    pub(crate) fn is_in_package(&self, path: &Path) -> bool {
        let relative = self.root_of(path).and_then(|root| path.strip_prefix(root).ok());
        relative.is_some_and(presets::is_in_package)
    }

    pub(crate) fn guarded_files(&self) -> impl Iterator<Item = &'static GuardedFile> + use<> {
        let reaches_trust_records = self.reaches_trust_records;
        FILES.files.iter().filter(move |file| file.trust_records.is_empty() || reaches_trust_records)
    }
}
