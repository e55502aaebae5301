//! The reviews that wait for an answer, as the commands and the daemon reach them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use garita_admin::protocol::{Request, ReviewScope};
use garita_gate::Home;
use garita_policy::text;
use garita_review::{Finisher, Git, Review, Store};

use crate::client::daemon;
use crate::console;
use crate::paths::find_program;

/// The store's place in Garita's own folder.
pub const FOLDER: &str = "review";
/// How many are named at a launch or at the end of a session.
const NAMED: usize = 8;

pub struct Reviews {
    pub store: Store,
}

impl Reviews {
    pub fn new(home: &Home) -> Self {
        let state = fs::canonicalize(home.path()).unwrap_or_else(|_| home.path().into());
        Self { store: Store::new(state.join(FOLDER)) }
    }

    /// Takes the last look of each session whose warden was killed.
    pub fn finish_interrupted(&self) {
        for notice in garita_review::finish_interrupted(&self.store, Finisher::Command) {
            console::tell(notice);
        }
    }

    /// Each one as its files are now. One that cannot be brought up to date is given as it was.
    pub fn unanswered(&self) -> Vec<Review> {
        for review in self.store.all() {
            let _ = garita_review::refresh(&self.store, &git_for(&review), &review);
        }
        self.store.unanswered()
    }

    /// Tells the person what waits, beginning with what lies in the working folder. What has been named already is only
    /// counted, unless it has changed since. Gives all that waits.
    pub fn name_unanswered(&self, already_named: &[Review]) -> Vec<Review> {
        let mut reviews = self.unanswered();
        reviews.sort_by_cached_key(|review| short_path(&review.path).is_absolute());
        let named: Vec<&Review> = reviews.iter().filter(|it| !already_named.contains(it)).take(NAMED).collect();
        if !named.is_empty() {
            console::tell("these could run outside a session and wait for your answer; `garita review` shows them:");
            for review in &named {
                console::tell(format!("  {}", heading(review)));
            }
            if reviews.len() > named.len() {
                console::tell(format!("  and {} more", reviews.len() - named.len()));
            }
        } else if !reviews.is_empty() {
            console::tell(format!("still waiting for `garita review`: {}", text::count(reviews.len(), "change")));
        }
        reviews
    }

    /// Gives what to tell the person, as does [`Self::put_back`].
    pub fn keep(&self, shown: &Review) -> Result<String> {
        let path = short_path(&shown.path);
        let replaced = garita_review::keep(&self.store, &git_for(shown), shown)
            .with_context(|| format!("cannot keep {}", heading(shown)))?;
        Ok(match replaced {
            Some(copy) => format!("Kept {}. A copy of what it replaced is in {}", path.display(), copy.display()),
            None => format!("Kept {}.", path.display()),
        })
    }

    pub fn put_back(&self, review: &Review) -> Result<String> {
        let path = short_path(&review.path);
        let copy = garita_review::put_back(&self.store, &git_for(review), review)
            .with_context(|| format!("cannot put back {}", heading(review)))?;
        let others = self.store.all();
        let branch = others.iter().filter(|other| review.concerns(&other.path)).find_map(|other| other.state.branch());
        let rest = branch.map(|branch| format!(" The branch {branch} has the change until you commit the file."));
        Ok(match copy {
            Some(copy) => {
                format!("Put back {}.{} A copy is in {}", path.display(), rest.unwrap_or_default(), copy.display())
            }
            None => {
                format!("Put back {} in a new commit on {}.", path.display(), review.state.branch().unwrap_or_default())
            }
        })
    }
}

/// Has the daemon look at the reviews again. With no daemon there are no cards, and `garita review` still serves.
pub fn update_cards(home: &Home, scope: ReviewScope) {
    if let Ok(Some(mut daemon)) = daemon::find(home) {
        let _ = daemon.control.call::<()>(&Request::UpdateReviewCards(scope));
    }
}

/// A git that the review's session cannot have written.
fn git_for(review: &Review) -> Git {
    Git::new(find_program("git".as_ref(), std::slice::from_ref(&review.root)))
}

pub fn heading(review: &Review) -> String {
    format!("{} ({})", short_path(&review.path).display(), review.state.summary())
}

/// Relative to the working folder, if it is in there. The daemon's is the root, which shortens nothing.
fn short_path(path: &Path) -> PathBuf {
    let here = std::env::current_dir().ok().filter(|here| here.parent().is_some()).unwrap_or_default();
    path.strip_prefix(here).ok().filter(|rest| !rest.as_os_str().is_empty()).unwrap_or(path).into()
}
