//! Process 1 of the session. It builds the file tree, starts the command, and reaps.

use std::fs::File;
use std::io::{self, IoSliceMut, IsTerminal, Read, Write};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus};
use rustix::thread::UnshareFlags;
use serde::{Deserialize, Serialize};

use super::background::BackgroundWork;
use super::covers::Cover;
use super::layers::Layers;
use super::new_folders::NewFolders;
use super::protect::Protection;
use super::restriction::explain_restriction;
use super::tree::Tree;
use super::unseen_worktrees::UnseenWorktree;
use super::watch::POLL_INTERVAL;
use super::{forbid_inspection, fork_into, network, restrict, unshare_as_self};
use crate::channel::Channel;
use crate::{Context, Plan, drop_stdio};

/// A service that has nothing to do exits sooner, and the person then need not hear of it.
const BACKGROUND_NOTICE_DELAY: Duration = Duration::from_secs(1);
const BACKGROUND_POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
pub(super) enum ToInit {
    Start,
    Resume,
    Protect(Protection),
    Cover(Cover),
    StandIn(UnseenWorktree),
    End,
}

#[derive(Serialize, Deserialize)]
pub(super) enum FromInit {
    /// It comes first, with the network's namespace, which the warden sets up while the file tree is built.
    Network,
    /// With what went wrong, or else with the listener and the netlink socket.
    Ready(Option<String>),
    Stopped,
    InBackground,
    /// Why the init is about to end the session.
    Failed(String),
    Exited(i32),
}

/// A session that is set up, and whose command waits for the word to start.
struct Session<'a> {
    tree: Tree<'a>,
    command: Pid,
    /// A byte written here starts the command.
    start: UnixStream,
}

/// The command announces itself on `greeting`, from which the warden learns its PID.
pub(super) fn main(
    plan: &Plan,
    layers: &Layers,
    protections: &[Protection],
    covers: &[Cover],
    worktrees: &[UnseenWorktree],
    warden: Channel,
    greeting: UnixStream,
) -> i32 {
    let has_terminal = io::stdin().is_terminal() || io::stderr().is_terminal();
    let session = match set_up(plan, layers, protections, covers, worktrees, &warden, greeting) {
        Ok(session) => session,
        Err(error) => {
            let _ = warden.send(&FromInit::Ready(Some(explain_restriction(error).to_string())));
            return 1;
        }
    };
    let new_folders = NewFolders::watch(&plan.home);
    std::thread::scope(|scope| {
        // Without dnotify in the kernel, what is written in such a folder is still set aside and named.
        if let Ok(new_folders) = new_folders {
            scope.spawn(|| new_folders.refuse_writes(&session.tree));
        }
        scope.spawn(|| {
            // The daemon checks the session meanwhile. The command starts only afterwards.
            session.tree.mirrors.update();
            if !session.tree.mirrors.is_empty() {
                scope.spawn(|| session.keep_mirrors_current());
            }
            session.obey(&warden);
            // The warden is done with the session, or the session cannot be protected any more.
            signal_all(libc::SIGKILL);
        });
        if let Some(status) = session.wait_for_command(&warden, has_terminal) {
            if libc::WIFEXITED(status) {
                wait_for_background_work(plan, &warden);
            }
            session.save_memory_layers();
            let _ = warden.send(&FromInit::Exited(status));
        }
        std::process::exit(0)
    })
}

impl Session<'_> {
    fn obey(&self, warden: &Channel) {
        loop {
            let obeyed = match warden.receive() {
                Ok(ToInit::Start) => (&self.start).write_all(b"!"),
                Ok(ToInit::Resume) => {
                    signal_all(libc::SIGCONT);
                    Ok(())
                }
                Ok(ToInit::Protect(protection)) => self.tree.protect(&protection),
                Ok(ToInit::Cover(cover)) => self.tree.cover(&cover),
                Ok(ToInit::StandIn(worktree)) => self.tree.stand_in_for(&worktree),
                Ok(ToInit::End) | Err(_) => return,
            };
            if let Err(error) = obeyed {
                let _ = warden.send(&FromInit::Failed(error.to_string()));
                return;
            }
        }
    }

    fn keep_mirrors_current(&self) {
        loop {
            std::thread::sleep(POLL_INTERVAL);
            self.tree.mirrors.update();
        }
    }

    /// Reaps every orphan meanwhile, and gives the command's raw wait status.
    fn wait_for_command(&self, warden: &Channel, has_terminal: bool) -> Option<i32> {
        loop {
            let (pid, status) = reap(WaitOptions::UNTRACED)?;
            if pid == self.command && !status.stopped() {
                return Some(status.as_raw());
            }
            // The person's shell is about to get the terminal back, and nothing in here may read what they type.
            if pid == self.command && has_terminal {
                signal_all(libc::SIGSTOP);
                let _ = warden.send(&FromInit::Stopped);
            }
        }
    }

    /// The launcher tells the person of a layer that could not be saved.
    fn save_memory_layers(&self) {
        if self.tree.memory_layers.is_empty() {
            return;
        }
        signal_all(libc::SIGKILL);
        while reap(WaitOptions::empty()).is_some() {}
        for layer in &self.tree.memory_layers {
            let _ = layer.save();
        }
    }
}

