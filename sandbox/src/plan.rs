//! What a session may see and change. Paths are absolute, and only their last part may be a link.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use garita_review::{Project, Repository, Store};
use serde::{Deserialize, Serialize};

/// Where sockets and other sessions' files gather. A session gets its own, empty.
pub const PRIVATE_FOLDERS: [&str; 4] = ["/tmp", "/var/tmp", "/run", "/dev"];

#[derive(Default, Serialize, Deserialize)]
pub struct Plan {
    pub command: Vec<OsString>,
    pub workdir: PathBuf,
    pub home: HomePlan,
    /// Folders that are the real ones, with their guarded files watched: the project and the like.
    pub writable: Vec<PathBuf>,
    /// Files and folders that are the real ones, and hold nothing that runs: an agent's login and history.
    pub shared: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    /// Folders that the session finds empty, and whose content ends with it.
    pub private: Vec<PathBuf>,
    /// Folders that are read-only, and empty but for what this plan mounts in them.
    pub emptied: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// Files and folders of the host that appear, read-only, at another path.
    pub tools: Vec<(PathBuf, PathBuf)>,
    pub substitutes: Vec<Substitute>,
    /// Folders of the host, each with a second folder whose files appear in it too, where the kernel allows that.
    pub extended: Vec<(PathBuf, PathBuf)>,
    pub guard: GuardPlan,
    /// The session outlasts its command for as long as one of these is at work.
    pub background_services: Vec<BackgroundService>,
    /// A git that the session cannot have written, to read and write git's settings with.
    pub git: Option<PathBuf>,
    pub proxy_port: u16,
    pub host_ports: Vec<u16>,
    /// Ports that never appear on the host.
    pub reserved_ports: Vec<u16>,
    /// The sandbox's folder in Garita's state.
    pub state: PathBuf,
    /// The session's own folder in `state`, which [`crate::State::begin`] makes.
    pub session: PathBuf,
}

/// A file of the host in whose place the session sees another, if it sees that place at all.
#[derive(Clone, Serialize, Deserialize)]
pub struct Substitute {
    pub path: PathBuf,
    /// As the session finds it.
    pub with: PathBuf,
}

/// A process to which an agent hands work that is to go on after it has exited.
#[derive(Clone, Serialize, Deserialize)]
pub struct BackgroundService {
    /// A process that has all of these arguments is the service.
    pub arguments: Vec<String>,
    /// The folder in which each of its workers keeps its status, in `PID.json`. A service that has none finishes its
    /// work and exits when it gets SIGTERM.
    pub statuses: Option<PathBuf>,
}

/// The parts of the host that a session gets copy-on-write: home's dotfiles, and the folders of tools.
#[derive(Default, Serialize, Deserialize)]
pub struct HomePlan {
    pub path: PathBuf,
    /// Folders that are treated like dot folders. They may lie outside home.
    pub tools: Vec<PathBuf>,
    /// What is written here carries over to all later sessions.
    pub caches: Vec<PathBuf>,
    pub settings: Vec<Settings>,
    /// Files that the session sees with other content, or that exist only for it.
    pub replaced: Vec<(PathBuf, String)>,
    /// Private folders that end with the session, each with the file of which it starts with a copy.
    pub seeded: Vec<(PathBuf, PathBuf)>,
    /// Paths at which the session never sees the real file, and where what it writes does not carry over.
    pub session_only: Vec<PathBuf>,
    /// What is written here is set aside without a notice.
    pub unannounced: Vec<PathBuf>,
    /// Folders that have only the entries that they had at launch, besides those that the session makes.
    pub fixed_entries: BTreeSet<PathBuf>,
}

/// What the guard of the files that could run outside needs to know, beside the rest of the plan.
#[derive(Default, Serialize, Deserialize)]
pub struct GuardPlan {
    pub repository: Option<Repository>,
    pub reaches_trust_records: bool,
    /// Where reviews are kept.
    pub store: PathBuf,
}

/// The settings of one agent. What its sessions write there carries over to its later sessions, and to no others.
#[derive(Serialize, Deserialize)]
pub struct Settings {
    /// Names the layer in which they are carried over.
    pub name: String,
    pub paths: Vec<PathBuf>,
    /// Whether this is a session of that agent.
    pub is_own: bool,
}

impl Plan {
    pub(crate) fn project(&self) -> Project {
        Project {
            roots: self.writable.clone(),
            hidden: self.hidden.clone(),
            repository: self.guard.repository.clone(),
            home: self.home.path.clone(),
            git: self.git.clone(),
            reaches_trust_records: self.guard.reaches_trust_records,
        }
    }

    pub(crate) fn reviews(&self) -> Store {
        Store::new(self.guard.store.clone())
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn private_git(&self) -> Option<garita_review::PrivateGit> {
        garita_review::PrivateGit::of(&self.project(), &self.reviews())
    }

    /// The git folders that may list worktrees of the project. Not all of them need exist.
    pub(crate) fn git_dirs(&self) -> Vec<PathBuf> {
        let mut git_dirs: Vec<PathBuf> = self.writable.iter().map(|folder| folder.join(".git")).collect();
        git_dirs.extend(self.guard.repository.iter().map(|repository| repository.git_dir.clone()));
        git_dirs.sort();
        git_dirs.dedup();
        git_dirs
    }

    pub(crate) fn is_writable(&self, path: &Path) -> bool {
        self.writable.iter().any(|root| path.starts_with(root))
    }

    /// Whether the path lies in a folder that the session sees just as it is on the host.
    pub fn is_mounted_from_host(&self, path: &Path) -> bool {
        self.writable.iter().chain(&self.readable).chain(&self.shared).any(|root| path.starts_with(root))
    }

    /// The folders above hidden paths that the session could rename. Under another name, the next session would not
    /// know what to hide.
    pub(crate) fn pinned_folders(&self) -> BTreeSet<PathBuf> {
        let hidden = self.hidden.iter().filter(|path| self.is_writable(path));
        let above = hidden.flat_map(|path| path.ancestors().skip(1));
        above.filter(|folder| self.is_writable(folder) && *folder != self.workdir).map(Into::into).collect()
    }
}

impl HomePlan {
    /// Whether a session gets this path copy-on-write, unless it is hidden.
    pub fn shows(&self, path: &Path) -> bool {
        let is_dotfile =
            path.strip_prefix(&self.path).is_ok_and(|rest| rest.as_os_str().as_encoded_bytes().starts_with(b"."));
        is_dotfile || self.tools.iter().any(|tool| path.starts_with(tool))
    }

    /// Whether this is a folder on the way to a tool's folder.
    pub fn leads_to_tool(&self, folder: &Path) -> bool {
        self.tools.iter().any(|tool| tool.starts_with(folder))
    }

    pub(crate) fn own_settings(&self) -> impl Iterator<Item = &Settings> {
        self.settings.iter().filter(|settings| settings.is_own)
    }

    /// The caches and the settings that carry over from this session.
    pub(crate) fn carried(&self) -> impl Iterator<Item = &PathBuf> {
        self.caches.iter().chain(self.own_settings().flat_map(|settings| &settings.paths))
    }
}
