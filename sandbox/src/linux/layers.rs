//! The session's writable layers, as the warden and the init make them. The launcher hands them back.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::mounts::{Mount, locate, path_of};
use crate::state::files;
use crate::state::session::{IN_MEMORY, LAYERS, PLACE, RULES};
use crate::{Context, Plan};

pub(super) struct Layers {
    state: PathBuf,
    session: PathBuf,
    /// The init inherits it, so nothing is handed back for as long as either lives.
    _lock: File,
}

impl Layers {
    pub fn new(plan: &Plan) -> io::Result<Self> {
        let lock = File::open(plan.session.join(RULES)).context(plan.session.display())?;
        lock.lock()?;
        let layers = Self { state: plan.state.clone(), session: plan.session.clone(), _lock: lock };
        files::make_private_folder(&layers.stage()).context(layers.stage().display())?;
        Ok(layers)
    }

    /// Only ever a mount point, inside a session's own namespace.
    pub fn stage(&self) -> PathBuf {
        self.state.join("stage")
    }

    /// The session's `/tmp`, from its folder on the disk. Call it before anything is mounted on the stage.
    ///
    /// It is an overlay so that it is a file system of its own. Codex's sandbox looks for every other path to `/tmp`, and
    /// does not start if it finds one that it cannot reach, as that of a bind mount from the state would be.
    pub fn tmp(&self, on_disk: &Path) -> io::Result<Mount> {
        if let Ok(overlay) = Mount::overlay(&[self.stage()], Some(on_disk)) {
            return Ok(overlay);
        }
        let in_memory = Mount::tmpfs("1777")?;
        copy_entries(on_disk, &path_of(&in_memory))?;
        Ok(in_memory)
    }

    /// Makes the folder of a writable layer that will lie over `place`.
    pub fn new_upper(&self, number: usize, place: &Path) -> io::Result<PathBuf> {
        let layer = self.session.join(LAYERS).join(number.to_string());
        files::make_private_folder(&layer.join("upper"))?;
        fs::write(layer.join(PLACE), place.as_os_str().as_bytes())?;
        Ok(layer)
    }
}

/// A writable layer that is in memory, because overlayfs cannot write to the disk that holds the state.
/// That is so for NFS, and for the root of most containers.
pub(super) struct MemoryLayer {
    in_memory: OwnedFd,
    /// It stays writable when the rest of the host's tree is made read-only.
    on_disk: Mount,
}

impl MemoryLayer {
    pub fn new(in_memory: &Path, on_disk: &Path) -> io::Result<Self> {
        fs::write(on_disk.join(IN_MEMORY), "")?;
        Ok(Self { in_memory: locate(in_memory)?, on_disk: Mount::clone_of(on_disk)? })
    }

    /// Copies it to where the launcher looks for it. Nothing else of the session may be running.
    pub fn save(&self) -> io::Result<()> {
        let on_disk = path_of(&self.on_disk);
        copy_entries(&path_of(&self.in_memory).join("upper"), &on_disk.join("upper"))?;
        fs::remove_file(on_disk.join(IN_MEMORY))
    }
}

/// Removals are left out, since such a disk cannot hold a whiteout.
fn copy_entries(folder: &Path, copy: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let kind = entry.file_type()?;
        let target = copy.join(entry.file_name());
        if kind.is_dir() {
            files::make_private_folder(&target)?;
            copy_entries(&entry.path(), &target)?;
        } else if kind.is_symlink() {
            symlink(fs::read_link(entry.path())?, target)?;
        } else if kind.is_file() {
            // Half of a login must not be handed back as if it were one.
            fs::copy(entry.path(), &target).inspect_err(|_| {
                let _ = fs::remove_file(&target);
            })?;
        }
    }
    Ok(())
}
