//! The files in the log's folder.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub(crate) struct LogFile {
    /// The number of its first record, as its name says. Records count from 1.
    pub first: u64,
    pub path: PathBuf,
}

/// The log's files, oldest first.
pub(crate) fn list_files(dir: &Path) -> io::Result<Vec<LogFile>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        let number = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".log")?.parse().ok());
        if let Some(first) = number {
            files.push(LogFile { first, path });
        }
    }
    files.sort_by_key(|file| file.first);
    Ok(files)
}

/// Where a new file is written until the one before it is whole on the disk. If it had its real name at once, a power
/// cut could leave a hole in the chain, which would look like tampering.
pub(crate) fn draft_path(dir: &Path) -> PathBuf {
    dir.join("next")
}

/// Gives the draft its real name, durably. It can be called again after a failure.
pub(crate) fn publish_draft(dir: &Path, first: u64) -> io::Result<()> {
    let draft = draft_path(dir);
    if draft.try_exists()? {
        fs::rename(draft, dir.join(format!("{first:016}.log")))?;
    }
    File::open(dir)?.sync_all()
}
