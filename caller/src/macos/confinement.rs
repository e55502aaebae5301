//! Checks a claim of confinement. The kernel tells whether a process runs under Seatbelt, but not under which profile.

use std::io;

use crate::confinement::{ConfinementClaim, NotConfined};

const SANDBOX_FILTER_NONE: libc::c_int = 0;

// It is in libSystem, but in no public header.
unsafe extern "C" {
    fn sandbox_check(pid: libc::pid_t, operation: *const libc::c_char, filter: libc::c_int, ...) -> libc::c_int;
}

impl ConfinementClaim<'_> {
    pub fn check(&self) -> Result<(), NotConfined> {
        // SAFETY: with no operation it reads no further argument, and says whether the process has a sandbox at all.
        match unsafe { sandbox_check(self.pid as libc::pid_t, std::ptr::null(), SANDBOX_FILTER_NONE) } {
            0 => Err(NotConfined::NoSeatbelt),
            1.. => Ok(()),
            _ => Err(io::Error::last_os_error().into()),
        }
    }
}
