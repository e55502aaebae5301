//! Finds the mounts whose server does not answer.
//!
//! Each is asked from a process of its own. A thread that waits for such a server can be beyond any signal, and would
//! keep its whole process from ending.

use std::ffi::CString;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions};

const POLL_INTERVAL: Duration = Duration::from_micros(250);

/// Those of the mount points that give no answer in time, or only an error.
pub fn stalled_mounts(points: Vec<PathBuf>, patience: Duration) -> Vec<PathBuf> {
    let deadline = Instant::now() + patience;
    let probes: Vec<(Pid, PathBuf)> = points.into_iter().filter_map(|point| Some((probe(&point)?, point))).collect();
    probes.into_iter().filter(|(pid, _)| !has_answered(*pid, deadline)).map(|(_, point)| point).collect()
}

fn probe(point: &Path) -> Option<Pid> {
    let path = CString::new(point.as_os_str().as_bytes()).ok()?;
    // SAFETY: the child makes only system calls, which need no lock that another thread could have held.
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        // Whoever reads our output must not have to wait for this process.
        #[cfg(target_os = "linux")]
        // SAFETY: the child uses no descriptor from here on.
        unsafe {
            libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0)
        };
        let mut answer = MaybeUninit::uninit();
        // SAFETY: both pointers are to live values. `statfs` always asks the server, since nothing caches its answer.
        unsafe { libc::_exit(libc::statfs(path.as_ptr(), answer.as_mut_ptr())) }
    }
    Pid::from_raw(pid.max(0))
}

fn has_answered(probe: Pid, deadline: Instant) -> bool {
    loop {
        if let Ok(Some((_, status))) = rustix::process::waitpid(Some(probe), WaitOptions::NOHANG) {
            return status.exit_status() == Some(0);
        }
        if Instant::now() >= deadline {
            let _ = rustix::process::kill_process(probe, Signal::KILL);
            return false;
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}
