//! Puts a login or a history that a session was the first to make in its real place. Nothing there is replaced.
//!
//! Another session may be able to write in that place, so no link is followed on the way to it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use super::files;
use crate::no_links::open_without_links;

/// Larger histories are set aside rather than merged in memory.
const MERGED_BYTES: u64 = 256 << 20;

#[must_use]
pub(super) enum Shared {
    /// The real place now holds all of the file.
    Whole,
    /// Something else is in its place.
    Conflict,
}

/// `written` is a regular file.
pub(super) fn share(written: &Path, real: &Path) -> io::Result<Shared> {
    let folder = match make_real_folder(real.parent().unwrap_or(real)) {
        Err(error) if is_not_a_folder(&error) => return Ok(Shared::Conflict),
        folder => folder?,
    };
    match files::about(real) {
        None => create(written, &folder, real),
        Some(_) if files::is_same_file(written, real) => Ok(Shared::Whole),
        Some(about) if about.is_file() && real.extension().is_some_and(|extension| extension == "jsonl") => {
            append_missing_lines(written, real)
        }
        Some(_) => Ok(Shared::Conflict),
    }
}

fn is_not_a_folder(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::LOOP | Errno::NOTDIR))
}

fn make_real_folder(path: &Path) -> io::Result<OwnedFd> {
    let open = || open_without_links(path, OFlags::RDONLY | OFlags::DIRECTORY);
    match (open(), path.parent(), path.file_name()) {
        (Err(error), Some(parent), Some(name)) if error.kind() == io::ErrorKind::NotFound => {
            match rustix::fs::mkdirat(make_real_folder(parent)?, name, Mode::from(0o700)) {
                Ok(()) | Err(Errno::EXIST) => open(),
                Err(error) => Err(error.into()),
            }
        }
        (opened, ..) => opened,
    }
}

/// The file gets its name only once it is whole, so a full disk leaves no half of a login.
fn create(written: &Path, folder: &OwnedFd, real: &Path) -> io::Result<Shared> {
    const DRAFT: &str = ".garita-draft";
    let remove_draft = || rustix::fs::unlinkat(folder, DRAFT, AtFlags::empty());
    // A command that was killed may have left one.
    let _ = remove_draft();
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut draft = File::from(rustix::fs::openat(folder, DRAFT, flags, Mode::from(0o600))?);
    let mut publish = || {
        io::copy(&mut files::open(written)?, &mut draft)?;
        draft.sync_data()?;
        let name = real.file_name().unwrap_or_default();
        // NFS cannot rename without replacing, but it can link.
        let named = match rustix::fs::renameat_with(folder, DRAFT, folder, name, RenameFlags::NOREPLACE) {
            Err(Errno::INVAL) => rustix::fs::linkat(folder, DRAFT, folder, name, AtFlags::empty()),
            renamed => renamed,
        };
        match named {
            Ok(()) => Ok(Shared::Whole),
            Err(Errno::EXIST) => Ok(Shared::Conflict),
            Err(error) => Err(error.into()),
        }
    };
    let shared = publish();
    let _ = remove_draft();
    shared
}

/// Each line of a history has its own time, so a line that is there already is the same entry.
/// That also makes it safe to do this twice.
fn append_missing_lines(written: &Path, real: &Path) -> io::Result<Shared> {
    let mut source = files::open(written)?;
    let mut target = File::from(open_without_links(real, OFlags::RDWR | OFlags::APPEND | OFlags::NONBLOCK)?);
    if !target.metadata()?.is_file() || source.metadata()?.len() + target.metadata()?.len() > MERGED_BYTES {
        return Ok(Shared::Conflict);
    }
    let mut own = Vec::new();
    source.read_to_end(&mut own)?;
    let mut present = Vec::new();
    target.read_to_end(&mut present)?;
    let known: std::collections::HashSet<&[u8]> = present.split(|byte| *byte == b'\n').collect();
    let mut missing = Vec::new();
    for line in own.split(|byte| *byte == b'\n').filter(|line| !line.is_empty() && !known.contains(line)) {
        missing.extend(line);
        missing.push(b'\n');
    }
    if !missing.is_empty() && present.last().is_some_and(|last| *last != b'\n') {
        missing.insert(0, b'\n');
    }
    target.write_all(&missing)?;
    target.sync_data()?;
    Ok(Shared::Whole)
}
