//! The empty folder in a real git folder on which sessions mount their settings. It exists only while one runs.
//!
//! Removing it would detach the mount in every session, so each session holds a shared lock on it. The lock is on the
//! folder itself, since those sessions need not share a state folder.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::OFlags;

use crate::files;

/// A session that is ending holds the lock alone for a moment. Whoever holds it longer keeps the folder there too.
const PATIENCE: Duration = Duration::from_millis(500);

pub struct MountPoint {
    path: PathBuf,
    folder: File,
}

impl MountPoint {
    /// Makes the folder if it is missing, and keeps it there until this is dropped.
    pub(super) fn hold(path: PathBuf) -> io::Result<Self> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let folder = File::from(files::make_folder(&path)?);
            let is_busy = matches!(folder.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock));
            if (!is_busy && is_at(&folder, &path)) || Instant::now() >= deadline {
                return Ok(Self { path, folder });
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// The person may have removed the folder, or the whole repository.
    pub fn is_in_place(&self) -> bool {
        is_at(&self.folder, &self.path)
    }
}

impl Drop for MountPoint {
    fn drop(&mut self) {
        let _ = self.folder.unlock();
        remove_if_unused(&self.path);
    }
}

/// A folder that is not empty stays. It holds the settings of a project that a session has copied.
pub(super) fn remove_if_unused(path: &Path) {
    let Ok(folder) = files::open(path, OFlags::RDONLY | OFlags::DIRECTORY).map(File::from) else { return };
    if folder.try_lock().is_ok() && is_at(&folder, path) {
        let _ = files::remove_empty_folder(path);
    }
}

fn is_at(folder: &File, path: &Path) -> bool {
    match (folder.metadata(), path.symlink_metadata()) {
        (Ok(opened), Ok(named)) => opened.dev() == named.dev() && opened.ino() == named.ino(),
        _ => false,
    }
}
