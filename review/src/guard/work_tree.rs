//! Reviews changes in the work tree. Nothing there is touched.

use std::io;
use std::path::Path;

use super::memory::Memory;
use super::scan::{Found, Role};
use crate::files::Version;
use crate::review::{FileChange, Review, State};
use crate::settings::{self, Urgency};

/// Files a review if the file needs one, or withdraws its part of one. Gives the review if that changed.
pub fn check(memory: &mut Memory, path: &Path, found: &Found) -> io::Result<Option<Review>> {
    let blank = memory.blank_review(&found.group, State::InForce);
    // Keeping a change writes no file, so the guard learns of it only now.
    let previous = memory.last_checked.insert(path.into(), found.version.clone());
    if let Some(kept) = previous.filter(|previous| memory.store.accepted_at(path, previous).is_some()) {
        memory.baseline.files.insert(path.into(), kept);
    }
    let before = memory.version_of(path);
    if found.version == before || found.version.runs_nothing() {
        return Ok(None);
    }
    let mut urgency = urgency(found.role, &before, &found.version);
    if urgency != Urgency::Never
        && (memory.store.accepted_at(path, &found.version).is_some() || memory.vouches_for(path, &found.version))
    {
        urgency = Urgency::Never;
    }
    let has_changed = memory.store.update(&blank, |review| {
        if urgency == Urgency::Never {
            review.files.retain(|change| change.path != path);
        } else {
            review.add_file(FileChange { path: path.into(), before, after: found.version.clone() });
            review.is_urgent |= urgency == Urgency::AtOnce;
        }
        io::Result::Ok(())
    })?;
    if urgency == Urgency::Never {
        memory.baseline.files.insert(path.into(), found.version.clone());
    }
    Ok(has_changed.then_some(blank))
}

/// A change that still waits for its answer is no part of the baseline, though it was there at launch.
pub fn leave_out_unanswered(memory: &mut Memory, path: &Path, found: &Found) {
    let Some(review) = memory.store.get(&memory.blank_review(&found.group, State::InForce).id()) else { return };
    if let Some(change) = review.files.into_iter().find(|change| change.path == path) {
        memory.baseline.files.insert(change.path, change.before);
    }
}

fn urgency(role: Role, before: &Version, after: &Version) -> Urgency {
    match role {
        Role::Listed(file) => settings::urgency(file, before, after),
        Role::Script => Urgency::AtEnd,
        _ => Urgency::AtOnce,
    }
}
