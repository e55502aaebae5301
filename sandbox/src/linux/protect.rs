//! Mounts the guard's protections.

use std::io;
use std::path::{Path, PathBuf};

use super::mounts::Mount;
use super::tree::{COPIES, PROPS, Tree};
use crate::guard::Protection;

impl Tree<'_> {
    pub fn protect(&self, path: &Path, protection: &Protection) -> io::Result<()> {
        self.mount_over(path, || match protection {
            Protection::Pin => Mount::clone_of(path),
            Protection::ReadOnly => Mount::clone_of(path)?.read_only(),
            Protection::Copy(copy) => self.link_to_copy(path, copy),
            Protection::Scratch(copy) => Mount::clone_of(&Path::new(COPIES).join(copy.file_name().unwrap_or_default())),
        })
    }

    /// git saves its settings by renaming, which fails on a mount point. It follows a link, though, and renames there.
    fn link_to_copy(&self, path: &Path, copy: &Path) -> io::Result<Mount> {
        let name = copy.file_name().unwrap_or_default();
        // Relative, so that it also leads there while an agent's own sandbox builds its tree under another root.
        let up: PathBuf = path.components().skip(2).map(|_| "..").collect();
        match rustix::fs::symlinkat(up.join(&COPIES[1..]).join(name), &self.props, name) {
            Ok(()) | Err(rustix::io::Errno::EXIST) => Mount::clone_of(&Path::new(PROPS).join(name)),
            Err(error) => Err(error.into()),
        }
    }
}
