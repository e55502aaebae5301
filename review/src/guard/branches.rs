//! Reviews what came into a repository's history during the session, on any branch and in any stash or tag.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant};

use super::memory::{Memory, name_of_history};
use super::sites::NamedKind;
use crate::files::{self, Time};
use crate::git::history::{Blob, History, literal};
use crate::git::refs::{Refs, STASH_ENTRY};
use crate::presets::{GuardedFile, is_in_package};
use crate::review::{FileChange, State, WorkTree};
use crate::settings::{self, Urgency};

/// Looking a version up takes several runs of git. Past this many and this long, the rest are doubted unseen.
const MOST_LOOKED_UP: usize = 50;
const LOOK_UP_TIME: Duration = Duration::from_secs(5);

struct Repository<'a> {
    memory: &'a Memory,
    history: History<'a>,
    top: &'a Path,
    /// Whether the work tree was made during the session.
    is_new: bool,
    /// The scripts and folders of hooks that settings name, relative to the top.
    named: Vec<(PathBuf, NamedKind)>,
}

/// Gives the git folders whose new commits could not be read.
pub fn check_all(memory: &Memory) -> Vec<(PathBuf, io::Error)> {
    let baseline = &memory.baseline;
    // A repository with several work trees is reviewed under the session's own, or else under its first.
    let mut tops: BTreeMap<&PathBuf, &PathBuf> = BTreeMap::new();
    tops.extend(baseline.project.repository.iter().map(|repository| (&repository.git_dir, &repository.top)));
    for (top, folder) in baseline.folders.iter().filter(|(top, _)| !baseline.project.is_in_package(top)) {
        tops.entry(&folder.repository).or_insert(top);
    }
    let mut failures = Vec::new();
    for (git_dir, top) in tops.into_iter().filter(|(git_dir, _)| files::is_folder(git_dir)) {
        let Some(known) = baseline.git_dirs.get(git_dir) else { continue };
        let now = Refs::read(&memory.git, git_dir, Time::MAX);
        if now.objects != known.refs.objects
            && let Err(error) = Repository::new(memory, git_dir, top).check(&known.refs, &now)
        {
            let _ = memory.store.doubt(&name_of_history(git_dir));
            failures.push((git_dir.clone(), error));
        }
    }
    failures
}

impl<'a> Repository<'a> {
    fn new(memory: &'a Memory, git_dir: &'a Path, top: &'a Path) -> Self {
        let mut named = Vec::new();
        for (place, folder) in memory.baseline.folders.iter().filter(|(place, _)| place.starts_with(top)) {
            for name in &folder.named {
                if let Some(relative) = relative_to(top, &place.join(&name.path)) {
                    named.push((relative, name.kind));
                }
            }
        }
        let is_new = memory.baseline.folders.get(top).is_some_and(|folder| folder.is_new);
        Self { memory, history: History { git: &memory.git, git_dir }, top, is_new, named }
    }

    fn check(&self, old: &Refs, new: &Refs) -> io::Result<()> {
        let pathspecs = self.pathspecs();
        let added = self.history.blobs_added(&old.tips(), &new.tips(), &pathspecs)?;
        let started = Instant::now();
        // A session can write any ref, so what it seems to have fetched is doubted like what it committed.
        for (index, blob) in added.iter().filter(|blob| self.is_guarded(blob)).enumerate() {
            let is_too_late = index >= MOST_LOOKED_UP && started.elapsed() > LOOK_UP_TIME;
            if is_too_late || !self.is_persons(blob, old)? {
                self.memory.store.doubt(&blob.id)?;
            }
        }
        for (branch, tip) in new.objects.iter().filter(|(name, _)| name.starts_with("refs/heads/")) {
            let start = old.objects.get(branch).or(old.head.as_ref());
            // A branch that git cannot read is the lock file of one, or is broken.
            if start == Some(tip) || self.history.tip_of(branch)?.is_none() {
                continue;
            }
            let start = start.map(String::as_str).filter(|start| self.history.is_there(start));
            for blob in self.history.blobs_changed(start, tip, &pathspecs)? {
                if self.is_guarded(&blob) && self.memory.store.doubts(&blob.id) {
                    let git_dir = self.history.git_dir.into();
                    self.file(State::Committed { branch: branch.into(), git_dir, top: self.top.into() }, start, &blob)?;
                }
            }
        }
        if added.is_empty() { Ok(()) } else { self.check_stored(old, new) }
    }

