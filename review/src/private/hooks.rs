//! Merges the sessions' hooks with the real ones, file by file.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use super::merge::Merge;
use crate::files::{self, Reader, Version};
use crate::git::hooks::{is_harmless, is_sample};
use crate::review::FileChange;

type Hooks = BTreeMap<PathBuf, Version>;

/// `base` is the real hooks at the last merge, and is brought up to date.
pub fn merge(merge: &Merge, base: &mut Hooks) -> io::Result<()> {
    if files::read(&merge.real) != Version::Absent {
        // The person's hooks are behind a link, and are guarded where it leads.
        return Ok(());
    }
    if !files::is_folder(&merge.copy) {
        start_copy(merge)?;
        base.clear();
    }
    let real = read(&merge.real);
    let copy = read(&merge.copy);
    let names: BTreeSet<PathBuf> = base.keys().chain(real.keys()).chain(copy.keys()).cloned().collect();
    let mut offered = Vec::new();
    for name in names {
        let version = |hooks: &Hooks| hooks.get(&name).cloned().unwrap_or_default();
        let was = version(base);
        let change = FileChange { path: merge.real.join(&name), before: version(&real), after: version(&copy) };
        let mut outside = change.before.clone();
        if change.before == change.after {
            // The sides agree.
        } else if change.before != was {
            if change.after != was && change.after != Version::Absent && change.after.can_be_written() {
                merge.hold(vec![change.clone()], Vec::new())?;
            }
            take_over(&change, &merge.copy.join(&name))?;
        } else if was == Version::Absent && is_harmless(&change.after) {
            files::write(&change.path, &change.after)?;
            outside = change.after;
        } else if change.before.can_be_written() {
            offered.push(change);
        }
        if outside == Version::Absent {
            base.remove(&name);
        } else {
            base.insert(name, outside);
        }
    }
    merge.offer(offered, Vec::new())
}

fn start_copy(merge: &Merge) -> io::Result<()> {
    files::write(&merge.copy, &Version::Absent)?;
    files::make_folder(&merge.copy)?;
    for (sample, _) in files::entries(&merge.real).iter().filter(|(path, _)| is_sample(path)) {
        let version = files::read(sample);
        if version.can_be_written() {
            files::write(&merge.copy.join(sample.file_name().unwrap_or_default()), &version)?;
        }
    }
    Ok(())
}

/// Puts the real hook in the copy.
fn take_over(change: &FileChange, copy: &Path) -> io::Result<()> {
    match change.before {
        // A compiled hook may be larger than what is read for comparing.
        Version::Unread { size, .. } => files::write(copy, &files::read_up_to(&change.path, size)),
        _ => files::write(copy, &change.before),
    }
}

fn read(folder: &Path) -> Hooks {
    let mut reader = Reader::new();
    let mut hooks = Hooks::new();
    for path in files::all_under(folder).iter().filter(|path| !is_sample(path)) {
        hooks.insert(path.strip_prefix(folder).unwrap_or(path).into(), reader.read(path));
    }
    hooks
}
