//! Works out the mounts over single paths that a session needs: at launch, and whenever the host changes such a path.
//!
//! A mount is tied to a file and not to its name, so it falls away when the file is replaced from outside.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use crate::{MountTable, PRIVATE_FOLDERS, Plan, Substitute};

/// How often the host is checked for new sockets to hide.
const SOCKET_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub(super) enum Cover {
    /// The folder can be written in, but not renamed or removed.
    Pin(PathBuf),
    Hide(PathBuf),
    /// The real file, over the home folder's layer.
    Share(PathBuf),
    Substitute(Substitute),
}

pub(super) struct Covers<'a> {
    plan: &'a Plan,
    /// The hidden paths that the home folder's layout does not leave out already.
    hidden: Vec<&'a Path>,
    /// The file that each path led to when it was last covered.
    covered: HashMap<PathBuf, FileId>,
    sockets: HashSet<(PathBuf, FileId)>,
    sockets_listed: Option<Instant>,
    /// As at launch, since what the host mounts later does not reach the session.
    mounts: MountTable,
}

impl<'a> Covers<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let needs_cover = |path: &&Path| plan.is_mounted_from_host(path) || !path.starts_with(&plan.home.path);
        Self {
            plan,
            hidden: plan.hidden.iter().map(PathBuf::as_path).filter(needs_cover).collect(),
            covered: HashMap::new(),
            sockets: HashSet::new(),
            sockets_listed: None,
            mounts: MountTable::read().unwrap_or_default(),
        }
    }

    /// The covers that are needed and have not been given before, in the order in which to mount them.
    pub fn due(&mut self) -> Vec<Cover> {
        let plan = self.plan;
        let mut due = Vec::new();
        for folder in plan.pinned_folders() {
            if self.is_new(&folder) {
                due.push(Cover::Pin(folder));
            }
        }
        for path in &plan.shared {
            if path.is_file() && self.is_new(path) {
                due.push(Cover::Share(path.clone()));
            }
        }
        for path in self.hidden.clone() {
            if self.is_new(path) {
                due.push(Cover::Hide(path.into()));
            }
        }
        for substitute in &plan.substitutes {
            if self.is_new(&substitute.path) {
                due.push(Cover::Substitute(substitute.clone()));
            }
        }
        if self.sockets_listed.is_none_or(|listed| listed.elapsed() >= SOCKET_INTERVAL) {
            let before = std::mem::replace(&mut self.sockets, host_sockets(plan, &self.mounts));
            self.sockets_listed = Some(Instant::now());
            due.extend(self.sockets.difference(&before).map(|(path, _)| Cover::Hide(path.clone())));
        }
        due
    }

    /// The folders in which a change may make a cover due.
    pub fn folders(&self) -> BTreeSet<PathBuf> {
        self.watched().filter_map(Path::parent).map(Into::into).collect()
    }

    /// Makes the path's cover due again. Gives whether it needs one.
    pub fn forget(&mut self, replaced: &Path) -> bool {
        self.covered.remove(replaced);
        self.watched().any(|path| path == replaced)
    }

    fn watched(&self) -> impl Iterator<Item = &Path> {
        let substituted = self.plan.substitutes.iter().map(|substitute| &substitute.path);
        self.hidden.iter().copied().chain(self.plan.shared.iter().chain(substituted).map(PathBuf::as_path))
    }

    /// Whether the path leads to another file than at the last call.
    fn is_new(&mut self, path: &Path) -> bool {
        let Ok(about) = fs::symlink_metadata(path) else { return false };
        let id = FileId::of(&about);
        self.covered.insert(path.into(), id) != Some(id)
    }
}

/// It includes the birth time, since a file system hands a freed inode number straight out again.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct FileId {
    device: u64,
    inode: u64,
    born: Option<SystemTime>,
}

impl FileId {
    pub fn of(about: &fs::Metadata) -> Self {
        Self { device: about.dev(), inode: about.ino(), born: about.created().ok() }
    }
}

/// The host's sockets that have a path in the session's sight. A network namespace does not keep a process from those.
fn host_sockets(plan: &Plan, mounts: &MountTable) -> HashSet<(PathBuf, FileId)> {
    let table = fs::read("/proc/self/net/unix").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let names: HashSet<&str> = table.lines().filter_map(|line| line.find(" /").map(|at| &line[at + 1..])).collect();
    let mut sockets = HashSet::new();
    for name in names.into_iter().map(Path::new) {
        let is_private = PRIVATE_FOLDERS.iter().any(|folder| name.starts_with(folder));
        let is_hidden = plan.hidden.iter().any(|hidden| name.starts_with(hidden));
        if is_hidden || (is_private && !plan.is_mounted_from_host(name)) {
            continue;
        }
        let Ok(path) = fs::canonicalize(name) else { continue };
        // A socket that was asked for by name is meant to be reached.
        if plan.writable.contains(&path) || plan.readable.contains(&path) {
            continue;
        }
        if let Ok(about) = fs::symlink_metadata(&path)
            && about.file_type().is_socket()
        {
            let id = FileId::of(&about);
            sockets.extend(mounts.other_paths_to(&path).into_iter().map(|other| (other, id)));
            sockets.insert((path, id));
        }
    }
    sockets
}
