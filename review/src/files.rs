//! Reads and writes files whose paths, kinds and sizes a session may have chosen. No link is followed.

use std::ffi::OsStr;
use std::fs::{self, File, FileType, Metadata};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::encoded;

/// Larger than any settings file or script, and small enough to keep a copy of.
const FILE_BYTES: u64 = 1 << 20;
const DRAFT: &str = ".garita-draft";

/// What is at a path, at one time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Version {
    /// Nothing, or a folder.
    #[default]
    Absent,
    File {
        #[serde(with = "encoded::bytes")]
        content: Vec<u8>,
        executable: bool,
    },
    Link(#[serde(with = "encoded::path")] PathBuf),
    /// A file that is too large, unreadable, or not a regular one. It is told from others by its time of change.
    Unread {
        size: u64,
        changed: Time,
    },
    /// There was a file, but it changed before Garita knew that it was guarded.
    Unknown,
}

/// Nanoseconds since 1970, by the file system's clock.
pub type Time = i64;

impl Version {
    pub fn content(&self) -> Option<&[u8]> {
        match self {
            Self::File { content, .. } => Some(content),
            _ => None,
        }
    }

    /// Agents' own sandboxes leave empty files as mount points, and every file is empty before it is written.
    pub fn runs_nothing(&self) -> bool {
        *self == Self::Absent || self.content().is_some_and(<[u8]>::is_empty)
    }

    pub fn can_be_written(&self) -> bool {
        !matches!(self, Self::Unread { .. } | Self::Unknown)
    }
}

pub fn read(path: &Path) -> Version {
    read_up_to(path, FILE_BYTES)
}

/// Reads many files, and stops keeping their contents once they have taken too much memory.
pub struct Reader {
    bytes_left: u64,
}

impl Reader {
    pub fn new() -> Self {
        Self { bytes_left: 16 * FILE_BYTES }
    }

    pub fn read(&mut self, path: &Path) -> Version {
        let version = read_up_to(path, self.bytes_left.min(FILE_BYTES));
        self.bytes_left -= version.content().unwrap_or_default().len() as u64;
        version
    }
}

pub fn read_up_to(path: &Path, limit: u64) -> Version {
    let Ok(about) = fs::symlink_metadata(path) else { return Version::Absent };
    if about.is_dir() {
        return Version::Absent;
    }
    let version = if about.is_symlink() {
        fs::read_link(path).map(Version::Link)
    } else if about.is_file() && about.len() <= limit {
        read_content(path, limit).map(|content| Version::File { content, executable: about.mode() & 0o111 != 0 })
    } else {
        Err(io::ErrorKind::InvalidData.into())
    };
    match version {
        Ok(version) => version,
        // It is gone, or the path now leads through a link.
        Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::NOENT | Errno::LOOP)) => Version::Absent,
        Err(_) => Version::Unread { size: about.len(), changed: changed(&about) },
    }
}

fn read_content(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    File::from(open(path, OFlags::RDONLY)?).take(limit).read_to_end(&mut content)?;
    Ok(content)
}

/// Puts the version at the path in one step.
pub fn write(path: &Path, version: &Version) -> io::Result<()> {
    let (parent, name) = split(path)?;
    if *version == Version::Absent && !is_folder(parent) {
        return Ok(());
    }
    let folder = make_folder(parent)?;
    match version {
        Version::Absent => return remove(&folder, name),
        Version::File { content, executable } => {
            let existing = fs::symlink_metadata(path).ok().filter(Metadata::is_file);
            let mut mode = existing.map_or(0o644, |about| about.mode() & 0o666);
            if *executable {
                mode |= (mode & 0o444) >> 2;
            }
            remove(&folder, DRAFT.as_ref())?;
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let draft = rustix::fs::openat(&folder, DRAFT, flags, Mode::from_raw_mode(mode as _))?;
            if let Err(error) = File::from(draft).write_all(content) {
                remove(&folder, DRAFT.as_ref())?;
                return Err(error);
            }
        }
        Version::Link(target) => {
            remove(&folder, DRAFT.as_ref())?;
            rustix::fs::symlinkat(target, &folder, DRAFT)?;
        }
        Version::Unread { .. } | Version::Unknown => {
            return Err(io::Error::other("Garita has no copy of that version"));
        }
    }
    if let Err(error) = rustix::fs::renameat(&folder, DRAFT, &folder, name) {
        remove(&folder, DRAFT.as_ref())?;
        return Err(error.into());
    }
    Ok(())
}

