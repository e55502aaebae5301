//! Reads commits from the project's repository, which the agent controls.
//!
//! A child process does the reading. A damaged file, a FIFO, or a pack that shrinks while it is mapped can then stop
//! only that process, and whatever it prints is checked against the id that was asked for.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::objects::{HashKind, MAX_OBJECT_BYTES, RawObject};
use crate::object::ObjectKind;
use crate::plumbing::restrict_to_plumbing;

/// For all the commits of one push.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_READ_BYTES: u64 = 32 << 20;
/// The daemon's own PATH may lead into a project.
const SYSTEM_PATH: &str = "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin:/run/current-system/sw/bin";

pub(super) struct Repository {
    git: Child,
    output: BufReader<io::Take<UnixStream>>,
    deadline: Instant,
}

impl Repository {
    pub fn open(project: &Path) -> io::Result<Self> {
        // A socket, unlike a pipe, can be read with a timeout.
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_write_timeout(Some(PATIENCE))?;
        let mut git = Command::new("git");
        git.current_dir(project).env_clear().env("PATH", SYSTEM_PATH).env("GIT_ALLOC_LIMIT", "64m");
        restrict_to_plumbing(&mut git);
        git.args(["cat-file", "--batch"]).stderr(Stdio::null());
        git.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        let output = BufReader::new(ours.take(MAX_READ_BYTES));
        Ok(Self { git: git.spawn()?, output, deadline: Instant::now() + PATIENCE })
    }

    /// After an error, nothing more can be read.
    pub fn commit(&mut self, id: &str, hash: HashKind) -> io::Result<Option<RawObject>> {
        let remaining = self.deadline.checked_duration_since(Instant::now()).ok_or(io::ErrorKind::TimedOut)?;
        let mut socket = self.output.get_ref().get_ref();
        socket.set_read_timeout(Some(remaining))?;
        // With this suffix, git calls a tree or a blob missing, and does not print it.
        socket.write_all(format!("{id}^{{commit}}\n").as_bytes())?;

        let mut header = String::new();
        self.output.read_line(&mut header)?;
        let size = match header.split_whitespace().collect::<Vec<_>>()[..] {
            [_, "missing"] => return Ok(None),
            [_, "commit", size] => size.parse().ok().filter(|size| *size <= MAX_OBJECT_BYTES),
            _ => None,
        };
        let mut bytes = vec![0; size.ok_or(io::ErrorKind::InvalidData)?];
        self.output.read_exact(&mut bytes)?;
        self.output.skip_until(b'\n')?;
        let commit = RawObject { kind: ObjectKind::Commit, bytes };
        Ok((commit.id(hash) == id).then_some(commit))
    }
}

impl Drop for Repository {
    fn drop(&mut self) {
        let _ = self.git.kill();
        let _ = self.git.wait();
    }
}
