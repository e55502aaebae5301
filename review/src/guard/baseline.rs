//! What a session's guard compares with, and the journal from which another process finishes its work after a kill.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::sites::Folder;
use crate::encoded;
use crate::files::{self, Time, Version};
use crate::git::refs::Refs;
use crate::project::Project;
use crate::store::{self, Store};

const JOURNALS: &str = "sessions";
/// Each project's last baseline, for the files that its next session changes before the survey has read them.
const LAST: &str = "last";

#[derive(Default, Serialize, Deserialize)]
pub struct Baseline {
    pub project: Project,
    /// When the session could first write. `None` until then.
    pub launched: Option<Time>,
    /// Whether the first walk of the project is over, after which whatever is not in here is new.
    pub is_complete: bool,
    /// The version of each file that needs no review.
    #[serde(with = "encoded::path_map")]
    pub files: BTreeMap<PathBuf, Version>,
    /// The store's name for each version that a file has had in `files` before.
    #[serde(default)]
    pub earlier: BTreeSet<String>,
    /// The first version of each file of git's settings that has changed since.
    #[serde(with = "encoded::path_map")]
    pub first_configs: BTreeMap<PathBuf, Version>,
    #[serde(with = "encoded::path_map")]
    pub folders: BTreeMap<PathBuf, Folder>,
    #[serde(with = "encoded::path_map")]
    pub git_dirs: BTreeMap<PathBuf, GitDir>,
    /// How often the last look has failed.
    pub failed_looks: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct GitDir {
    /// By this it is known again after it is moved.
    pub identity: String,
    /// As they were at launch.
    pub refs: Refs,
}

/// The baseline that the project's last session ended with.
pub struct LastBaseline {
    pub files: BTreeMap<PathBuf, Version>,
    pub ended: Time,
}

impl LastBaseline {
    pub fn load(store: &Store, project: &Project) -> Option<Self> {
        let path = store.path().join(LAST).join(encoded::digest(&project.roots));
        Some(Self { files: store::load::<Baseline>(&path)?.files, ended: files::changed_at(&path)? })
    }

    pub fn save(store: &Store, baseline: &Baseline) -> io::Result<()> {
        store.save(&store.folder(LAST)?.join(encoded::digest(&baseline.project.roots)), baseline)
    }
}

/// A folder with a saved baseline in it, which is locked for as long as its guard lives.
pub struct Journal {
    folder: PathBuf,
    _lock: File,
}

impl Journal {
    pub fn new(store: &Store) -> io::Result<Self> {
        let folder = tempfile::tempdir_in(store.folder(JOURNALS)?)?.keep();
        let lock = File::open(&folder)?;
        lock.lock()?;
        Ok(Self { folder, _lock: lock })
    }

    /// Those whose guards were killed.
    pub fn abandoned(store: &Store) -> Vec<(Self, Baseline)> {
        let take = |folder: PathBuf| {
            // One with no baseline yet may be about to be locked.
            fs::metadata(baseline_in(&folder)).ok()?;
            let lock = File::open(&folder).ok().filter(|lock| lock.try_lock().is_ok())?;
            let baseline = store::load(&baseline_in(&folder))?;
            Some((Self { folder, _lock: lock }, baseline))
        };
        files::entries(&store.path().join(JOURNALS)).into_iter().filter_map(|(folder, _)| take(folder)).collect()
    }

    /// The baselines of the sessions whose last look is still to come.
    pub fn open_baselines(store: &Store) -> Vec<Baseline> {
        let folders = files::entries(&store.path().join(JOURNALS));
        folders.iter().filter_map(|(folder, _)| store::load(&baseline_in(folder))).collect()
    }

    /// When it was made or last saved, by the clock that stamps files.
    pub fn time(&self) -> Option<Time> {
        files::changed_at(&self.folder)
    }

    pub fn save(&self, store: &Store, baseline: &Baseline) -> io::Result<()> {
        store.save(&baseline_in(&self.folder), baseline)
    }

    pub fn close(self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

fn baseline_in(folder: &Path) -> PathBuf {
    folder.join("baseline")
}
