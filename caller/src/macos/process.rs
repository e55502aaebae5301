//! Processes as libproc describes them.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::signature;
use crate::types::{Process, Script, Status};

/// A descriptor that becomes readable when the process ends.
pub(crate) fn exit_watch(pid: u32) -> io::Result<OwnedFd> {
    // SAFETY: it takes no argument.
    let queue = unsafe { libc::kqueue() };
    if queue < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
    let queue = unsafe { OwnedFd::from_raw_fd(queue) };
    let change = libc::kevent {
        ident: pid as usize,
        filter: libc::EVFILT_PROC,
        flags: libc::EV_ADD,
        fflags: libc::NOTE_EXIT,
        data: 0,
        udata: std::ptr::null_mut(),
    };
    // SAFETY: it reads the one change that it is given, and is given no room for events.
    if unsafe { libc::kevent(queue.as_raw_fd(), &change, 1, std::ptr::null_mut(), 0, std::ptr::null()) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(queue)
}

pub(crate) fn status(pid: u32) -> Option<Status> {
    let info = bsd_info(pid)?;
    let terminal_session =
        rustix::process::getsid(rustix::process::Pid::from_raw(pid as i32)).ok()?.as_raw_pid() as u32;
    let process = Process { pid, started: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec };
    let is_in_foreground = info.e_tpgid != 0 && info.e_tpgid == info.pbi_pgid;
    Some(Status { process, parent: info.pbi_ppid, terminal_session, is_in_foreground })
}

pub(crate) fn is_own(pid: u32) -> bool {
    bsd_info(pid).is_some_and(|info| info.pbi_uid == rustix::process::geteuid().as_raw())
}

pub(crate) fn is_on_overlay(_: &std::fs::File) -> bool {
    false
}

pub(crate) fn executable_path(pid: u32) -> Option<PathBuf> {
    let mut path = [0_u8; libc::PROC_PIDPATHINFO_MAXSIZE as usize];
    // SAFETY: the pointer and the length are those of `path`.
    let length = unsafe { libc::proc_pidpath(pid as i32, path.as_mut_ptr().cast(), path.len() as u32) };
    (length > 0).then(|| OsStr::from_bytes(&path[..length as usize]).into())
}

/// The file at its path counts as the running one only where Security.framework finds the two to agree.
pub(crate) fn executable_location(pid: u32) -> PathBuf {
    executable_path(pid).filter(|_| signature::is_intact(pid)).unwrap_or_default()
}

pub(crate) fn arguments(pid: u32) -> Option<Vec<OsString>> {
    // Given less room than the whole takes, the kernel returns its end.
    let mut block = vec![0_u8; 1 << 20];
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid as i32];
    let mut length = block.len();
    // SAFETY: the pointers and the lengths are those of `name` and `block`, and nothing is set.
    let result =
        unsafe { libc::sysctl(name.as_mut_ptr(), 3, block.as_mut_ptr().cast(), &mut length, std::ptr::null_mut(), 0) };
    if result != 0 {
        return None;
    }
    // The count, the executable's path, padding, and then the arguments.
    let (count, rest) = block.get(..length)?.split_first_chunk()?;
    let words = rest.split(|byte| *byte == 0).skip(1).skip_while(|word| word.is_empty());
    Some(words.take(u32::from_ne_bytes(*count) as usize).map(|word| OsStr::from_bytes(word).into()).collect())
}

pub(crate) fn file_seen_by(pid: u32, path: &Path) -> Option<Script> {
    // SAFETY: this flavour fills this type, which is plain numbers.
    let folders: libc::proc_vnodepathinfo = unsafe { pid_info(pid, libc::PROC_PIDVNODEPATHINFO) }?;
    let working_folder: Vec<u8> =
        folders.pvi_cdir.vip_path.iter().flatten().map(|byte| *byte as u8).take_while(|byte| *byte != 0).collect();
    let path = std::fs::canonicalize(Path::new(OsStr::from_bytes(&working_folder)).join(path))
        .ok()
        .filter(|path| path.is_file())?;
    Some(Script { location: path.clone(), path })
}

pub(super) fn bsd_info(pid: u32) -> Option<libc::proc_bsdinfo> {
    // SAFETY: this flavour fills this type, which is plain numbers.
    unsafe { pid_info(pid, libc::PROC_PIDTBSDINFO) }
}

/// # Safety
///
/// `T` must be the type that `flavour` fills, and valid with any bytes.
unsafe fn pid_info<T>(pid: u32, flavour: libc::c_int) -> Option<T> {
    let mut info = std::mem::MaybeUninit::<T>::zeroed();
    let size = size_of::<T>() as i32;
    // SAFETY: the pointer and the size are those of `info`, which the caller says is valid with any bytes.
    unsafe {
        (libc::proc_pidinfo(pid as i32, flavour, 0, info.as_mut_ptr().cast(), size) == size).then(|| info.assume_init())
    }
}
