//! Tells whether a real file has changed since a session's version of it was carried over.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::files;

/// SQLite keeps a database in several files, and a mix of two versions is corrupt.
const JOURNAL_ENDINGS: [&str; 3] = ["-wal", "-shm", "-journal"];

/// Changes when the file, or anything in the folder, is written or replaced, and not when its mode changes.
/// It is `None` where there is no such file.
pub(super) fn stamp(real: &Path) -> Option<u64> {
    let mut stamp = None;
    for part in parts(real) {
        files::walk(&part, |about| {
            let facts = [about.ino(), about.len(), about.mtime() as u64, about.mtime_nsec() as u64];
            // A sum does not depend on the order in which a folder is listed.
            let mixed = facts.into_iter().fold(0_u64, |mixed, fact| (mixed ^ fact).wrapping_mul(0x9e37_79b9_7f4a_7c15));
            stamp = Some(mixed.wrapping_add(stamp.unwrap_or(0)));
        });
    }
    stamp
}

pub(super) fn has_changed_since(real: &Path, time: SystemTime) -> bool {
    let mut has_changed = false;
    for part in parts(real) {
        files::walk(&part, |about| has_changed |= files::changed_at(about) > time);
    }
    has_changed
}

/// The files that count as one with this path: itself, or a database and its journals.
pub(super) fn parts(path: &Path) -> Vec<PathBuf> {
    let bytes = path.as_os_str().as_bytes();
    let database = JOURNAL_ENDINGS.iter().find_map(|ending| bytes.strip_suffix(ending.as_bytes())).unwrap_or(bytes);
    let database = Path::new(std::ffi::OsStr::from_bytes(database));
    if !database.extension().is_some_and(|extension| ["db", "sqlite", "sqlite3"].iter().any(|own| extension == *own)) {
        return vec![path.into()];
    }
    let with_ending = |ending: &str| {
        let mut name = database.as_os_str().to_owned();
        name.push(ending);
        PathBuf::from(name)
    };
    [""].into_iter().chain(JOURNAL_ENDINGS).map(with_ending).collect()
}
