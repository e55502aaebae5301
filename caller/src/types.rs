//! The facts that each platform reports.

use std::io;
use std::path::PathBuf;

/// A PID is reused, but never with the same start time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Process {
    pub pid: u32,
    pub started: u64,
}

/// What the kernel says of a process.
pub(crate) struct Status {
    pub process: Process,
    pub parent: u32,
    pub terminal_session: u32,
    /// It has a terminal, and belongs to the job that this is reading for.
    pub is_in_foreground: bool,
}

/// The file that an interpreter runs.
pub(crate) struct Script {
    /// As the process names it, with links resolved.
    pub path: PathBuf,
    /// Where the daemon can open it, which differs for a confined process.
    pub location: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum Unidentified {
    #[error("the connection belongs to another user")]
    OtherUser,
    #[error("the connection was already closed")]
    Closed,
    #[error("no process that Garita can inspect holds the connection")]
    NoOwner,
    #[error("the kernel would not say who holds the connection: {0}")]
    Kernel(#[from] io::Error),
}
