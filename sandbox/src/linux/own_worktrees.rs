//! Restores the record of a worktree in the session's `/tmp`, if git outside prunes it because it cannot see that folder.
//!
//! The record's files are kept open, so they can still be read once they are removed.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use crate::Plan;
use crate::state::files;
use crate::state::worktrees::{self, POINTER};

/// What git needs of a record, in the order in which it is restored. Without the pointer, a record counts as broken.
pub(super) const PARTS: [&str; 4] = ["index", "HEAD", "commondir", POINTER];
/// No prune removes a record with this file. git does remove one itself, if it fails to add the worktree.
pub(super) const LOCK: &str = "locked";
/// A session could otherwise use up the warden's descriptors.
const MOST_KEPT: usize = 32;

pub(super) struct OwnWorktrees<'a> {
    plan: &'a Plan,
    by_record: HashMap<PathBuf, Kept>,
}

struct Kept {
    place: PathBuf,
    parts: [Option<File>; PARTS.len()],
}

impl<'a> OwnWorktrees<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self { plan, by_record: HashMap::new() }
    }

    /// Keeps the present files of those of these records whose worktrees are in the session's `/tmp`.
    pub fn keep(&mut self, records: &[PathBuf]) {
        for record in records.iter().filter(|record| !record.join(LOCK).exists()) {
            let place = worktrees::place_of(record);
            let Some(place) = place.filter(|place| worktrees::lies_in(&self.plan.session, record, place)) else {
                continue;
            };
            if self.by_record.len() >= MOST_KEPT && !self.by_record.contains_key(record) {
                continue;
            }
            let earlier = self.by_record.remove(record).map(|kept| kept.parts);
            let mut parts = earlier.unwrap_or_default();
            for (part, name) in parts.iter_mut().zip(PARTS) {
                // One that is missing may be the first that a prune has removed.
                *part = files::open(&record.join(name)).ok().or(part.take());
            }
            self.by_record.insert(record.clone(), Kept { place, parts });
        }
    }

    /// `git worktree remove` takes the worktree away before its record, so that record is not restored.
    pub fn restore_pruned(&mut self) {
        self.by_record.retain(|record, kept| {
            let is_there = worktrees::lies_in(&self.plan.session, record, &kept.place);
            if is_there && record.symlink_metadata().is_err() {
                // If the whole repository is gone, there is nothing to restore it in.
                let _ = kept.restore(record);
            }
            is_there
        });
    }
}

impl Kept {
    fn restore(&mut self, record: &Path) -> io::Result<()> {
        make_folder(record.parent().unwrap_or(record))?;
        let folder = make_folder(record)?;
        for (part, name) in self.parts.iter_mut().zip(PARTS) {
            let Some(part) = part.as_mut().filter(|part| part.metadata().is_ok_and(|about| about.is_file())) else {
                continue;
            };
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut restored = File::from(rustix::fs::openat(&folder, name, flags, Mode::from(0o666))?);
            part.rewind()?;
            io::copy(part, &mut restored)?;
        }
        Ok(())
    }
}

/// The session can write on the way there, so no link is followed.
fn make_folder(path: &Path) -> io::Result<OwnedFd> {
    let parent = files::open(path.parent().unwrap_or(path))?;
    match rustix::fs::mkdirat(parent, path.file_name().unwrap_or_default(), Mode::from(0o777)) {
        Ok(()) | Err(rustix::io::Errno::EXIST) => Ok(files::open(path)?.into()),
        Err(error) => Err(error.into()),
    }
}
