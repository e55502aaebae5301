//! Takes the terminal back from a session's shell, which cannot return it to a process group that it cannot see.

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;

use rustix::io::Errno;
use rustix::process::{getpgrp, test_kill_process_group};
use rustix::termios::{tcgetpgrp, tcsetpgrp};

/// Makes this process's group the terminal's foreground, if the group that has the terminal is gone.
pub fn reclaim_terminal() -> io::Result<()> {
    let terminal = File::open("/dev/tty")?;
    if test_kill_process_group(tcgetpgrp(&terminal)?) != Err(Errno::SRCH) {
        return Ok(());
    }
    let mut signals = MaybeUninit::uninit();
    // The kernel would otherwise stop this process for using the terminal from the background.
    // SAFETY: `sigemptyset` initialises the set, and each pointer is to that live value or null.
    unsafe {
        libc::sigemptyset(signals.as_mut_ptr());
        libc::sigaddset(signals.as_mut_ptr(), libc::SIGTTOU);
        libc::pthread_sigmask(libc::SIG_BLOCK, signals.as_ptr(), std::ptr::null_mut());
    }
    Ok(tcsetpgrp(&terminal, getpgrp())?)
}
