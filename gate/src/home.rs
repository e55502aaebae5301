//! Where things lie under `$GARITA_HOME`.

use std::fs;
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub struct Home(PathBuf);

impl Home {
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    /// Makes the folder, for this user alone.
    pub fn create(&self) -> io::Result<()> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        fs::set_permissions(&self.0, fs::Permissions::from_mode(0o700))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn vault(&self) -> PathBuf {
        self.0.join("vault.db")
    }

    pub fn audit(&self) -> PathBuf {
        self.0.join("audit")
    }

    /// What the daemon keeps to search the log quickly. It can be made again from the log.
    pub fn audit_index(&self) -> PathBuf {
        self.0.join("audit-index")
    }

    pub fn control_socket(&self) -> PathBuf {
        self.0.join("control.sock")
    }

    /// Locked for as long as a daemon runs.
    pub fn daemon_lock(&self) -> PathBuf {
        self.0.join("daemon.lock")
    }

    /// The ports that the daemon last chose for itself.
    pub fn ports(&self) -> PathBuf {
        self.0.join("ports")
    }

    /// The paths of the files that have stood in for the prompt, so that every session is kept from them.
    pub fn passphrase_files(&self) -> PathBuf {
        self.0.join("passphrase-files")
    }

    /// An empty file for each revoked process that still runs.
    pub fn revocations(&self) -> PathBuf {
        self.0.join("revoked")
    }

    /// An empty file for each process of an attached machine that may come back.
    pub fn far_processes(&self) -> PathBuf {
        self.0.join("far-processes")
    }

    /// Exists on a machine that has been attached to another.
    pub fn relay_id(&self) -> PathBuf {
        self.0.join("relay-id")
    }

    pub fn daemon_log(&self) -> PathBuf {
        self.0.join("daemon.log")
    }

    /// What clients may read, confined ones too: the trust bundle and the like.
    pub fn public(&self) -> PathBuf {
        self.0.join("public")
    }
}
