//! Walks a project for the places that have guarded files. It follows no link.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::watch::{Detail, Watch};
use crate::files;
use crate::presets::{FILES, GuardedFile};
use crate::project::Project;

/// The entries by which git knows a folder as its own.
const GIT_DIR_MARKS: [&str; 4] = ["HEAD", "objects", "refs", "commondir"];
/// Marks the output of a build, such as cargo's.
const CACHE_MARK: &str = "CACHEDIR.TAG";

/// The entries of a folder under which something guarded may lie. Every name in a project is compared with these.
static FIRST_NAMES: LazyLock<Vec<&OsStr>> = LazyLock::new(|| {
    let names = FILES.files.iter().map(GuardedFile::first_name).chain([OsStr::new(".git")]);
    Vec::from_iter(BTreeSet::from_iter(names))
});

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Site {
    /// A folder that an editor, an agent or git may take as a project.
    Folder(PathBuf),
    GitDir(PathBuf),
}

/// Goes level by level, so that what lies near the top is found first.
#[derive(Clone)]
pub struct Walk {
    queue: VecDeque<Stop>,
    /// Those of the hidden paths that the walk could meet. Comparing every folder with all of them is slow.
    hidden: Vec<PathBuf>,
}

#[derive(Clone)]
struct Stop {
    folder: PathBuf,
    /// Packages and build output are too many to watch. They are looked at when the session starts and ends.
    is_watched: bool,
}

impl Walk {
    pub fn new(project: &Project, folders: &[PathBuf]) -> Self {
        let stop = |folder: &PathBuf| Stop { folder: folder.clone(), is_watched: !project.is_in_package(folder) };
        let overlaps =
            |hidden: &&PathBuf| project.roots.iter().any(|root| hidden.starts_with(root) || root.starts_with(hidden));
        Self {
            queue: folders.iter().map(stop).collect(),
            hidden: project.hidden.iter().filter(overlaps).cloned().collect(),
        }
    }

    /// For folders that have appeared during the session. Those in a build's output are left to the last look.
    pub fn of_new(project: &Project, folders: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut is_marked: HashMap<PathBuf, bool> = HashMap::new();
        let mut kept = Vec::new();
        for folder in folders {
            let mut above = folder.ancestors().skip(1).take_while(|outer| project.contains(outer));
            let is_output =
                above.any(|outer| *is_marked.entry(outer.into()).or_insert_with(|| is_marked_as_cache(project, outer)));
            if !is_output && files::is_folder(&folder) {
                kept.push(folder);
            }
        }
        Self::new(project, &kept)
    }

    pub fn is_done(&self) -> bool {
        self.queue.is_empty()
    }

    /// Reads the next folder. The error names one that is the user's own and has been closed to them.
    pub fn step(&mut self, project: &Project, watch: &mut dyn Watch) -> Result<Vec<Site>, PathBuf> {
        let Some(Stop { folder, is_watched }) = self.queue.pop_front() else { return Ok(Vec::new()) };
        if is_watched {
            watch.watch(&folder, Detail::NewEntries);
        }
        let listing = match Listing::read(&folder) {
            Ok(listing) => listing,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && is_own(&folder) => return Err(folder),
            Err(_) => return Ok(Vec::new()),
        };
        let sites = listing.sites(&folder);
        // Three entries make any folder look like git's, so only git's own name ends the search.
        if !(listing.is_git_dir() && is_under_dot_git(&folder)) {
            let is_watched = is_watched && !(listing.has(CACHE_MARK) && is_marked_as_cache(project, &folder));
            for inner in listing.folders {
                if inner.ends_with(".git") || self.hidden.iter().any(|hidden| inner.starts_with(hidden)) {
                    continue;
                }
                let is_watched = is_watched && !project.is_in_package(&inner);
                self.queue.push_back(Stop { folder: inner, is_watched });
            }
        }
        Ok(sites)
    }
}

/// What one folder is, apart from what lies beneath it.
pub fn sites_at(folder: &Path) -> Vec<Site> {
    Listing::read(folder).map(|listing| listing.sites(folder)).unwrap_or_default()
}

/// Whether an entry of this name can make its folder a site.
pub fn may_make_site(name: &OsStr) -> bool {
    is_project_entry(name) || GIT_DIR_MARKS.iter().any(|mark| name.eq_ignore_ascii_case(mark))
}

pub fn is_under_dot_git(path: &Path) -> bool {
    path.iter().any(|part| part == ".git")
}

/// A mark at the top of a project would end all watching, so it does not count.
fn is_marked_as_cache(project: &Project, folder: &Path) -> bool {
    !project.roots.iter().any(|root| root == folder) && folder.join(CACHE_MARK).symlink_metadata().is_ok()
}

fn is_project_entry(name: &OsStr) -> bool {
    FIRST_NAMES.iter().any(|own| name.eq_ignore_ascii_case(own))
}

fn is_own(folder: &Path) -> bool {
    fs::symlink_metadata(folder).is_ok_and(|about| about.uid() == rustix::process::geteuid().as_raw())
}

struct Listing {
    names: Vec<OsString>,
    folders: Vec<PathBuf>,
}

impl Listing {
    fn read(folder: &Path) -> io::Result<Self> {
        let mut listing = Self { names: Vec::new(), folders: Vec::new() };
        for entry in fs::read_dir(folder)?.flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                listing.folders.push(entry.path());
            }
            listing.names.push(entry.file_name());
        }
        Ok(listing)
    }

    fn has(&self, name: &str) -> bool {
        self.names.iter().any(|own| own.eq_ignore_ascii_case(name))
    }

    fn is_git_dir(&self) -> bool {
        self.has("HEAD") && (self.has("commondir") || (self.has("objects") && self.has("refs")))
    }

    fn sites(&self, folder: &Path) -> Vec<Site> {
        let mut sites = Vec::new();
        if self.is_git_dir() {
            sites.push(Site::GitDir(folder.into()));
        }
        if self.names.iter().any(|name| is_project_entry(name)) {
            sites.push(Site::Folder(folder.into()));
        }
        sites
    }
}
