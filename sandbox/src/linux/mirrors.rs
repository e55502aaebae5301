//! Copies of the small folders among an agent's settings, which follow the real ones while the session runs.
//!
//! The settings folder is part of the skeleton, so a folder in it is either a mount or a copy. Only a copy can be
//! removed or renamed. It lies beneath the session's writable layer, so an update never touches what the session wrote.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use super::mounts::{Mount, path_of};
use super::stack::Stack;
use crate::state::files;

/// A larger folder is mounted, since copying it would slow each launch.
const AT_LAUNCH: Room = Room { entries: 64, bytes: 1 << 20 };
/// A copy is in memory, so it follows a folder that grows outside only this far.
const AT_MOST: Room = Room { entries: 4096, bytes: 32 << 20 };

pub(super) struct Mirrors {
    /// A view of the stage that stays writable.
    stage: Mount,
    /// Each folder as its layers show it, and the place of its copy within the stage.
    folders: Vec<(File, PathBuf)>,
}

#[derive(Clone, Copy)]
struct Room {
    entries: usize,
    bytes: u64,
}

impl Mirrors {
    pub fn new(stage: Mount) -> Self {
        Self { stage, folders: Vec::new() }
    }

    pub fn is_small(stack: &Stack) -> bool {
        let mut room = AT_LAUNCH;
        let mut folders = stack.0.clone();
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let Ok(about) = entry.metadata() else { continue };
                if room.take(&about).is_err() {
                    return false;
                }
                if about.is_dir() {
                    folders.push(entry.path());
                }
            }
        }
        true
    }

    /// `copy` is an empty folder, relative to the stage. The next update fills it.
    pub fn add(&mut self, original: &Path, copy: &Path) -> io::Result<()> {
        self.folders.push((files::open(original)?, copy.into()));
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.folders.is_empty()
    }

    pub fn update(&self) {
        for (original, copy) in &self.folders {
            let mut room = AT_MOST;
            let _ = update_folder(original, &path_of(&self.stage).join(copy), &mut room);
        }
    }
}

impl Room {
    fn take(&mut self, entry: &Metadata) -> io::Result<()> {
        let bytes = if entry.is_file() { entry.len() } else { 0 };
        let left = self.entries.checked_sub(1).zip(self.bytes.checked_sub(bytes));
        (self.entries, self.bytes) = left.ok_or(io::ErrorKind::FileTooLarge)?;
        Ok(())
    }
}

/// Earlier sessions wrote some of the original, so no link in it is followed.
fn update_folder(original: &File, copy: &Path, room: &mut Room) -> io::Result<()> {
    let mut names = HashSet::new();
    for entry in fs::read_dir(path_of(original))? {
        let entry = entry?;
        let Ok(about) = entry.metadata() else { continue };
        names.insert(entry.file_name());
        // What does not fit or cannot be read is left as it was.
        let _ =
            room.take(&about).and_then(|()| update_entry(&entry.path(), &about, &copy.join(entry.file_name()), room));
    }
    for entry in fs::read_dir(copy)?.flatten().filter(|entry| !names.contains(&entry.file_name())) {
        files::remove(&entry.path())?;
    }
    Ok(())
}

fn update_entry(original: &Path, about: &Metadata, copy: &Path, room: &mut Room) -> io::Result<()> {
    let open = || File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(original);
    let mut earlier = fs::symlink_metadata(copy).ok();
    if earlier.take_if(|earlier| earlier.file_type() != about.file_type()).is_some() {
        files::remove(copy)?;
    }
    let is_current =
        |earlier: &Metadata| earlier.len() == about.len() && earlier.modified().ok() == about.modified().ok();
    if about.is_dir() {
        if earlier.is_none() {
            fs::create_dir(copy)?;
            fs::set_permissions(copy, about.permissions())?;
        }
        update_folder(&open()?, copy, room)?;
    } else if about.is_symlink() {
        let target = fs::read_link(original)?;
        if fs::read_link(copy).ok().as_ref() != Some(&target) {
            files::remove(copy)?;
            symlink(target, copy)?;
        }
    } else if about.is_file() && !earlier.as_ref().is_some_and(is_current) {
        let mut content = open()?.take(about.len());
        // In place, since the overlay above would go on showing a file that had been replaced.
        let mut file = File::create(copy)?;
        io::copy(&mut content, &mut file)?;
        file.set_permissions(about.permissions())?;
        file.set_modified(about.modified()?)?;
    }
    Ok(())
}
