//! Finds what a session's programs need to see: the folders on `PATH`, and where the dotfiles' links lead.

use std::fs;
use std::path::{Path, PathBuf};

use super::layout::Layout;
use crate::paths::{candidates, is_within, search_path};

/// What the programs in a `bin` folder look for beside it.
const BESIDE_BIN: [&str; 6] = ["lib", "lib64", "libexec", "include", "share", "conf"];
/// A folder with one of these is all one toolchain.
const TOOLCHAIN_MARKS: [&str; 4] = ["pyvenv.cfg", "conda-meta", "go.env", "release"];

#[derive(Clone, Copy)]
pub struct Reach<'a> {
    /// An earlier session may have left links in these.
    pub writable: &'a [PathBuf],
}

impl Reach<'_> {
    /// Where a path leads, unless it leaves the writable folders through a link in them.
    pub fn resolve(self, path: &Path) -> Option<PathBuf> {
        let target = fs::canonicalize(path).ok()?;
        (self.is_writable(&target) || !self.has_doubtful_link(&std::path::absolute(path).ok()?)).then_some(target)
    }

    /// It ends, since the path has been resolved and so has no loop.
    fn has_doubtful_link(self, path: &Path) -> bool {
        path.ancestors().any(|part| {
            let folder = || fs::canonicalize(part.parent()?).ok();
            let Some((next, folder)) = fs::read_link(part).ok().and_then(|next| Some((next, folder()?))) else {
                return false;
            };
            self.is_writable(&folder) || self.has_doubtful_link(&folder.join(next))
        })
    }

    pub fn is_writable(self, path: &Path) -> bool {
        is_within(path, self.writable)
    }

    /// A folder on `PATH` is shown where it really is, and the links that lead there may be out of sight.
    pub fn as_shown(self, folder: PathBuf) -> PathBuf {
        self.resolve(&folder).filter(|_| folder.is_absolute() && !self.is_writable(&folder)).unwrap_or(folder)
    }

    /// The folders on `PATH`, with what their programs need.
    pub fn on_path(self) -> Vec<PathBuf> {
        let folders =
            search_path().into_iter().filter(|folder| folder.is_absolute()).filter_map(|folder| self.resolve(&folder));
        folders.flat_map(|folder| self.surroundings(&folder).into_iter().chain([folder])).collect()
    }

    fn surroundings(self, bin: &Path) -> Vec<PathBuf> {
        let Some(parent) = bin.parent() else { return Vec::new() };
        if parent.ends_with("node_modules") || TOOLCHAIN_MARKS.iter().any(|mark| parent.join(mark).exists()) {
            return vec![parent.into()];
        }
        BESIDE_BIN.iter().filter(|_| bin.ends_with("bin")).filter_map(|name| self.resolve(&parent.join(name))).collect()
    }

    /// The program itself, or all of the packages that it was installed with.
    pub fn installation(self, command: &Path) -> Vec<PathBuf> {
        let found = candidates(command).into_iter().find(|file| file.is_file());
        let Some(program) = found.and_then(|file| self.resolve(&file)) else { return Vec::new() };
        let packages = program.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
        [packages.unwrap_or(&program).into()]
            .into_iter()
            .chain(self.surroundings(program.parent().unwrap_or(&program)))
            .collect()
    }

    /// Where the dotfiles that are links lead, as stow and its like make them.
    pub fn link_targets(self, layout: &Layout) -> Vec<PathBuf> {
        let folders =
            [".config", ".config/git", ".config/fish", ".cargo", ".claude", ".codex", ".gemini", ".local/bin"];
        let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        let dotfiles =
            entries(layout.home.clone()).filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"."));
        let links = dotfiles.chain(folders.iter().flat_map(|folder| layout.usual_place(folder)).flat_map(entries));
        links
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
            .filter_map(|link| self.resolve(&link.path()))
            .collect()
    }
}
