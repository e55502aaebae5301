//! Makes a folder read-only as soon as the session has made it at the top of home, as `git worktree add ../fix` does.
//!
//! Work there would not be real. The top of home must stay writable for new dotfiles, and no mount can tell names
//! apart, so this has to react. What is written in the moment before it does is set aside when the session ends.
//!
//! It uses dnotify. An inotify instance counts against a small limit, and closing one takes the kernel 15 ms.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use super::mounts::Mount;
use super::tree::Tree;
use crate::HomePlan;

/// From `linux/fcntl.h`.
const DN_CREATE: libc::c_ulong = 0x4;
const DN_MULTISHOT: libc::c_ulong = 0x8000_0000;

pub(super) struct NewFolders<'a> {
    home: &'a HomePlan,
    known: HashSet<PathBuf>,
    signals: libc::sigset_t,
    _watched: File,
}

impl<'a> NewFolders<'a> {
    /// Call it while the process has one thread, and after the command has been forked, since it blocks `SIGIO`.
    pub fn watch(home: &'a HomePlan) -> io::Result<Self> {
        let mut signals = MaybeUninit::uninit();
        // SAFETY: `sigemptyset` initialises the set, and each pointer is to that live value or null.
        let signals = unsafe {
            libc::sigemptyset(signals.as_mut_ptr());
            libc::sigaddset(signals.as_mut_ptr(), libc::SIGIO);
            libc::pthread_sigmask(libc::SIG_BLOCK, signals.as_ptr(), std::ptr::null_mut());
            signals.assume_init()
        };
        let watched = File::open(&home.path)?;
        // SAFETY: it takes no pointer.
        if unsafe { libc::fcntl(watched.as_raw_fd(), libc::F_NOTIFY, DN_CREATE | DN_MULTISHOT) } != 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(Self { home, known: folders_out_of_plan(home).collect(), signals, _watched: watched })
    }

    pub fn refuse_writes(mut self, tree: &Tree) {
        let mut signal = 0;
        // SAFETY: both pointers are to live values.
        while unsafe { libc::sigwait(&self.signals, &mut signal) } == 0 {
            for folder in folders_out_of_plan(self.home) {
                let read_only = || Mount::clone_of(&folder)?.read_only();
                if !self.known.contains(&folder) && tree.mount_over(&folder, read_only).is_ok() && folder.exists() {
                    self.known.insert(folder);
                }
            }
        }
    }
}

/// The folders at the top of home that are neither dot folders nor those of tools.
fn folders_out_of_plan(home: &HomePlan) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(&home.path).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path());
    folders.filter(|folder| !home.shows(folder) && !home.leads_to_tool(folder))
}