    /// Reviews what is in a stash or a tag and in no branch. A fetch brings tags too, but those lie on remote branches.
    fn check_stored(&self, old: &Refs, new: &Refs) -> io::Result<()> {
        let mut elsewhere = old.tips();
        let mut stored = Vec::new();
        for (reference, object) in &new.objects {
            if reference.starts_with("refs/remotes/") {
                elsewhere.insert(object);
            } else if !reference.starts_with("refs/heads/") && old.objects.get(reference) != Some(object) {
                stored.push((reference, object));
            }
        }
        let tips = BTreeSet::from_iter(stored.iter().map(|(_, object)| object.as_str()));
        let start = old.head.as_deref().filter(|start| self.history.is_there(start));
        let blobs = self.history.blobs_added(&elsewhere, &tips, &self.pathspecs())?;
        for blob in blobs.iter().filter(|blob| self.is_guarded(blob) && self.memory.store.doubts(&blob.id)) {
            for (reference, object) in &stored {
                // A stash keeps the index and the untracked files in its second and third parents.
                let parts: &[&str] = if reference.starts_with(STASH_ENTRY) { &["", "^2", "^3"] } else { &[""] };
                let commits = Vec::from_iter(parts.iter().map(|part| format!("{object}{part}")));
                if self.history.first_with(commits.iter().map(String::as_str), &blob.path, &blob.id)?.is_some() {
                    let state = State::Stored {
                        reference: reference.to_string(),
                        object: object.to_string(),
                        blob: blob.id.clone(),
                        git_dir: self.history.git_dir.into(),
                    };
                    self.file(state, start, blob)?;
                }
            }
        }
        Ok(())
    }

    /// Whether the version was only committed, merged or cloned in the session, and not written there.
    fn is_persons(&self, blob: &Blob, old: &Refs) -> io::Result<bool> {
        let baseline = &self.memory.baseline;
        // A script that only this repository names was free for any session to commit in the person's own.
        let may_be_cloned = self.listed(blob).is_some() || self.is_new;
        let is_own = baseline.project.repository.as_ref().is_some_and(|own| own.top == self.top);
        Ok(self.history.has(&old.tips(), &blob.path, &blob.id)?
            || (may_be_cloned && !is_own && self.memory.own_history_has(&blob.path, &blob.id)?)
            || self.memory.has_had(&self.top.join(&blob.path), &self.history.read(Some(blob))?))
    }

    fn file(&self, state: State, start: Option<&str>, blob: &Blob) -> io::Result<()> {
        let store = &self.memory.store;
        let path = self.top.join(&blob.path);
        let earlier = match start {
            Some(start) => self.history.blob_in(start, &blob.path)?,
            None => None,
        };
        let before = self.history.read(earlier.as_ref())?;
        let after = self.history.read(Some(blob))?;
        let was_sound =
            earlier.is_none_or(|earlier| !store.doubts(&earlier.id)) || store.accepted_at(&path, &before).is_some();
        let is_harmless =
            self.listed(blob).is_some_and(|file| settings::urgency(file, &before, &after) == Urgency::Never);
        let is_known = self.memory.is_kept(&path, self.top, &after) || self.memory.has_had(&path, &after);
        if after.runs_nothing() || (was_sound && is_harmless) || is_known {
            return Ok(());
        }
        store.update(&self.memory.blank_review(&path, state), |review| {
            let before = review.files.first().map_or(before, |unanswered| unanswered.before.clone());
            review.add_file(FileChange { path: path.clone(), before, after });
            review.is_named = self.listed(blob).is_none();
            review.work_tree = Some(WorkTree { top: self.top.into(), git_dir: self.history.git_dir.into() });
            io::Result::Ok(())
        })?;
        Ok(())
    }

    /// These match all that is guarded, and some more.
    fn pathspecs(&self) -> Vec<OsString> {
        let mut pathspecs = Vec::from_iter(self.named.iter().map(|(path, _)| literal(path)));
        for file in self.memory.baseline.project.guarded_files() {
            let name = file.first_name().display();
            pathspecs.extend([
                format!(":(top,glob,icase)**/{name}").into(),
                format!(":(top,glob,icase)**/{name}/**").into(),
            ]);
        }
        pathspecs.sort();
        pathspecs.dedup();
        pathspecs
    }

    fn is_guarded(&self, blob: &Blob) -> bool {
        let is_named = |(path, kind): &(PathBuf, NamedKind)| match kind {
            NamedKind::Hooks => blob.path.parent() == Some(path) || blob.path == *path,
            NamedKind::GitInclude | NamedKind::Script => blob.path == *path,
        };
        self.listed(blob).is_some() || self.named.iter().any(is_named)
    }

    fn listed(&self, blob: &Blob) -> Option<&'static GuardedFile> {
        let path = PathBuf::from(blob.path.as_os_str().to_ascii_lowercase());
        let covers = |file: &&GuardedFile| {
            let guarded = file.path.as_os_str().to_ascii_lowercase();
            path.ancestors().any(|part| part.ends_with(&guarded))
                || (blob.is_link() && path.ends_with(file.first_name()))
        };
        self.memory.baseline.project.guarded_files().find(covers).filter(|_| !is_in_package(&blob.path))
    }
}

/// `None` for a path that is not plainly below the top.
fn relative_to(top: &Path, path: &Path) -> Option<PathBuf> {
    let relative: PathBuf =
        path.strip_prefix(top).ok()?.components().filter(|part| *part != Component::CurDir).collect();
    let is_plain = relative.components().all(|part| matches!(part, Component::Normal(_)));
    (is_plain && !relative.as_os_str().is_empty()).then_some(relative)
}
