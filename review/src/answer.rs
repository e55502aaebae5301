//! The two answers to a review. Whatever either one overwrites is copied first.

use std::io;
use std::path::{Path, PathBuf};

use crate::files::{self, Time, Version};
use crate::git::Git;
use crate::git::config::{self, KeyChange};
use crate::git::history::History;
use crate::git::refs::Refs;
use crate::review::{FileChange, Review, State, describe_reference};
use crate::store::Store;

#[derive(Debug, thiserror::Error)]
pub enum AnswerError {
    #[error("it has changed since it was shown")]
    Changed,
    #[error("it is answered already")]
    Answered,
    #[error("Garita has no copy of the earlier {}, so edit or remove it yourself", .0.display())]
    NoEarlierVersion(PathBuf),
    #[error("it is too large to review, so copy it yourself if you want it; it is under {}", .0.display())]
    TooLarge(PathBuf),
    #[error("the branch {0} is checked out, so commit the version that you want there yourself")]
    CheckedOut(String),
    #[error("{0} may hold other work too, so remove it yourself once you have taken what you need")]
    Stored(String),
    #[error("{} could lead git to write outside the project, so remove it or make the commit yourself", .0.display())]
    LinkInTheWay(PathBuf),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Brings a review up to date with the files. It is removed if nothing is left of its change.
pub fn refresh(store: &Store, git: &Git, review: &Review) -> io::Result<()> {
    store.update(review, |review| look_again(store, git, review))?;
    Ok(())
}

/// Accepts exactly the content of `shown`, and puts it in force if it is not.
/// Gives where the copy is of what that replaced, if it replaced anything.
pub fn keep(store: &Store, git: &Git, shown: &Review) -> Result<Option<PathBuf>, AnswerError> {
    let mut replaced = None;
    answer(store, git, shown, |review| {
        if review.digest() != shown.digest() {
            return Err(AnswerError::Changed);
        }
        let is_out_of_force = matches!(review.state, State::Held | State::Private { .. });
        if is_out_of_force && !review.files.iter().all(|change| change.after.can_be_written()) {
            return Err(AnswerError::TooLarge(store.path().into()));
        }
        // Noted first, or a session's guard would hold it again.
        accept(store, review)?;
        for change in &review.files {
            store.accept_throughout(&review.root, &change.path, &change.after)?;
            store.accept_in_repository(review, change)?;
        }
        if is_out_of_force {
            let copy = apply(store, git, review, &review.path)?;
            let replaces_file = review.files.iter().any(|change| change.before != Version::Absent);
            let replaces_key = review.keys.iter().any(|change| !change.before.is_empty());
            replaced = (replaces_file || replaces_key).then_some(copy);
        }
        Ok(())
    })?;
    Ok(replaced)
}

/// Undoes the change, as it is by now. Gives where the copy of it is, unless it stays in a branch's history.
pub fn put_back(store: &Store, git: &Git, review: &Review) -> Result<Option<PathBuf>, AnswerError> {
    let mut copy = None;
    answer(store, git, review, |review| {
        let undone = reversed(review);
        if let Some(change) = undone.files.iter().find(|change| !change.after.can_be_written())
            && review.state != State::Held
        {
            return Err(AnswerError::NoEarlierVersion(change.path.clone()));
        }
        match &review.state {
            State::InForce => {
                accept(store, &undone)?;
                copy = Some(apply(store, git, &undone, &review.path)?);
            }
            State::Private { copy: private } => copy = Some(apply(store, git, &undone, private)?),
            State::Held => copy = Some(save_held(store, review)?),
            State::Stored { reference, .. } => return Err(AnswerError::Stored(describe_reference(reference))),
            State::Committed { branch, git_dir, top } => {
                let history = History { git, git_dir };
                if history.is_checked_out(branch)? {
                    return Err(AnswerError::CheckedOut(review.state.branch().unwrap_or_default().into()));
                }
                if let Some(link) = history.link_in_the_way(branch) {
                    return Err(AnswerError::LinkInTheWay(link));
                }
                for change in &undone.files {
                    history.commit(branch, below(&change.path, top), &change.after, &store.scratch()?)?;
                }
            }
        }
        Ok(())
    })?;
    Ok(copy)
}

/// Writes out what a review holds, and gives the place.
pub(crate) fn save_held(store: &Store, review: &Review) -> io::Result<PathBuf> {
    let copy = store.place_for_copy(&review.path)?;
    for change in review.files.iter().filter(|change| change.after.can_be_written()) {
        files::write(&moved(&change.path, &review.path, &copy), &change.after)?;
    }
    if !review.keys.is_empty() {
        let lines =
            review.keys.iter().flat_map(|change| change.after.iter().map(|value| format!("{}={value}\n", change.key)));
        files::write(&copy, &Version::File { content: String::from_iter(lines).into(), executable: false })?;
    }
    Ok(copy)
}

fn answer(
    store: &Store,
    git: &Git,
    review: &Review,
    act: impl FnOnce(&Review) -> Result<(), AnswerError>,
) -> Result<(), AnswerError> {
    store.update(review, |review| {
        look_again(store, git, review)?;
        if review.is_empty() {
            return Err(AnswerError::Answered);
        }
        act(review)?;
        store.forget_shown(review);
        review.files.clear();
        review.keys.clear();
        Ok(())
    })?;
    Ok(())
}

fn look_again(store: &Store, git: &Git, review: &mut Review) -> io::Result<()> {
    match &review.state {
        State::InForce => {
            for change in &mut review.files {
                change.after = files::read(&change.path);
            }
            if !review.keys.is_empty() {
                let file = files::read(&review.path);
                let now = config::parse_valid(git, file.content().unwrap_or_default())?;
                for change in &mut review.keys {
                    change.after = config::values(&now, &change.key);
                }
            }
        }
        State::Committed { branch, git_dir, top } => {
            let history = History { git, git_dir };
            let tip = history.tip_of(branch)?;
            for change in &mut review.files {
                change.after = match &tip {
                    Some(tip) => history.read(history.blob_in(tip, below(&change.path, top))?.as_ref())?,
                    None => Version::Absent,
                };
            }
        }
        State::Stored { reference, object, git_dir, .. } => {
            if Refs::read(git, git_dir, Time::MAX).objects.get(reference) != Some(object) {
                review.files.clear();
            }
        }
        State::Held | State::Private { .. } => {
            // The repository is gone. A copy of what was held was saved at the time.
            if !review.path.parent().is_some_and(files::is_folder) {
                review.files.clear();
                review.keys.clear();
            }
            return read_what_keep_replaces(git, review);
        }
    }
    let mut files = std::mem::take(&mut review.files);
    files.retain(|change| !is_settled(store, review, change));
    review.files = files;
    review.keys.retain(|change| change.after != change.before && !change.after.is_empty());
    Ok(())
}

fn is_settled(store: &Store, review: &Review, FileChange { path, before, after }: &FileChange) -> bool {
    after == before
        || after.runs_nothing()
        || store.is_kept(&review.root, path, review.place_in_repository(path), after)
}

/// The person may have changed the real files since a change that is out of force was filed.
fn read_what_keep_replaces(git: &Git, review: &mut Review) -> io::Result<()> {
    for change in &mut review.files {
        change.before = files::read(&change.path);
    }
    if !review.keys.is_empty() {
        let file = files::read(&review.path);
        let now = config::parse(git, file.content().unwrap_or_default())?.unwrap_or_default();
        for change in &mut review.keys {
            change.before = config::values(&now, &change.key);
        }
        review.keys.retain(|change| change.before != change.after);
    }
    Ok(())
}

fn accept(store: &Store, review: &Review) -> io::Result<()> {
    for change in &review.files {
        store.accept(&change.path, &change.after)?;
    }
    for change in &review.keys {
        store.accept(&review.path, &(&change.key, &change.after))?;
    }
    Ok(())
}

/// Makes the review's changes in `target`, which is its own path or the sessions' copy of that.
/// Gives the place of the copy of what was there.
fn apply(store: &Store, git: &Git, review: &Review, target: &Path) -> io::Result<PathBuf> {
    let copy = store.place_for_copy(&review.path)?;
    for change in &review.files {
        files::copy(&moved(&change.path, &review.path, target), &moved(&change.path, &review.path, &copy))?;
    }
    if !review.keys.is_empty() {
        files::copy(target, &copy)?;
        config::edit(git, &store.scratch()?, target, &review.keys)?;
    }
    for change in &review.files {
        files::write(&moved(&change.path, &review.path, target), &change.after)?;
    }
    Ok(copy)
}

fn reversed(review: &Review) -> Review {
    let mut undone = review.clone();
    for change in &mut undone.files {
        std::mem::swap(&mut change.before, &mut change.after);
    }
    undone.keys = review.keys.iter().map(KeyChange::reversed).collect();
    undone
}

/// The path that `path` would have if `from`, which is it or holds it, were moved to `to`.
pub(crate) fn moved(path: &Path, from: &Path, to: &Path) -> PathBuf {
    to.components().chain(below(path, from).components()).collect()
}

fn below<'a>(path: &'a Path, folder: &Path) -> &'a Path {
    path.strip_prefix(folder).unwrap_or(path)
}
