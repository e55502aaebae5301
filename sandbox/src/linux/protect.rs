//! Mounts the sessions' own copies over the settings and hooks of the project's repository.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use garita_review::{MountPoint, PrivateGit};
use serde::{Deserialize, Serialize};

use super::covers::FileId;
use super::mounts::Mount;
use super::tree::{COPIES, PROPS, SETTINGS, Tree};

/// Each has the real path.
#[derive(Serialize, Deserialize)]
pub(super) enum Protection {
    /// The folder that the link over `config` leads into.
    Settings(PathBuf),
    Config(PathBuf),
    Hooks(PathBuf),
}

/// Works out when the mounts are needed. One falls away when its file is replaced from outside, as `git config` does.
pub(super) struct Protections {
    private: Option<PrivateGit>,
    mount_point: Option<MountPoint>,
    /// The file that each path led to when it was last mounted over.
    mounted: HashMap<PathBuf, FileId>,
}

impl Protections {
    pub fn new(private: Option<PrivateGit>) -> Self {
        Self { private, mount_point: None, mounted: HashMap::new() }
    }

    /// Those that are needed and have not been given before. A link is left alone: it is guarded where it leads.
    pub fn due(&mut self) -> Vec<Protection> {
        let mut due = Vec::new();
        let Some(private) = &self.private else { return due };
        let settings = private.git_dir().join(PrivateGit::SETTINGS);
        let config = private.git_dir().join(PrivateGit::CONFIG);
        let hooks = private.git_dir().join(PrivateGit::HOOKS);
        let has_config = is_file(&config) && is_file(&private.settings().join(PrivateGit::CONFIG));
        if has_config && !self.mount_point.as_ref().is_some_and(MountPoint::is_in_place) {
            self.mount_point = private.hold_mount_point().ok();
        }
        let has_hooks = is_folder(&hooks) && is_folder(&private.copies().join(PrivateGit::HOOKS));
        if has_config && self.mount_point.is_some() {
            due.extend(self.if_new(settings).map(Protection::Settings));
            due.extend(self.if_new(config).map(Protection::Config));
        }
        if has_hooks {
            due.extend(self.if_new(hooks).map(Protection::Hooks));
        }
        due
    }

    /// The folders in which a change may make a mount due, and the one in which sessions save their settings.
    pub fn folders(&self) -> Vec<PathBuf> {
        self.private.iter().flat_map(|private| [private.git_dir().into(), private.settings()]).collect()
    }

    /// Makes the path's mount due again. Gives whether it needs one.
    pub fn forget(&mut self, replaced: &Path) -> bool {
        self.mounted.remove(replaced);
        let names = [PrivateGit::SETTINGS, PrivateGit::CONFIG, PrivateGit::HOOKS];
        self.private.iter().any(|private| names.iter().any(|name| private.git_dir().join(name) == replaced))
    }

    /// Keeps each version of the sessions' settings as soon as git has saved it.
    pub fn keep_if_settings(&self, replaced: &Path) {
        if let Some(private) = &self.private
            && replaced == private.settings().join(PrivateGit::CONFIG)
        {
            private.keep_settings();
        }
    }

    fn if_new(&mut self, path: PathBuf) -> Option<PathBuf> {
        let id = FileId::of(&fs::symlink_metadata(&path).ok()?);
        (self.mounted.insert(path.clone(), id) != Some(id)).then_some(path)
    }
}

fn is_file(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|about| about.is_file())
}

fn is_folder(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|about| about.is_dir())
}

impl Tree<'_> {
    pub fn protect(&self, protection: &Protection) -> io::Result<()> {
        match protection {
            Protection::Settings(path) => self.mount_over(path, || Mount::clone_of(SETTINGS.as_ref())),
            Protection::Config(path) => self.mount_over(path, || self.link_to_config()),
            Protection::Hooks(path) => {
                self.mount_over(path, || Mount::clone_of(&Path::new(COPIES).join(PrivateGit::HOOKS)))
            }
        }
    }

    /// git saves its settings by renaming, which fails on a mount point. It follows a link, though, and renames there.
    fn link_to_config(&self) -> io::Result<Mount> {
        let name = PrivateGit::CONFIG;
        match rustix::fs::symlinkat(PrivateGit::config_link(), &self.props, name) {
            Ok(()) | Err(rustix::io::Errno::EXIST) => Mount::clone_of(&Path::new(PROPS).join(name)),
            Err(error) => Err(error.into()),
        }
    }
}
