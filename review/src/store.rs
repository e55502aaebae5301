//! Where reviews, answers and copies are kept: a folder that no session can see, shared by all of Garita's processes.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::encoded;
use crate::files::{self, Time, Version};
use crate::presets;
use crate::review::{FileChange, Review, State};

/// One file for each unanswered review.
const PENDING: &str = "pending";
/// For each of those, the digest of what `garita review` last printed.
const SHOWN: &str = "shown";
/// An empty file for each version of a file or key that the person has accepted.
const ACCEPTED: &str = "accepted";
/// An empty file for each object that came into a history during a session, and for each repository whose new
/// commits could not be read.
const DOUBTED: &str = "doubted";
/// What was held, put back or replaced.
const COPIES: &str = "copies";

#[derive(Clone)]
pub struct Store {
    path: PathBuf,
}

impl Store {
    /// `path` has no links in it. The folder is made when it is first needed.
    pub fn new(path: PathBuf) -> Self {
        Self { path }
    }

    /// The unanswered reviews, as they were last seen.
    pub fn all(&self) -> Vec<Review> {
        let entries = files::entries(&self.path.join(PENDING));
        let mut reviews: Vec<Review> = entries.iter().filter_map(|(path, _)| load(path)).collect();
        reviews.sort_by_key(|review| (review.path.clone(), review.state.summary()));
        reviews
    }

    /// The same, less each change in a history that has a review already: in a work tree, on the same branch as seen
    /// from another work tree or, for one that is stored, on any branch or under another name.
    pub fn unanswered(&self) -> Vec<Review> {
        let all = self.all();
        let is_repeat = |index: usize, review: &Review| {
            let comes_first = |(other_index, other): &(usize, &Review)| match (&review.state, &other.state) {
                (State::Committed { .. } | State::Stored { .. }, State::InForce) => true,
                (State::Stored { .. }, State::Committed { .. }) => true,
                (State::Stored { .. }, State::Stored { .. }) => *other_index < index,
                (State::Committed { branch, .. }, State::Committed { branch: others, .. }) => {
                    branch == others && *other_index < index
                }
                _ => false,
            };
            let is_asked = |change: &FileChange| {
                let mut others = all.iter().enumerate().filter(comes_first);
                others.any(|(_, other)| other.files.iter().any(|asked| is_same((review, change), (other, asked))))
            };
            !review.files.is_empty() && review.files.iter().all(is_asked)
        };
        all.iter()
            .enumerate()
            .filter(|(index, review)| !is_repeat(*index, review))
            .map(|(_, review)| review.clone())
            .collect()
    }

    pub fn get(&self, id: &str) -> Option<Review> {
        load(&self.path.join(PENDING).join(id))
    }

    pub fn note_shown(&self, review: &Review) -> io::Result<()> {
        self.save(&self.folder(SHOWN)?.join(review.id()), &review.digest())
    }

    /// Whether the review was shown before, with other content.
    pub fn differs_from_shown(&self, review: &Review) -> bool {
        load::<String>(&self.path.join(SHOWN).join(review.id())).is_some_and(|shown| shown != review.digest())
    }

    /// Only an answer calls for this. A session can have a review withdrawn, and then filed again with other content.
    pub(crate) fn forget_shown(&self, review: &Review) {
        let _ = fs::remove_file(self.path.join(SHOWN).join(review.id()));
    }

    /// Changes a review while no other process does. `blank` stands in if there is none, and one left empty is removed.
    /// Gives whether it changed.
    pub(crate) fn update<E: From<io::Error>>(
        &self,
        blank: &Review,
        change: impl FnOnce(&mut Review) -> Result<(), E>,
    ) -> Result<bool, E> {
        let id = blank.id();
        let path = self.folder(PENDING)?.join(&id);
        let _lock = lock(&self.path.join("lock"))?;
        let old = self.get(&id).unwrap_or_else(|| Review::new(&blank.root, &blank.path, blank.state.clone()));
        let mut new = old.clone();
        change(&mut new)?;
        if new == old || (new.is_empty() && old.is_empty()) {
            return Ok(false);
        }
        if new.is_empty() {
            fs::remove_file(path)?;
        } else {
            self.save(&path, &new)?;
        }
        Ok(true)
    }

