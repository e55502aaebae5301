//! Finds the worktrees that a repository lists. A session may have written the list, so no link is followed.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::files;
use crate::Plan;

const MAX_PATH_BYTES: u64 = 4096;
/// The folder in a git folder that has a record for each linked worktree.
pub(crate) const REGISTER: &str = "worktrees";
/// The file in a record with the path of the worktree's `.git`, which is absolute or relative to the record.
pub(crate) const POINTER: &str = "gitdir";

/// The worktrees of these repositories and of their submodules. Each comes before those inside it.
pub(super) fn listed_in(git_dirs: &[PathBuf]) -> BTreeSet<PathBuf> {
    records_in(git_dirs).iter().filter_map(|record| place_of(record)).collect()
}

/// The records of the worktrees of these repositories and of their submodules.
pub(crate) fn records_in(git_dirs: &[PathBuf]) -> Vec<PathBuf> {
    with_submodules(git_dirs).iter().flat_map(|git_dir| files::entries(&git_dir.join(REGISTER))).collect()
}

/// Those of these git folders that exist, and their submodules' git folders.
pub(crate) fn with_submodules(git_dirs: &[PathBuf]) -> BTreeSet<PathBuf> {
    let mut found = BTreeSet::new();
    let mut folders = git_dirs.to_vec();
    while let Some(folder) = folders.pop() {
        if !files::is_folder(&folder) {
            continue;
        }
        if files::about(&folder.join("HEAD")).is_some() {
            folders.push(folder.join("modules"));
            found.insert(folder);
        } else {
            // A submodule's name may have slashes in it.
            folders.extend(files::entries(&folder));
        }
    }
    found
}

/// Where the record's worktree is, if it exists on the host and the session is not given the real folder.
pub(crate) fn place_out_of_sight(record: &Path, plan: &Plan) -> Option<PathBuf> {
    let place = place_of(record)?;
    let dot_git = fs::canonicalize(&place).ok()?.join(".git");
    let is_shown =
        |path: &Path| plan.is_mounted_from_host(path) && !plan.hidden.iter().any(|hidden| path.starts_with(hidden));
    if is_shown(&place) && is_shown(&dot_git) {
        return None;
    }
    // The session's own worktree in its `/tmp` may have the path of something else on the host.
    let own_name = Path::new(REGISTER).join(record.file_name()?);
    read_path(&dot_git)?.ends_with(own_name).then_some(place)
}

fn place_of(record: &Path) -> Option<PathBuf> {
    let dot_git = record.join(read_path(&record.join(POINTER))?);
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

fn read_path(file: &Path) -> Option<PathBuf> {
    let mut content = Vec::new();
    files::open(file).ok()?.take(MAX_PATH_BYTES).read_to_end(&mut content).ok()?;
    Some(OsStr::from_bytes(content.trim_ascii_end()).into())
}
