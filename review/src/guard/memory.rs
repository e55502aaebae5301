//! What the guard knows of the time before the session: what each file held, and what each history had in it.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::baseline::{Baseline, GitDir, Journal, LastBaseline};
use super::scan::{Found, Role};
use super::sites::Folder;
use super::walk::{Site, is_under_dot_git};
use crate::answer::moved;
use crate::files::{self, Time, Version};
use crate::git::Git;
use crate::git::history::History;
use crate::git::refs::Refs;
use crate::presets::GuardedFile;
use crate::review::{Review, State, WorkTree};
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
    top: &'a Path,
    folder: &'a Folder,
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

    /// Notes that the file needs no review as it is now.
    pub fn settle(&mut self, path: &Path, version: Version) {
        if let Some(earlier) = self.baseline.files.insert(path.into(), version) {
            self.baseline.earlier.insert(store::name_for(path, &earlier));
        }
    }

    /// Whether the file has had this version, with no need of review, at the launch or since.
    pub fn has_had(&self, path: &Path, version: &Version) -> bool {
        self.baseline.files.get(path) == Some(version)
            || self.baseline.earlier.contains(&store::name_for(path, version))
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
    pub fn vouches_for(&mut self, path: &Path, found: &Found) -> bool {
        let is_twin = |(other, known): (&PathBuf, &Version)| {
            *known == found.version && self.are_in_same_place(path, &found.site, other)
        };
        (found.version.content().is_some() && self.baseline.files.iter().any(is_twin))
            || self.is_in_history(path, found)
    }

    /// Whether the person has kept this version. What they kept in another work tree counts too, and in a new clone what
    /// they kept in their own repository.
    pub fn is_kept(&self, path: &Path, site: &Path, version: &Version) -> bool {
        let project = &self.baseline.project;
        let tracked = self.tracked(path, site);
        let place = tracked.as_ref().map(|tracked| (tracked.folder.repository.as_path(), tracked.relative));
        let in_new = tracked.as_ref().filter(|tracked| tracked.folder.is_new);
        let original = in_new.zip(project.repository.as_ref()).map(|(tracked, own)| own.top.join(tracked.relative));
        self.store.is_kept(project.root_of(path).map_or(path, |root| root), path, place, version)
            || original.is_some_and(|original| self.store.accepted_at(&original, version).is_some())
    }

    pub fn work_tree_of(&self, path: &Path, site: &Path) -> Option<WorkTree> {
        let tracked = self.tracked(path, site)?;
        Some(WorkTree { top: tracked.top.into(), git_dir: tracked.folder.repository.clone() })
    }

    /// Having the same name is not enough, since a session can bring any old file into the baseline by naming it.
    fn are_in_same_place(&self, path: &Path, site: &Path, other: &Path) -> bool {
        let project = &self.baseline.project;
        let is_hook = |path: &Path| {
            let hooks = path.parent().filter(|folder| folder.ends_with("hooks"));
            hooks.and_then(Path::parent).is_some_and(|git_dir| self.baseline.git_dirs.contains_key(git_dir))
        };
        let are_both_under = |file: &GuardedFile| {
            [path, other].iter().all(|path| path.ancestors().any(|part| part.ends_with(&file.path)))
        };
        let are_in_two_worktrees = || match (self.tracked(path, site), self.tracked(other, other)) {
            (Some(one), Some(two)) => {
                one.folder.repository == two.folder.repository
                    && one.relative == two.relative
                    && self.refs_at_launch(&one.folder.repository).is_some()
            }
            _ => false,
        };
        path.file_name() == other.file_name()
            && !project.is_in_package(other)
            && ((is_hook(path) && is_hook(other))
                || project.guarded_files().any(are_both_under)
                || are_in_two_worktrees())
    }

    pub fn is_in_history(&mut self, path: &Path, found: &Found) -> bool {
        if self.not_in_history.get(path) == Some(&found.version) {
            return false;
        }
        let Some(tracked) = self.tracked(path, &found.site) else { return false };
        let is_found = self.search_history(&tracked, &found.version).unwrap_or(false);
        if !is_found {
            self.not_in_history.insert(path.into(), found.version.clone());
        }
        is_found
    }

    /// Whether the session's own repository had this object at this path at the launch.
    pub fn own_history_has(&self, relative: &Path, id: &str) -> io::Result<bool> {
        let Some(own) = &self.baseline.project.repository else { return Ok(false) };
        self.history_has(&own.git_dir, relative, id)
    }

    fn history_has(&self, git_dir: &Path, relative: &Path, id: &str) -> io::Result<bool> {
        let Some(refs) = self.refs_at_launch(git_dir) else { return Ok(false) };
        History { git: &self.git, git_dir }.has(&refs.tips(), relative, id)
    }

    fn search_history(&self, tracked: &Tracked, version: &Version) -> io::Result<bool> {
        let git_dir = &tracked.folder.repository;
        // A new clone has no history from before the session, except what it shares with the person's own repository.
        let own = self.baseline.project.repository.as_ref().filter(|_| tracked.folder.is_new);
        let mut git_dirs = [Some(git_dir), own.map(|own| &own.git_dir)].into_iter().flatten();
        let Some(git_dir) = git_dirs.find(|git_dir| self.refs_at_launch(git_dir).is_some()) else { return Ok(false) };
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
            let id = History { git: &self.git, git_dir }.id_of(&spelling)?;
            // A session notes its doubts before it closes its journal, so they are read last.
            if self.history_has(git_dir, tracked.relative, &id)?
                && self.was_before_earlier_sessions(git_dir, tracked.relative, &id)?
                && !self.store.doubts(&id)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A session that is still running has not yet had its commits looked at.
    fn was_before_earlier_sessions(&self, git_dir: &Path, relative: &Path, id: &str) -> io::Result<bool> {
        let history = History { git: &self.git, git_dir };
        for other in Journal::open_baselines(&self.store) {
            if other.launched.is_some_and(|launched| launched < self.launched())
                && let Some(known) = other.git_dirs.get(git_dir)
                && !history.has(&known.refs.tips(), relative, id)?
            {
                return Ok(false);
            }
        }
        Ok(true)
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
        if let Some(version) = remembered.cloned().or_else(|| self.version_at_head(path, &found.site)) {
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
    fn version_at_head(&self, path: &Path, site: &Path) -> Option<Version> {
        let tracked = self.tracked(path, site)?;
        let history = History { git: &self.git, git_dir: &tracked.folder.repository };
        let head = self.refs_at_launch(history.git_dir)?.head.as_ref()?;
        let blob = history.blob_in(head, tracked.relative).ok()??;
        let version = history.read(Some(&blob)).ok()?;
        self.search_history(&tracked, &version).ok()?.then_some(version)
    }

    /// `None` too if the work tree does not hold the site that guards the file. In a work tree that a session makes of
    /// `.vscode`, the file is just `tasks.json`, and anyone may have committed a file of that name.
    fn tracked<'a>(&'a self, path: &'a Path, site: &Path) -> Option<Tracked<'a>> {
        if is_under_dot_git(path) {
            return None;
        }
        let (top, folder) = path.ancestors().skip(1).find_map(|top| {
            self.baseline.folders.get_key_value(top).filter(|(_, folder)| !folder.repository.as_os_str().is_empty())
        })?;
        site.starts_with(top).then_some(Tracked { top, folder, relative: path.strip_prefix(top).ok()? })
    }

    /// `None` if the repository had no history then, or has one that is doubted as a whole.
    fn refs_at_launch(&self, git_dir: &Path) -> Option<&Refs> {
        let refs = &self.baseline.git_dirs.get(git_dir)?.refs;
        (!refs.objects.is_empty() && !self.store.doubts(&name_of_history(git_dir))).then_some(refs)
    }
}

/// The name under which the store doubts all of a repository's history.
pub fn name_of_history(git_dir: &Path) -> String {
    store::name_for(git_dir, &"history")
}
