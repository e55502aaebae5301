//! What a session may see and change. Paths are absolute with no links in them, unless they are under home.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use garita_review::{PrivateGit, Project, Repository, Store};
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
    pub hidden: Vec<PathBuf>,
    /// Files and folders of the host that appear, read-only, at another path.
    pub tools: Vec<(PathBuf, PathBuf)>,
    pub guard: GuardPlan,
    /// A git that the session cannot have written, to read and write git's settings with.
    pub git: Option<PathBuf>,
    pub proxy_port: u16,
    pub host_ports: Vec<u16>,
    /// Ports that never appear on the host.
    pub reserved_ports: Vec<u16>,
    /// Where the layers of the home folder are kept.
    pub state: PathBuf,
}

/// All but `path` are relative to it.
#[derive(Default, Serialize, Deserialize)]
pub struct HomePlan {
    pub path: PathBuf,
    /// Folders that are shown like dot folders.
    pub tools: Vec<PathBuf>,
    /// What is written here carries over to later sessions.
    pub caches: Vec<PathBuf>,
    /// These carry over too, until the real file is changed.
    pub settings: Vec<PathBuf>,
    /// Files that the session sees with other content.
    pub replaced: Vec<(PathBuf, String)>,
}

/// What the guard of the files that could run outside needs to know, beside the rest of the plan.
#[derive(Default, Serialize, Deserialize)]
pub struct GuardPlan {
    pub repository: Option<Repository>,
    pub reaches_trust_records: bool,
    /// Where reviews are kept.
    pub store: PathBuf,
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

    pub(crate) fn private_git(&self) -> Option<PrivateGit> {
        PrivateGit::of(&self.project(), &self.reviews())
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
    /// Whether a session sees this path under home without its being asked for.
    pub fn shows(&self, relative: &Path) -> bool {
        relative.as_os_str().as_encoded_bytes().starts_with(b".")
            || self.tools.iter().any(|tool| relative.starts_with(tool))
    }
}