/// Copies a file of any size, or a link, to a path of Garita's own. Anything else has no content to keep.
pub fn copy(path: &Path, to: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(about) if about.is_file() => {
            make_folder(split(to)?.0)?;
            let mut copy = File::create(to)?;
            io::copy(&mut File::from(open(path, OFlags::RDONLY)?), &mut copy)?;
            copy.sync_all()
        }
        Ok(about) if about.is_symlink() => write(to, &read(path)),
        _ => Ok(()),
    }
}

/// Opens a path in which no part is a link. A FIFO does not block it.
pub fn open(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let flags = flags | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let mode = if flags.contains(OFlags::CREATE) { Mode::from_raw_mode(0o644) } else { Mode::empty() };
    #[cfg(target_os = "linux")]
    let file = rustix::fs::openat2(rustix::fs::CWD, path, flags, mode, rustix::fs::ResolveFlags::NO_SYMLINKS);
    #[cfg(target_os = "macos")]
    let file = rustix::fs::open(path, flags | OFlags::from_bits_retain(libc::O_NOFOLLOW_ANY as _), mode);
    Ok(file?)
}

/// Opens the folder, after making it and those above it where they are missing.
pub fn make_folder(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY;
    match open(path, flags) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let (parent, name) = split(path)?;
            match rustix::fs::mkdirat(make_folder(parent)?, name, Mode::from_raw_mode(0o755)) {
                Ok(()) | Err(Errno::EXIST) => open(path, flags),
                Err(error) => Err(error.into()),
            }
        }
        opened => opened,
    }
}

pub fn remove_empty_folder(path: &Path) -> io::Result<()> {
    let (parent, name) = split(path)?;
    Ok(rustix::fs::unlinkat(open(parent, OFlags::RDONLY | OFlags::DIRECTORY)?, name, AtFlags::REMOVEDIR)?)
}

fn remove(folder: &OwnedFd, name: &OsStr) -> io::Result<()> {
    match rustix::fs::unlinkat(folder, name, AtFlags::empty()) {
        Ok(()) | Err(Errno::NOENT) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    path.parent().zip(path.file_name()).ok_or_else(|| io::ErrorKind::InvalidInput.into())
}

/// What is in a folder, with each entry's own kind.
pub fn entries(folder: &Path) -> Vec<(PathBuf, FileType)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.path(), entry.file_type().ok()?))).collect()
}

/// Every file and link beneath a folder.
pub fn all_under(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut folders = vec![folder.to_owned()];
    while let Some(folder) = folders.pop() {
        for (path, kind) in entries(&folder) {
            if kind.is_dir() {
                folders.push(path);
            } else {
                found.push(path);
            }
        }
    }
    found
}

/// Where the path leads, as far as it exists. Empty if that cannot be told.
pub fn resolved(path: &Path) -> PathBuf {
    for start in path.ancestors() {
        if let (Ok(real), Ok(rest)) = (start.canonicalize(), path.strip_prefix(start))
            && !rest.iter().any(|part| part == "..")
        {
            return real.join(rest);
        }
    }
    PathBuf::new()
}

pub fn is_folder(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|about| about.is_dir())
}

/// When the file was last written, renamed or otherwise changed. No program can set this time.
pub fn changed(about: &Metadata) -> Time {
    about.ctime() * 1_000_000_000 + about.ctime_nsec()
}

pub fn changed_at(path: &Path) -> Option<Time> {
    fs::symlink_metadata(path).ok().map(|about| changed(&about))
}

pub fn born_at(path: &Path) -> Option<Time> {
    let born = fs::symlink_metadata(path).ok()?.created().ok()?;
    Time::try_from(born.duration_since(std::time::UNIX_EPOCH).ok()?.as_nanos()).ok()
}

/// Tells a file from every other, under any name. The time of birth is in it, since inode numbers are used again.
pub fn identity(path: &Path) -> Option<String> {
    let about = fs::symlink_metadata(path).ok()?;
    Some(format!("{}-{}-{}", about.dev(), about.ino(), born_at(path).unwrap_or_default()))
}
