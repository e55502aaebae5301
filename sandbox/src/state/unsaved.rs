//! Keeps what a session wrote and no later session gets, and tells the person where it is.

use std::io;
use std::path::{Path, PathBuf};

use super::files;

/// The folder in the state that holds what the person has been told of, by session.
pub(super) const UNSAVED: &str = "unsaved";
/// The same for files of caches, of which nobody is told.
pub(super) const OUTDATED: &str = "outdated";
const NAMED_PATHS: usize = 6;
/// What agents keep among their settings for their own use. Naming those would hide a setting that was replaced.
const SCRATCH_EXTENSIONS: [&str; 7] = ["lock", "log", "pid", "sock", "sqlite", "sqlite-shm", "sqlite-wal"];
const SCRATCH_FOLDERS: [&str; 6] = [".tmp", "tmp", "log", "cache", "shell_snapshots", "shell-snapshots"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reason {
    /// It lies where nothing carries over.
    NotCarried,
    /// The person or another session has a newer version.
    Superseded,
    /// It is part of a cache, and not worth a notice.
    Outdated,
}

pub(super) struct Unsaved {
    home: PathBuf,
    folder: PathBuf,
    folder_for_caches: PathBuf,
    taken: Vec<(PathBuf, Reason)>,
    refused_folders: Vec<PathBuf>,
}

fn is_scratch(relative: &Path) -> bool {
    relative.extension().is_some_and(|extension| SCRATCH_EXTENSIONS.iter().any(|known| extension == *known))
        || relative.iter().skip(1).any(|part| SCRATCH_FOLDERS.iter().any(|known| part == *known))
}

impl Unsaved {
    pub fn new(state: &Path, session: &Path, home: &Path) -> Self {
        Self {
            home: home.into(),
            folder: files::counterpart(session, &state.join(UNSAVED)),
            folder_for_caches: files::counterpart(session, &state.join(OUTDATED)),
            taken: Vec::new(),
            refused_folders: Vec::new(),
        }
    }

    /// Moves `written` here, under the name of the real path. A second version goes into a numbered folder.
    pub fn take(&mut self, written: &Path, real: &Path, reason: Reason) -> io::Result<()> {
        if files::about(written).is_some_and(|about| files::is_whiteout(&about)) {
            return files::remove(written);
        }
        let folder = if reason == Reason::Outdated { &self.folder_for_caches } else { &self.folder };
        let relative = real.strip_prefix(&self.home).or(real.strip_prefix("/")).unwrap_or(real);
        for version in 1.. {
            let target =
                if version == 1 { folder.join(relative) } else { folder.join(version.to_string()).join(relative) };
            let in_the_way = |_: &Path| Err(io::ErrorKind::AlreadyExists.into());
            match files::make_folders(folder, target.parent().unwrap_or(folder), in_the_way) {
                Ok(()) if files::about(&target).is_none() => {
                    files::rename(written, &target)?;
                    break;
                }
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
        }
        if reason != Reason::Superseded || !is_scratch(relative) {
            self.taken.push((real.into(), reason));
        }
        Ok(())
    }

    /// Takes the git worktrees in `folder`, which the session knew as `real`, down to a depth.
    pub fn take_worktrees(&mut self, folder: &Path, real: &Path, depth: usize) -> io::Result<()> {
        for entry in files::own_entries(folder)?.into_iter().filter(|entry| files::is_folder(entry)) {
            let real = files::counterpart(&entry, real);
            if is_worktree(&entry) {
                self.take(&entry, &real, Reason::NotCarried)?;
            } else if depth > 1 {
                self.take_worktrees(&entry, &real, depth - 1)?;
            }
        }
        Ok(())
    }

    /// Takes the git worktree at `relative` in that folder, if there is one and no link leads to it.
    pub fn take_worktree_at(&mut self, folder: &Path, real: &Path, relative: &Path) -> io::Result<()> {
        let mut path = folder.to_owned();
        for name in relative {
            path.push(name);
            if !files::is_folder(&path) {
                return Ok(());
            }
            files::make_accessible(&path)?;
        }
        if is_worktree(&path) {
            self.take(&path, &real.join(relative), Reason::NotCarried)?;
        }
        Ok(())
    }

    pub fn note_refused_folder(&mut self, real: &Path) {
        self.refused_folders.push(real.into());
    }

    /// It may have been filled by an earlier command, which was killed before it could say so.
    pub fn folder_if_used(&self) -> Option<&Path> {
        self.folder.exists().then_some(&self.folder)
    }

    pub fn is_used(&self) -> bool {
        self.folder.exists() || self.folder_for_caches.exists()
    }

    pub fn notices(&self) -> Vec<String> {
        let folder = self.folder.display();
        let mut notices = Vec::new();
        if let Some(names) = self.names(Reason::NotCarried) {
            notices.push(format!(
                "the session wrote {names}. Your files are untouched; what it wrote is kept in {folder}"
            ));
        }
        if let Some(names) = self.names(Reason::Superseded) {
            notices.push(format!(
                "a newer version, from outside or from another session, takes the place of what a session wrote in \
                 {names}. The older one is kept in {folder}"
            ));
        }
        if let Some(first) = self.refused_folders.iter().min() {
            notices.push(format!(
                "the session could not write in {}. To allow that, make the folder and add `--write {}` to `garita run`",
                self.list(self.refused_folders.iter().collect()),
                self.shown(first)
            ));
        }
        notices
    }

    fn names(&self, wanted: Reason) -> Option<String> {
        let paths: Vec<_> = self.taken.iter().filter(|(_, reason)| *reason == wanted).map(|(path, _)| path).collect();
        (!paths.is_empty()).then(|| self.list(paths))
    }

    fn list(&self, mut paths: Vec<&PathBuf>) -> String {
        paths.sort();
        paths.dedup();
        let names: Vec<String> = paths.iter().take(NAMED_PATHS).map(|path| self.shown(path)).collect();
        match paths.len() - names.len() {
            0 => names.join(", "),
            more => format!("{} and {more} more", names.join(", ")),
        }
    }

    fn shown(&self, path: &Path) -> String {
        match path.strip_prefix(&self.home) {
            Ok(rest) => format!("~/{}", rest.display()),
            Err(_) => path.display().to_string(),
        }
    }
}

/// In a clone `.git` is a folder, and an empty file is a mount point.
fn is_worktree(folder: &Path) -> bool {
    files::about(&folder.join(".git")).is_some_and(|about| about.is_file() && about.len() > 0)
}
