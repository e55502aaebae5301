//! Confinement by user, mount, PID, IPC and network namespaces.

mod background;
mod covers;
mod home;
mod init;
mod layers;
mod mirrors;
mod monitor;
mod mounts;
mod network;
mod new_folders;
mod own_worktrees;
mod protect;
mod renewal;
mod restrict;
mod restriction;
mod stack;
mod tree;
mod unseen_worktrees;
mod warden;
mod watch;
mod worktree_watch;

use std::fs;
use std::io;
use std::os::fd::RawFd;

use rustix::process::{DumpableBehavior, Pid};
use rustix::thread::UnshareFlags;

pub(crate) use warden::run_session;

/// Keeps other processes of this user out of this one's memory, and the kernel from dumping it.
pub fn forbid_inspection() -> io::Result<()> {
    Ok(rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

/// Closes all but the standard three and `kept`. Call it before anything has been opened.
pub fn close_inherited_descriptors(kept: Option<RawFd>) {
    let kept = kept.unwrap_or(2) as u32;
    for (first, last) in [(3, kept - 1), (kept + 1, u32::MAX)] {
        // SAFETY: nothing in this process owns a descriptor in the range yet. An empty range is an error, and harmless.
        unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) };
    }
}

/// Enters a new user namespace, and any others, as the same user and group.
fn unshare_as_self(others: UnshareFlags) -> io::Result<()> {
    let uid = rustix::process::geteuid().as_raw();
    let gid = rustix::process::getegid().as_raw();
    // SAFETY: the table of descriptors stays shared, which is the one thing that would be unsound.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWUSER | others) }?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
    fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))
}

/// Forks into new namespaces. The child runs `child`, and exits with what that gives.
///
/// # Safety
///
/// The process must have one thread.
unsafe fn fork_into(namespaces: libc::c_int, child: impl FnOnce() -> i32) -> io::Result<Pid> {
    // SAFETY: with no stack given this acts as `fork`, and with one thread no lock can be left held in the child.
    match unsafe { libc::syscall(libc::SYS_clone, namespaces | libc::SIGCHLD, 0, 0, 0, 0) } {
        0 => {
            let status = std::panic::catch_unwind(std::panic::AssertUnwindSafe(child)).unwrap_or(125);
            // SAFETY: it ends the child without running the destructors of the parent's values.
            unsafe { libc::_exit(status) }
        }
        pid => Pid::from_raw(pid.max(0) as i32).ok_or_else(io::Error::last_os_error),
    }
}
