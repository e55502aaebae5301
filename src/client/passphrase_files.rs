//! The list of files that commands have read a passphrase from. Every confined session has these files hidden.
//!
//! The list is stored in the state folder as paths separated by NUL bytes.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use garita_gate::Home;

use crate::public;

/// The real paths of the recorded files and of `extra`, without those that no longer exist.
pub fn recorded_and(home: &Home, extra: Option<&Path>) -> Vec<PathBuf> {
    let stored = fs::read(home.passphrase_files()).unwrap_or_default();
    let recorded = stored.split(|byte| *byte == 0).map(|path| Path::new(OsStr::from_bytes(path)));
    let mut files = BTreeSet::new();
    for path in recorded.chain(extra) {
        if let Ok(file) = fs::canonicalize(path)
            && file.is_file()
        {
            files.insert(file);
        }
    }
    files.into_iter().collect()
}

pub fn record(home: &Home, file: &Path) {
    if !home.vault().exists() {
        return;
    }
    let files = recorded_and(home, Some(file));
    let paths: Vec<&[u8]> = files.iter().map(|file| file.as_os_str().as_bytes()).collect();
    // A failure is ignored, since a full disk must not keep anyone from unlocking.
    let _ = public::put(&home.passphrase_files(), &paths.join(&0), 0o600);
}
