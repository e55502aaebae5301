//! Processes as `/proc` describes them.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::process::{Pid, PidfdFlags};

use crate::types::{Process, Script, Status};

const OVERLAYFS_MAGIC: rustix::fs::FsWord = 0x794c_7630;

/// A descriptor that becomes readable when the process ends.
pub(crate) fn exit_watch(pid: u32) -> io::Result<OwnedFd> {
    let pid = Pid::from_raw(pid as i32).ok_or(io::ErrorKind::InvalidInput)?;
    Ok(rustix::process::pidfd_open(pid, PidfdFlags::empty())?)
}

pub(crate) fn status(pid: u32) -> Option<Status> {
    let mut stat = [0; 1024];
    let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut stat).ok()?;
    // The name in brackets is the process's own choice, and may hold brackets and spaces.
    let after_name = stat[..length].rsplit(|byte| *byte == b')').next()?;
    let mut fields = str::from_utf8(after_name).ok()?.split_ascii_whitespace();
    // These are fields 4, 5, 6, 8 and 22 of proc_pid_stat(5). The first one after the name is field 3.
    let parent = fields.nth(1)?.parse().ok()?;
    let group = fields.next()?;
    let terminal_session = fields.next()?.parse().ok()?;
    let is_in_foreground = fields.nth(1)? == group && group != "0";
    let started = fields.nth(13)?.parse().ok()?;
    Some(Status { process: Process { pid, started }, parent, terminal_session, is_in_foreground })
}

pub(crate) fn is_own(pid: u32) -> bool {
    rustix::fs::stat(format!("/proc/{pid}")).is_ok_and(|stat| stat.st_uid == rustix::process::geteuid().as_raw())
}

pub(crate) fn is_on_overlay(file: &File) -> bool {
    rustix::fs::fstatfs(file).is_ok_and(|about| about.f_type == OVERLAYFS_MAGIC)
}

pub(crate) fn executable_path(pid: u32) -> Option<PathBuf> {
    let path = fs::read_link(executable_location(pid)).ok()?;
    // An agent that has updated itself still runs the file that it replaced.
    let bytes = path.as_os_str().as_bytes();
    Some(OsStr::from_bytes(bytes.strip_suffix(b" (deleted)").unwrap_or(bytes)).into())
}

/// The very file that is running, whatever has its path by now.
pub(crate) fn executable_location(pid: u32) -> PathBuf {
    format!("/proc/{pid}/exe").into()
}

pub(crate) fn arguments(pid: u32) -> Option<Vec<OsString>> {
    let mut line = Vec::with_capacity(4096);
    File::open(format!("/proc/{pid}/cmdline")).ok()?.take(4096).read_to_end(&mut line).ok()?;
    Some(line.split(|byte| *byte == 0).map(|word| OsStr::from_bytes(word).into()).collect())
}

/// The regular file that the process would get by opening `path`.
pub(crate) fn file_seen_by(pid: u32, path: &Path) -> Option<Script> {
    let absolute = fs::read_link(format!("/proc/{pid}/cwd")).ok()?.join(path);
    let file = open_as_seen_by(pid, &absolute).ok()?;
    let path = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?;
    let location = root_of(pid).join(path.strip_prefix("/").ok()?);
    file.metadata().ok()?.is_file().then_some(Script { path, location })
}

/// Resolves an absolute path, links and all, within the process's own file tree. The file cannot be read through this.
pub(super) fn open_as_seen_by(pid: u32, path: &Path) -> io::Result<File> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let root = rustix::fs::open(root_of(pid), flags, Mode::empty())?;
    Ok(rustix::fs::openat2(root, path, flags, Mode::empty(), ResolveFlags::IN_ROOT)?.into())
}

fn root_of(pid: u32) -> PathBuf {
    format!("/proc/{pid}/root").into()
}

pub(crate) fn team_id(_pid: u32) -> Option<String> {
    None
}
