//! What the guard knows of the time before the session: what each file held, and what each history had in it.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::baseline::{Baseline, GitDir, LastBaseline};
use super::scan::{Found, Role};
use super::walk::{Site, is_under_dot_git};
use crate::answer::moved;
use crate::files::{self, Time, Version};
use crate::git::Git;
use crate::git::history::History;
use crate::git::refs::Refs;
use crate::presets::GuardedFile;
use crate::review::{Review, State};
use crate::store::{self, Store};

pub struct Memory {
    pub store: Store,
    pub git: Git,
    pub baseline: Baseline,
    /// The version that each changed file in the work tree had when it was last checked.
    pub last_checked: HashMap<PathBuf, Version>,
    last: OnceCell<Option<LastBaseline>>,
    /// The version of each file that its history was last searched for in vain. A search takes several runs of git.
    not_in_history: HashMap<PathBuf, Version>,
}

/// A file's place in a repository.
struct Tracked<'a> {
    history: History<'a>,
    refs: &'a Refs,
    relative: &'a Path,
}

impl Memory {
    pub fn new(store: Store, baseline: Baseline) -> Self {
        let git = Git::new(baseline.project.git.clone());
        Self {
            store,
            git,
            baseline,
            last_checked: HashMap::new(),
            last: OnceCell::new(),
            not_in_history: HashMap::new(),
        }
    }

    pub fn launched(&self) -> Time {
        self.baseline.launched.unwrap_or(Time::MAX)
    }

    pub fn version_of(&self, path: &Path) -> Version {
        self.baseline.files.get(path).cloned().unwrap_or_default()
    }

    pub fn blank_review(&self, path: &Path, state: State) -> Review {
        Review::new(self.baseline.project.root_of(path).map_or(Path::new("/"), |root| root), path, state)
    }

    /// Gives whether the site is *surveyed*: the guard sees it for the first time, during the first walk, so it may
    /// well have been there at launch.
    pub fn meet_site(&mut self, site: &Site) -> bool {
        let is_new = match site {
            Site::Folder(path) => !self.baseline.folders.contains_key(path),
            Site::GitDir(path) => !self.baseline.git_dirs.contains_key(path),
        };
        let is_surveyed = is_new && !self.baseline.is_complete;
        if is_new && let Site::GitDir(path) = site {
            self.meet_git_dir(path, is_surveyed);
        }
        is_surveyed
    }

    /// One that was only moved keeps what is known of it.
    fn meet_git_dir(&mut self, path: &Path, is_surveyed: bool) {
        let Some(identity) = files::identity(path) else { return };
        let mut earlier = self.baseline.git_dirs.iter().filter(|_| !is_surveyed);
        let git_dir = if let Some((old, git_dir)) = earlier.find(|(_, old)| old.identity == identity) {
            let inner = self.baseline.files.iter().filter(|(file, _)| file.starts_with(old));
            let inner = Vec::from_iter(inner.map(|(file, version)| (moved(file, old, path), version.clone())));
            self.baseline.files.extend(inner);
            git_dir.clone()
        } else if is_surveyed {
            GitDir { identity, refs: Refs::read(&self.git, path, self.launched()) }
        } else {
            GitDir { identity, refs: Refs::default() }
        };
        self.baseline.git_dirs.insert(path.into(), git_dir);
    }

    /// Whether this version is the person's own: a file in the same place elsewhere has it, as when a worktree is made
    /// or a folder is moved, or it was in the repository's history and no session put it there.
    pub fn vouches_for(&mut self, path: &Path, version: &Version) -> bool {
        let is_twin = |(other, known): (&PathBuf, &Version)| known == version && self.are_in_same_place(path, other);
        // What was kept joins the baseline only when its file is next checked.
        let is_kept_twin =
            |file: (&PathBuf, &Version)| is_twin(file) && self.store.accepted_at(file.0, version).is_some();
        let has_twin = self.baseline.files.iter().any(is_twin) || self.last_checked.iter().any(is_kept_twin);
        (version.content().is_some() && has_twin) || self.is_in_history(path, version)
    }

    /// Having the same name is not enough, since a session can bring any old file into the baseline by naming it.
    fn are_in_same_place(&self, path: &Path, other: &Path) -> bool {
        let project = &self.baseline.project;
        let is_hook = |path: &Path| {
            let hooks = path.parent().filter(|folder| folder.ends_with("hooks"));
            hooks.and_then(Path::parent).is_some_and(|git_dir| self.baseline.git_dirs.contains_key(git_dir))
        };
        let are_both_under = |file: &GuardedFile| {
            [path, other].iter().all(|path| path.ancestors().any(|part| part.ends_with(&file.path)))
        };
        let are_in_two_worktrees = || match (self.tracked(path), self.tracked(other)) {
            (Some(one), Some(two)) => one.history.git_dir == two.history.git_dir && one.relative == two.relative,
            _ => false,
        };
        path.file_name() == other.file_name()
            && !project.is_in_package(other)
            && ((is_hook(path) && is_hook(other))
                || project.guarded_files().any(are_both_under)
                || are_in_two_worktrees())
    }