    /// Notes that a file may have this version, or a file of git's settings this key and these values.
    pub(crate) fn accept(&self, path: &Path, what: &impl Serialize) -> io::Result<()> {
        File::create(self.folder(ACCEPTED)?.join(name_for(path, what)))?.set_modified(SystemTime::now())
    }

    pub(crate) fn accepted_at(&self, path: &Path, what: &impl Serialize) -> Option<Time> {
        files::changed_at(&self.path.join(ACCEPTED).join(name_for(path, what)))
    }

    /// Notes that a listed file, such as `.vscode/tasks.json`, may have this version in any folder under `root`.
    pub(crate) fn accept_throughout(&self, root: &Path, path: &Path, version: &Version) -> io::Result<()> {
        let Some(listed) = listed_part(root, path, version) else { return Ok(()) };
        self.accept(root, &(listed, version))
    }

    /// Whether the version was accepted at this path, throughout `root`, or at the file's `place` in its repository,
    /// which is a git folder and a path within the work tree.
    pub(crate) fn is_kept(&self, root: &Path, path: &Path, place: Option<(&Path, &Path)>, version: &Version) -> bool {
        let is_kept_in_repository =
            |(git_dir, relative)| self.accepted_at(git_dir, &(encoded::path_text(relative), version)).is_some();
        self.accepted_at(path, version).is_some()
            || place.is_some_and(is_kept_in_repository)
            || listed_part(root, path, version)
                .is_some_and(|listed| self.accepted_at(root, &(listed, version)).is_some())
    }

    /// Notes that one of the review's files may have this version in any work tree or branch of its repository.
    pub(crate) fn accept_in_repository(&self, review: &Review, change: &FileChange) -> io::Result<()> {
        let Some((git_dir, relative)) = review.place_in_repository(&change.path) else { return Ok(()) };
        self.accept(git_dir, &(encoded::path_text(relative), &change.after))
    }

    /// Notes that being in a history does not speak for this object, or for anything in this repository.
    pub(crate) fn doubt(&self, name: &str) -> io::Result<()> {
        fs::write(self.folder(DOUBTED)?.join(name), "")
    }

    pub(crate) fn doubts(&self, name: &str) -> bool {
        self.path.join(DOUBTED).join(name).exists()
    }

    /// A new place for a copy of this file or folder.
    pub(crate) fn place_for_copy(&self, path: &Path) -> io::Result<PathBuf> {
        let second = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let folder = tempfile::Builder::new().prefix(&format!("{second}-")).tempdir_in(self.folder(COPIES)?)?;
        Ok(folder.keep().join(path.file_name().unwrap_or_default()))
    }

    /// For drafts.
    pub(crate) fn scratch(&self) -> io::Result<PathBuf> {
        self.folder("scratch")
    }

    pub(crate) fn folder(&self, name: impl AsRef<Path>) -> io::Result<PathBuf> {
        let folder = self.path.join(name);
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        Ok(folder)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Writes all of the file or none of it.
    pub(crate) fn save(&self, path: &Path, value: &impl Serialize) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(self.scratch()?)?;
        draft.write_all(&serde_json::to_vec(value)?)?;
        draft.persist(path)?;
        Ok(())
    }
}

fn is_same((review, change): (&Review, &FileChange), (other, others_change): (&Review, &FileChange)) -> bool {
    let place = review.place_in_repository(&change.path);
    let is_same_place = place.is_some() && place == other.place_in_repository(&others_change.path);
    (change.path == others_change.path || is_same_place) && change.after == others_change.after
}

/// `None` for a link too, since it leads somewhere else from each folder.
fn listed_part(root: &Path, path: &Path, version: &Version) -> Option<String> {
    version.content()?;
    presets::listed_part(path.strip_prefix(root).ok()?).map(encoded::path_text)
}

pub(crate) fn load<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// Waits for the lock, which lasts as long as the file is open.
pub(crate) fn lock(path: &Path) -> io::Result<File> {
    let file = File::options().append(true).create(true).open(path)?;
    file.lock()?;
    Ok(file)
}

pub(crate) fn name_for(path: &Path, what: &impl Serialize) -> String {
    encoded::digest(&(encoded::path_text(path), what))[..32].into()
}
