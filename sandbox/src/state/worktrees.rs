//! Finds the worktrees that a repository lists. A session may have written the list, so no link is followed.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::files;
use super::session::{session_folders, temporary_folder};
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
    with_submodules(git_dirs).iter().flat_map(|git_dir| records_of(git_dir)).collect()
}

pub(crate) fn records_of(git_dir: &Path) -> Vec<PathBuf> {
    files::entries(&git_dir.join(REGISTER))
}

/// Those of these git folders that exist, and their submodules' git folders.
fn with_submodules(git_dirs: &[PathBuf]) -> BTreeSet<PathBuf> {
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

/// Where the record's worktree is on the host, if it exists there and the session is not given the real folder.
pub(crate) fn place_out_of_sight(record: &Path, plan: &Plan) -> Option<PathBuf> {
    let place = place_of(record)?;
    if is_withheld(record, &place, plan) { Some(place) } else { place_in_other_session(record, &place, plan) }
}

fn is_withheld(record: &Path, place: &Path, plan: &Plan) -> bool {
    let Ok(real) = fs::canonicalize(place) else { return false };
    let dot_git = real.join(".git");
    let is_shown =
        |path: &Path| plan.is_mounted_from_host(path) && !plan.hidden.iter().any(|hidden| path.starts_with(hidden));
    if is_shown(place) && is_shown(&dot_git) {
        return false;
    }
    // The session's own worktree in its `/tmp` may have the path of something else on the host.
    let own_name = files::counterpart(record, REGISTER.as_ref());
    read_path(&dot_git).is_some_and(|named| named.ends_with(own_name))
}

fn place_in_other_session(record: &Path, place: &Path, plan: &Plan) -> Option<PathBuf> {
    if temporary_folder(&plan.session, place).is_none() || lies_in(&plan.session, record, place) {
        return None;
    }
    let session = session_folders(&plan.state).into_iter().find(|session| lies_in(session, record, place))?;
    temporary_folder(&session, place)
}

/// Whether the record's worktree is at this place in the `/tmp` of the session that has this folder. Several sessions
/// may each have a worktree there, even of the same name.
pub(crate) fn lies_in(session: &Path, record: &Path, place: &Path) -> bool {
    let line =
        temporary_folder(session, place).and_then(|on_disk| read_path(&on_disk.join(".git"))).unwrap_or_default();
    let named = line.as_os_str().as_bytes().strip_prefix(b"gitdir: ");
    named.is_some_and(|named| without_parent_steps(&place.join(OsStr::from_bytes(named))) == record)
}

pub(crate) fn place_of(record: &Path) -> Option<PathBuf> {
    let dot_git = record.join(read_path(&record.join(POINTER))?);
    Some(without_parent_steps(dot_git.parent()?))
}

fn without_parent_steps(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

fn read_path(file: &Path) -> Option<PathBuf> {
    let mut content = Vec::new();
    files::open(file).ok()?.take(MAX_PATH_BYTES).read_to_end(&mut content).ok()?;
    Some(OsStr::from_bytes(content.trim_ascii_end()).into())
}
