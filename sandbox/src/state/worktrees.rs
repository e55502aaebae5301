//! Finds the worktrees that a repository lists. A session may have written the list, so no link is followed.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::files;

const MAX_PATH_BYTES: u64 = 4096;

/// The worktrees of these repositories and of their submodules. Each comes before those inside it.
pub(super) fn listed_in(git_dirs: &[PathBuf]) -> BTreeSet<PathBuf> {
    let mut worktrees = BTreeSet::new();
    let mut folders = git_dirs.to_vec();
    while let Some(folder) = folders.pop() {
        if !files::is_folder(&folder) {
            continue;
        }
        if files::about(&folder.join("HEAD")).is_some() {
            worktrees.extend(files::entries(&folder.join("worktrees")).iter().filter_map(|record| place_of(record)));
            folders.push(folder.join("modules"));
        } else {
            // A submodule's name may have slashes in it.
            folders.extend(files::entries(&folder));
        }
    }
    worktrees
}

/// A record's `gitdir` has the path of the worktree's `.git`, which is absolute or relative to the record.
fn place_of(record: &Path) -> Option<PathBuf> {
    let mut content = Vec::new();
    files::open(&record.join("gitdir")).ok()?.take(MAX_PATH_BYTES).read_to_end(&mut content).ok()?;
    let dot_git = record.join(OsStr::from_bytes(content.trim_ascii_end()));
    let mut place = PathBuf::new();
    for part in dot_git.parent()?.components() {
        if part == Component::ParentDir {
            place.pop();
        } else {
            place.push(part);
        }
    }
    Some(place)
}
