//! Runs git so that it starts no program that a repository names, and cannot be made to hang.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

/// A session can leave a FIFO where git expects a file.
const PATIENCE: Duration = Duration::from_secs(20);
const OUTPUT_BYTES: u64 = 64 << 20;

pub struct Git {
    program: Option<PathBuf>,
    /// What git has printed for each settings file, by the file's content.
    pub(super) listings: RefCell<HashMap<Vec<u8>, Option<Vec<u8>>>>,
}

impl Git {
    /// `program` is a git that no session can have written, if there is one.
    pub fn new(program: Option<PathBuf>) -> Self {
        Self { program, listings: RefCell::default() }
    }

    /// A command that is in no repository.
    pub(super) fn command(&self) -> io::Result<Command> {
        let program = self.program.as_ref().ok_or_else(|| io::Error::other("git is not on PATH"))?;
        let mut command = Command::new(program);
        command.current_dir("/").env_clear();
        Ok(command)
    }

    /// Only plumbing may be run this way.
    pub(super) fn command_in(&self, git_dir: &Path) -> io::Result<Command> {
        let mut command = self.command()?;
        garita_git::restrict_to_plumbing(command.env("GIT_DIR", git_dir));
        Ok(command)
    }

    /// The output of a command that must succeed.
    pub(super) fn ask<A: AsRef<OsStr>>(&self, git_dir: &Path, arguments: &[A], input: &[u8]) -> io::Result<Vec<u8>> {
        succeed(self.command_in(git_dir)?.args(arguments), input)
    }
}

pub(super) fn succeed(command: &mut Command, input: &[u8]) -> io::Result<Vec<u8>> {
    output(command, input)?.ok_or_else(|| io::Error::other("git failed"))
}

/// What the command printed, or `None` if git itself says that it failed.
pub(super) fn output(command: &mut Command, input: &[u8]) -> io::Result<Option<Vec<u8>>> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut stdin = child.stdin.take().expect("it is piped");
    let stdout = child.stdout.take().expect("it is piped");
    let (sender, receiver) = mpsc::channel();
    let printed = thread::scope(|scope| {
        // git prints as it reads, so a long input needs a writer of its own.
        let writer = thread::Builder::new().spawn_scoped(scope, move || stdin.write_all(input));
        let reader = thread::Builder::new().spawn_scoped(scope, move || {
            let mut printed = Vec::new();
            let _ = sender.send(stdout.take(OUTPUT_BYTES).read_to_end(&mut printed).map(|_| printed));
        });
        let printed = receiver.recv_timeout(PATIENCE).unwrap_or_else(|_| Err(io::Error::other("git did not answer")));
        if printed.is_err() {
            let _ = child.kill();
        }
        // Joined by hand, since a scope does not wait until its threads are gone, and the warden forks later.
        if let Ok(writer) = writer {
            let _ = writer.join();
        }
        let _ = reader?.join();
        printed
    });
    let status = child.wait()?;
    let printed = printed?;
    if status.code().is_none() || printed.len() as u64 == OUTPUT_BYTES {
        return Err(io::Error::other("git did not finish"));
    }
    Ok(status.success().then_some(printed))
}
