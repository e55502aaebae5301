//! The locks with which an agent's processes take turns at their login file.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use crate::error::Error;

const RETRY_INTERVAL: Duration = Duration::from_millis(25);
/// The holder of a folder lock shows that it lives by setting the folder's time.
const TOUCH_INTERVAL: Duration = Duration::from_secs(1);
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(crate) enum LockName {
    /// A folder beside the login file. Whoever makes it holds the lock.
    Folder(&'static str),
    /// The same, but named after the login file's own folder, with `.lock` added.
    FolderBesideParent,
    /// A file beside the login file, for `flock`.
    File(&'static str),
}

/// Released on drop.
pub(crate) enum Lock {
    Folder { _folder: FolderLock },
    File { _file: File },
}

pub(crate) struct FolderLock {
    stop: Sender<()>,
    keeper: Option<JoinHandle<()>>,
}

impl LockName {
    /// `folder` holds the login file.
    pub fn path(self, folder: &Path) -> PathBuf {
        match self {
            Self::Folder(name) | Self::File(name) => folder.join(name),
            Self::FolderBesideParent => folder.with_added_extension("lock"),
        }
    }

    pub fn acquire(self, folder: &Path, patience: Duration) -> Result<Lock, Error> {
        let path = self.path(folder);
        let began = Instant::now();
        loop {
            let lock = match self {
                Self::Folder(_) | Self::FolderBesideParent => try_folder(&path)?,
                Self::File(_) => try_file(&path)?,
            };
            match lock {
                Some(lock) => return Ok(lock),
                None if began.elapsed() > patience => return Err(Error::Busy),
                None => thread::sleep(RETRY_INTERVAL),
            }
        }
    }
}

fn try_file(path: &Path) -> io::Result<Option<Lock>> {
    let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(Lock::File { _file: file })),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn try_folder(path: &Path) -> io::Result<Option<Lock>> {
    match fs::create_dir(path) {
        Ok(()) => Ok(Some(Lock::Folder { _folder: FolderLock::keep(path.to_owned()) })),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            let touched = fs::metadata(path).and_then(|about| about.modified());
            if touched.is_ok_and(|touched| touched.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)) {
                // Another waiter may have been quicker.
                let _ = fs::remove_dir(path);
            }
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

impl FolderLock {
    fn keep(path: PathBuf) -> Self {
        let (stop, stopped) = channel();
        let keeper = thread::spawn(move || {
            while stopped.recv_timeout(TOUCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let _ = File::open(&path).and_then(|folder| folder.set_modified(SystemTime::now()));
            }
            let _ = fs::remove_dir(&path);
        });
        Self { stop, keeper: Some(keeper) }
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        if let Some(keeper) = self.keeper.take() {
            let _ = keeper.join();
        }
    }
}
