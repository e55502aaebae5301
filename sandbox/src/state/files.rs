//! Works on files whose names, kinds and modes a session has chosen. Nothing here follows a link.

use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::OFlags;

use crate::no_links::open_without_links;

pub(super) fn about(path: &Path) -> Option<Metadata> {
    fs::symlink_metadata(path).ok()
}

pub(super) fn is_folder(path: &Path) -> bool {
    about(path).is_some_and(|about| about.is_dir())
}

/// How overlayfs marks a removed file: a character device with the number zero.
pub(super) fn is_whiteout(about: &Metadata) -> bool {
    about.file_type().is_char_device() && about.rdev() == 0
}

/// When the file's content, mode or name last changed. Unlike the modification time, no program can set it.
pub(super) fn changed_at(about: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(about.ctime().max(0) as u64, about.ctime_nsec() as u32)
}

/// The paths in a folder, or none if it is not one or cannot be read.
pub(super) fn entries(folder: &Path) -> Vec<PathBuf> {
    if !is_folder(folder) {
        return Vec::new();
    }
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// The paths in a folder of Garita's own, which it first makes readable and writable.
pub(super) fn own_entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    make_accessible(folder)?;
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

/// The entry of the same name in another folder.
pub(super) fn counterpart(entry: &Path, folder: &Path) -> PathBuf {
    folder.join(entry.file_name().unwrap_or_default())
}

/// Go makes the folders of its module cache read-only, and overlayfs closes its work folder altogether.
pub(super) fn make_accessible(path: &Path) -> io::Result<()> {
    let about = fs::symlink_metadata(path)?;
    if about.is_dir() && about.mode() & 0o700 != 0o700 {
        fs::set_permissions(path, Permissions::from_mode(about.mode() | 0o700))?;
    }
    Ok(())
}

pub(crate) fn make_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Makes `folder` and the folders above it, up to `root`. `clear` is called for anything else that is in their place.
pub(super) fn make_folders(root: &Path, folder: &Path, clear: impl Fn(&Path) -> io::Result<()>) -> io::Result<()> {
    make_private_folder(root)?;
    let mut path = root.to_owned();
    for name in folder.strip_prefix(root).map_err(io::Error::other)? {
        path.push(name);
        match about(&path) {
            Some(about) if about.is_dir() => make_accessible(&path)?,
            Some(_) => {
                clear(&path)?;
                make_private_folder(&path)?;
            }
            None => make_private_folder(&path)?,
        }
    }
    Ok(())
}

pub(super) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    make_accessible(from)?;
    fs::rename(from, to)
}

/// Removes a file or a whole folder, if there is one.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match about(path) {
        None => Ok(()),
        Some(about) if !about.is_dir() => fs::remove_file(path),
        Some(_) => match fs::remove_dir_all(path) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                for entry in own_entries(path)? {
                    remove(&entry)?;
                }
                fs::remove_dir(path)
            }
            result => result,
        },
    }
}

/// Calls `visit` for the path and for everything beneath it.
pub(super) fn walk(path: &Path, mut visit: impl FnMut(&Metadata)) {
    let mut pending = vec![path.to_owned()];
    while let Some(path) = pending.pop() {
        let Some(about) = about(&path) else { continue };
        visit(&about);
        if about.is_dir() {
            pending.extend(entries(&path));
        }
    }
}

/// The bytes that a file or a whole folder takes on the disk.
pub(super) fn size(path: &Path) -> u64 {
    let mut bytes = 0;
    walk(path, |about| bytes += about.blocks() * 512);
    bytes
}

/// Whether it holds nothing but folders and empty files, such as those made as mount points.
pub(super) fn is_hollow(path: &Path) -> bool {
    match about(path) {
        Some(about) if about.is_dir() => own_entries(path).is_ok_and(|all| all.iter().all(|entry| is_hollow(entry))),
        Some(about) => about.len() == 0,
        None => true,
    }
}

/// Whether both are regular files with the same content, and both or neither can be run.
pub(super) fn is_same_file(one: &Path, other: &Path) -> bool {
    let outline = |path| about(path).filter(Metadata::is_file).map(|about| (about.len(), about.mode() & 0o100));
    outline(one).is_some_and(|own| Some(own) == outline(other)) && has_same_content(one, other).unwrap_or(false)
}

fn has_same_content(one: &Path, other: &Path) -> io::Result<bool> {
    let mut one = BufReader::with_capacity(64 << 10, open(one)?);
    let mut other = BufReader::with_capacity(64 << 10, open(other)?);
    loop {
        let left = one.fill_buf()?;
        let right = other.fill_buf()?;
        let length = left.len().min(right.len());
        if length == 0 || left[..length] != right[..length] {
            return Ok(left.is_empty() && right.is_empty());
        }
        one.consume(length);
        other.consume(length);
    }
}

/// Opens a file for reading. It does not wait if that turns out to be a FIFO.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    open_without_links(path, OFlags::RDONLY | OFlags::NONBLOCK).map(File::from)
}

pub(crate) fn make_whiteout(path: &Path) -> io::Result<()> {
    let path = std::ffi::CString::new(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: the pointer is to a live string that ends in NUL.
    if unsafe { libc::mknod(path.as_ptr(), libc::S_IFCHR, 0) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