fn wait_for_background_work(plan: &Plan, warden: &Channel) {
    let mut work = BackgroundWork::find(&plan.background_services);
    let mut notice_is_due = Some(Instant::now() + BACKGROUND_NOTICE_DELAY);
    while !work.is_done() {
        if notice_is_due.take_if(|due| *due < Instant::now()).is_some() {
            let _ = warden.send(&FromInit::InBackground);
        }
        std::thread::sleep(BACKGROUND_POLL_INTERVAL);
        while reap(WaitOptions::NOHANG).is_some() {}
    }
}

fn set_up<'a>(
    plan: &'a Plan,
    layers: &Layers,
    protections: &[Protection],
    covers: &[Cover],
    worktrees: &[UnseenWorktree],
    warden: &Channel,
    greeting: UnixStream,
) -> io::Result<Session<'a>> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    network::raise_loopback().context("cannot set up the network")?;
    warden.send_with_descriptors(&FromInit::Network, &[File::open("/proc/self/ns/net")?.as_fd()])?;
    let tree = Tree::build(plan, layers)?;
    for protection in protections {
        tree.protect(protection)?;
    }
    for cover in covers {
        tree.cover(cover)?;
    }
    for worktree in worktrees {
        tree.stand_in_for(worktree)?;
    }
    tree.propagate_later_mounts()?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, plan.proxy_port))?;
    // The kernel would otherwise cap the queue at 128, and npm opens thousands of connections at once.
    rustix::net::listen(&listener, i32::MAX)?;
    let (start, to_init) = UnixStream::pair()?;
    // SAFETY: this process has started no thread.
    let command = unsafe { fork_into(0, || launch(plan, greeting, to_init)) }?;
    let mut failure = String::new();
    (&start).read_to_string(&mut failure)?;
    if !failure.is_empty() {
        return Err(io::Error::other(failure));
    }
    forbid_inspection()?;
    drop_stdio()?;
    warden.send_with_descriptors(&FromInit::Ready(None), &[listener.as_fd(), network::socket_lister()?.as_fd()])?;
    Ok(Session { tree, command, start })
}

/// Gives up all that the command must not have, waits for the word, and becomes the command.
fn launch(plan: &Plan, mut greeting: UnixStream, mut to_init: UnixStream) -> i32 {
    // Mounts that a namespace inherits from a more privileged one are locked, so even root cannot lift a cover.
    let confined = unshare_as_self(UnshareFlags::NEWNS)
        .context("cannot lock the mounts")
        .and_then(|()| std::env::set_current_dir(&plan.workdir).context("cannot enter the working folder"))
        .and_then(|()| restrict::apply())
        .and_then(|()| greeting.write_all(b"!"));
    if let Err(error) = confined {
        let _ = to_init.write_all(explain_restriction(error).to_string().as_bytes());
        return 1;
    }
    if to_init.shutdown(std::net::Shutdown::Write).and_then(|()| to_init.read_exact(&mut [0])).is_err() {
        return 1;
    }
    let error = Command::new(&plan.command[0]).args(&plan.command[1..]).exec();
    eprintln!("garita: cannot run {}: {error}", plan.command[0].display());
    if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
}

/// The command's PID as the warden numbers it, which the kernel puts on its greeting.
pub(super) fn sender_of_greeting(greeting: &UnixStream) -> io::Result<u32> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(greeting, &mut [IoSliceMut::new(&mut [0])], &mut ancillary, RecvFlags::empty())?;
    match ancillary.drain().next() {
        Some(RecvAncillaryMessage::ScmCredentials(sender)) => Ok(sender.pid.as_raw_pid() as u32),
        _ => Err(io::Error::other("the command did not announce itself")),
    }
}

/// Waits for any child. It gives `None` when there is none left.
fn reap(options: WaitOptions) -> Option<(Pid, WaitStatus)> {
    rustix::io::retry_on_intr(|| rustix::process::wait(options)).ok().flatten()
}

fn signal_all(signal: libc::c_int) {
    // SAFETY: it takes no pointer. From process 1 of a namespace, -1 means every other process in it.
    unsafe { libc::kill(-1, signal) };
}
