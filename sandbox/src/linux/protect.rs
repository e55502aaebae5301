//! Mounts the sessions' own copies over the settings and hooks of the project's repository.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use garita_review::PrivateGit;
use serde::{Deserialize, Serialize};

use super::covers::FileId;
use super::mounts::Mount;
use super::tree::{COPIES, PROPS, Tree};

/// Each has the real path.
#[derive(Serialize, Deserialize)]
pub(super) enum Protection {
    Config(PathBuf),
    Hooks(PathBuf),
}

/// Works out when the mounts are needed. One falls away when its file is replaced from outside, as `git config` does.
pub(super) struct Protections {
    private: Option<PrivateGit>,
    /// The file that each path led to when it was last mounted over.
    mounted: HashMap<PathBuf, FileId>,
}

impl Protections {
    pub fn new(private: Option<PrivateGit>) -> Self {
        Self { private, mounted: HashMap::new() }
    }

    /// Those that are needed and have not been given before. A link is left alone: it is guarded where it leads.
    pub fn due(&mut self) -> Vec<Protection> {
        let mut due = Vec::new();
        due.extend(self.if_new(PrivateGit::CONFIG, fs::Metadata::is_file).map(Protection::Config));
        due.extend(self.if_new(PrivateGit::HOOKS, fs::Metadata::is_dir).map(Protection::Hooks));
        due
    }

    pub fn cares_about(&self, changed: &Path) -> bool {
        self.mounted.contains_key(changed)
    }

    fn if_new(&mut self, name: &str, is_right_kind: fn(&fs::Metadata) -> bool) -> Option<PathBuf> {
        let private = self.private.as_ref()?;
        let path = private.git_dir().join(name);
        let about = fs::symlink_metadata(&path).ok().filter(is_right_kind)?;
        fs::symlink_metadata(private.copies().join(name)).ok().filter(is_right_kind)?;
        let id = FileId::of(&about);
        (self.mounted.insert(path.clone(), id) != Some(id)).then_some(path)
    }
}

impl Tree<'_> {
    pub fn protect(&self, protection: &Protection) -> io::Result<()> {
        match protection {
            Protection::Config(path) => self.mount_over(path, || self.link_to_config(path)),
            Protection::Hooks(path) => {
                self.mount_over(path, || Mount::clone_of(&Path::new(COPIES).join(PrivateGit::HOOKS)))
            }
        }
    }

    /// git saves its settings by renaming, which fails on a mount point. It follows a link, though, and renames there.
    fn link_to_config(&self, path: &Path) -> io::Result<Mount> {
        let name = PrivateGit::CONFIG;
        // Relative, so that it also leads there while an agent's own sandbox builds its tree under another root.
        let up: PathBuf = path.components().skip(2).map(|_| "..").collect();
        match rustix::fs::symlinkat(up.join(&COPIES[1..]).join(name), &self.props, name) {
            Ok(()) | Err(rustix::io::Errno::EXIST) => Mount::clone_of(&Path::new(PROPS).join(name)),
            Err(error) => Err(error.into()),
        }
    }
}
