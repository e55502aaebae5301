//! A process, its ancestors, and which of them stands for its session.

use std::io;
use std::path::PathBuf;

use garita_policy::presets::{Agent, agent_at};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::types::{Process, Status};
use crate::{os, script};

impl Process {
    pub fn of(pid: u32) -> Option<Self> {
        os::status(pid).map(|status| status.process)
    }

    pub fn parent(&self) -> Option<u32> {
        self.status().map(|status| status.parent)
    }

    pub fn is_running(&self) -> bool {
        self.status().is_some()
    }

    /// The process with which the session of this one ends. A confined session on Linux has an init, which stays for
    /// as long as the agent has work in the background.
    pub fn last_of_session(self, is_confined: bool) -> Self {
        let init = self.parent().filter(|_| is_confined && cfg!(target_os = "linux"));
        init.and_then(Self::of).unwrap_or(self)
    }

    /// Resolves when the process ends. Call it inside the runtime.
    pub fn exit(self) -> io::Result<impl Future<Output = ()>> {
        let watch = os::exit_watch(self.pid)?;
        // The watch is on whichever process has the PID now.
        if !self.is_running() {
            return Err(io::ErrorKind::NotFound.into());
        }
        // SAFETY: the `OwnedFd` moves into the `AsyncFd`, so it stays open and unchanged for as long as that lives.
        let watch = unsafe { AsyncFd::register_with_interest(watch, Interest::READABLE) }?;
        Ok(async move {
            let _ = watch.readable().await;
        })
    }

    fn status(&self) -> Option<Status> {
        os::status(self.pid).filter(|status| status.process == *self)
    }
}

/// One process in a line of ancestors.
pub struct Relative {
    pub process: Process,
    terminal_session: u32,
    /// Its script, or else its executable.
    pub path: Option<PathBuf>,
}

/// The process to name as a connection's opener, which is the first of `ancestors` unless that is Garita's own helper
/// for ssh or for git. It is then the program that was started.
pub fn named_process(ancestors: &[Relative]) -> Option<&Relative> {
    let has_name = |relative: &Relative, names: &[&str]| {
        let name = relative.path.as_deref().and_then(|path| path.file_name());
        name.is_some_and(|name| names.iter().any(|known| name == *known))
    };
    let mut named = ancestors.first()?;
    // These start the next program through a shell, at times.
    for parent in ancestors[1..].iter().filter(|parent| !has_name(parent, &["sh", "dash"])) {
        if !has_name(named, &["garita", "ssh"]) || !has_name(parent, &["ssh", "git", "git-lfs", "rsync", "scp", "sftp"])
        {
            break;
        }
        named = parent;
    }
    Some(named)
}

impl Relative {
    fn new(status: &Status) -> Self {
        let pid = status.process.pid;
        let executable = os::executable_path(pid);
        let script = executable.as_ref().and_then(|executable| script::of(pid, executable));
        let path = script.map(|script| script.path).or(executable);
        Self { process: status.process, terminal_session: status.terminal_session, path }
    }

    pub fn agent(&self) -> Option<&'static Agent> {
        agent_at(self.path.as_ref()?)
    }
}

/// The process from which a person runs commands at a terminal.
#[derive(PartialEq)]
pub struct Shell {
    process: Process,
    /// A shell that has replaced itself with another program, or with a script, is no longer the same.
    path: PathBuf,
}

impl Shell {
    /// The command's own parent, if the command is the foreground job of that parent's terminal.
    pub fn waiting_for(command: Process) -> Option<Self> {
        let status = command.status().filter(|status| status.is_in_foreground)?;
        // A terminal emulator or an SSH server is in another session, and is the parent of unrelated programs too.
        let parent = own_parent(&status).filter(|parent| parent.terminal_session == status.terminal_session)?;
        Some(Self { process: parent.process, path: Relative::new(&parent).path? })
    }

    pub fn is_running(&self) -> bool {
        self.process.is_running()
    }
}

/// The process and then its ancestors, as far as they are this user's and no further than `root`.
pub fn ancestry(process: Process, root: Option<Process>) -> Vec<Relative> {
    let mut line = Vec::new();
    let mut next = process.status();
    while let Some(status) = next {
        line.push(Relative::new(&status));
        if Some(status.process) == root {
            break;
        }
        next = own_parent(&status);
    }
    line
}

fn own_parent(child: &Status) -> Option<Status> {
    // Process 1 adopts every orphan.
    if child.parent <= 1 || !os::is_own(child.parent) {
        return None;
    }
    // A parent that is younger than its child is a reused PID.
    os::status(child.parent).filter(|parent| parent.process.started <= child.process.started)
}

/// The outermost known agent, else the outermost ancestor in the same terminal session. That is the session's
/// leader unless the process has left the leader's tree, and then it inherits nothing.
pub fn session_root(ancestry: &[Relative]) -> Option<&Relative> {
    let terminal_session = ancestry.first()?.terminal_session;
    let agent = ancestry.iter().rfind(|relative| relative.agent().is_some());
    agent.or_else(|| ancestry.iter().rfind(|relative| relative.terminal_session == terminal_session))
}
