//! How the guard asks to hear of changes. The platform's code does the watching.

use std::path::Path;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Only entries that are made in the folder or moved into it. A build's writes then cost nothing.
    NewEntries,
    AllChanges,
}

pub trait Watch {
    /// Called before the folder is read, so that no change falls between the two.
    fn watch(&mut self, folder: &Path, detail: Detail);
}

/// For the last look, and for where nothing can watch.
pub struct Unwatched;

impl Watch for Unwatched {
    fn watch(&mut self, _: &Path, _: Detail) {}
}
