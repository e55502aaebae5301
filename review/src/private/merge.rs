//! What merging the settings and merging the hooks have in common.

use std::io;
use std::path::{Path, PathBuf};

use crate::answer::save_held;
use crate::git::Git;
use crate::git::config::KeyChange;
use crate::review::{FileChange, Review, State};
use crate::store::Store;

pub struct Merge<'a> {
    pub store: &'a Store,
    pub git: &'a Git,
    pub root: &'a Path,
    pub real: PathBuf,
    pub copy: PathBuf,
}

impl Merge<'_> {
    /// Makes these the changes that review offers to apply outside.
    pub fn offer(&self, files: Vec<FileChange>, keys: Vec<KeyChange>) -> io::Result<()> {
        let blank = Review::new(self.root, &self.real, State::Private { copy: self.copy.clone() });
        if files.is_empty() && keys.is_empty() && self.store.get(&blank.id()).is_none() {
            return Ok(());
        }
        self.store.update(&blank, |review| {
            review.files = files;
            review.keys = keys;
            io::Result::Ok(())
        })?;
        Ok(())
    }

    /// Where both sides changed the same thing, the person's change stands, and the session's is held for review.
    pub fn hold(&self, files: Vec<FileChange>, keys: Vec<KeyChange>) -> io::Result<()> {
        if files.is_empty() && keys.is_empty() {
            return Ok(());
        }
        self.store.update(&Review::new(self.root, &self.real, State::Held), |review| {
            if !review.is_empty() {
                save_held(self.store, review)?;
            }
            for change in files {
                review.add_file(change);
            }
            for change in keys {
                review.add_key(change);
            }
            io::Result::Ok(())
        })?;
        Ok(())
    }
}
