//! A launcher's claim that a process is confined, which the daemon checks with the kernel.
//!
//! The check shows that the process has the walls of a session. It cannot show that the launcher, which stays outside,
//! will do the process no favours.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;

pub struct ConfinementClaim<'a> {
    pub pid: u32,
    /// The listener at which the session's connections will arrive.
    pub listener: BorrowedFd<'a>,
    /// On Linux, the socket through which the daemon will ask who owns those connections.
    pub netlink: Option<BorrowedFd<'a>>,
    /// The daemon's control socket, which a session must not reach.
    pub control_socket: &'a Path,
}

#[derive(Debug, thiserror::Error)]
pub enum NotConfined {
    #[error("it has no {0} namespace of its own")]
    SharedNamespace(&'static str),
    #[error("the {0} does not belong to its network")]
    ForeignSocket(&'static str),
    #[error("its network has a way out, through {0:?}")]
    WayOut(String),
    #[error("it can still gain privileges")]
    CanGainPrivileges,
    #[error("its system calls are not filtered")]
    NoSeccompFilter,
    #[error("it can reach Garita's control socket")]
    ReachesControlSocket,
    #[error("it does not run under Seatbelt")]
    NoSeatbelt,
    #[error("the kernel would not say: {0}")]
    Kernel(#[from] io::Error),
}