    pub fn is_in_history(&mut self, path: &Path, version: &Version) -> bool {
        if self.not_in_history.get(path) == Some(version) {
            return false;
        }
        let is_found = self.search_history(path, version).unwrap_or(false);
        if !is_found {
            self.not_in_history.insert(path.into(), version.clone());
        }
        is_found
    }

    fn search_history(&self, path: &Path, version: &Version) -> io::Result<bool> {
        let Some(tracked) = self.tracked(path) else { return Ok(false) };
        let content = match version {
            Version::File { content, .. } => content.as_slice(),
            Version::Link(target) => target.as_os_str().as_bytes(),
            _ => return Ok(false),
        };
        let mut spellings = vec![content.to_vec()];
        // git may have written CRLF where the history has LF.
        if let Some(text) = str::from_utf8(content).ok().filter(|text| text.contains("\r\n")) {
            spellings.push(text.replace("\r\n", "\n").into());
        }
        for spelling in spellings {
            let id = tracked.history.id_of(&spelling)?;
            if !self.store.doubts(&id) && tracked.history.has(&tracked.refs.tips(), tracked.relative, &id)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Most of a large project is read only once the session runs, so times of change tell what it may have touched.
    pub fn version_at_launch(&self, path: &Path, found: &Found, is_surveyed: bool) -> Version {
        let Some(launched) = self.baseline.launched else { return found.version.clone() };
        let last = if is_surveyed { self.last() } else { None };
        let remembered = last.and_then(|last| last.files.get(path));
        let changed = files::changed_at(path).unwrap_or(Time::MAX);
        if changed < launched {
            // Moving a folder leaves the times within it alone, so an old file may still be new to this place.
            let is_known = last.is_none_or(|last| remembered == Some(&found.version) || changed > last.ended);
            let was_here = if is_surveyed {
                is_known || self.lies_in_unchanged_folders(path)
            } else {
                !found.role.is_held() && self.lies_in_unchanged_folders(path)
            };
            if was_here {
                return found.version.clone();
            }
        }
        if let Some(version) = remembered.cloned().or_else(|| self.version_at_head(path)) {
            return version;
        }
        let was_there = matches!(found.role, Role::Script) && files::born_at(path).is_some_and(|born| born < launched);
        if was_there { Version::Unknown } else { Version::Absent }
    }

    fn last(&self) -> Option<&LastBaseline> {
        self.last.get_or_init(|| LastBaseline::load(&self.store, &self.baseline.project)).as_ref()
    }

    fn lies_in_unchanged_folders(&self, path: &Path) -> bool {
        let mut folders = path
            .ancestors()
            .skip(1)
            .take_while(|folder| !self.baseline.project.roots.iter().any(|root| root == folder));
        folders.all(|folder| files::changed_at(folder).is_some_and(|changed| changed < self.launched()))
    }

    /// The file as the commit that was checked out at launch has it, if that is the person's own.
    fn version_at_head(&self, path: &Path) -> Option<Version> {
        let tracked = self.tracked(path)?;
        let blob = tracked.history.blob_in(tracked.refs.head.as_ref()?, tracked.relative).ok()??;
        let version = tracked.history.read(Some(&blob)).ok()?;
        self.search_history(path, &version).ok()?.then_some(version)
    }

    fn tracked<'a>(&'a self, path: &'a Path) -> Option<Tracked<'a>> {
        if is_under_dot_git(path) {
            return None;
        }
        let (top, folder) = path.ancestors().skip(1).find_map(|top| {
            self.baseline.folders.get_key_value(top).filter(|(_, folder)| !folder.repository.as_os_str().is_empty())
        })?;
        let refs = &self.baseline.git_dirs.get(&folder.repository)?.refs;
        if refs.objects.is_empty() || self.store.doubts(&name_of_history(&folder.repository)) {
            return None;
        }
        let history = History { git: &self.git, git_dir: &folder.repository };
        Some(Tracked { history, refs, relative: path.strip_prefix(top).ok()? })
    }
}

/// The name under which the store doubts all of a repository's history.
pub fn name_of_history(git_dir: &Path) -> String {
    store::name_for(git_dir, &"history")
}
