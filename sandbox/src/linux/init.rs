//! Process 1 of the session. It builds the file tree, starts the command, and reaps.

use std::io::{self, IoSliceMut, IsTerminal, Read, Write};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::process::{Pid, Signal, WaitOptions};
use rustix::thread::UnshareFlags;
use serde::{Deserialize, Serialize};

use super::covers::Cover;
use super::layers::Layers;
use super::protect::Protection;
use super::restriction::explain_restriction;
use super::tree::Tree;
use super::{forbid_inspection, fork_into, ports, restrict, unshare_as_self};
use crate::channel::Channel;
use crate::{Doing, Plan, drop_stdio};

#[derive(Serialize, Deserialize)]
pub(super) enum ToInit {
    Start,
    Resume,
    Protect(Protection),
    Cover(Cover),
    End,
}

#[derive(Serialize, Deserialize)]
pub(super) enum FromInit {
    /// With what went wrong, or else with the listener and the netlink socket.
    Ready(Option<String>),
    Stopped,
    Exited(i32),
}

pub(super) fn main(
    plan: &Plan,
    layers: &Layers,
    protections: &[Protection],
    covers: &[Cover],
    warden: Channel,
    hail: UnixStream,
) -> i32 {
    let has_terminal = io::stdin().is_terminal() || io::stderr().is_terminal();
    let (tree, command, start) = match set_up(plan, layers, protections, covers, &warden, hail) {
        Ok(ready) => ready,
        Err(error) => {
            return i32::from(warden.send(&FromInit::Ready(Some(explain_restriction(error).to_string()))).is_ok());
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            loop {
                let obeyed = match warden.receive() {
                    Ok(ToInit::Start) => (&start).write_all(b"!"),
                    Ok(ToInit::Resume) => signal_all(libc::SIGCONT),
                    Ok(ToInit::Protect(protection)) => tree.protect(&protection),
                    Ok(ToInit::Cover(cover)) => tree.cover(&cover),
                    Ok(ToInit::End) | Err(_) => Err(io::ErrorKind::BrokenPipe.into()),
                };
                // A session that cannot be protected any more does not go on.
                if obeyed.is_err() {
                    std::process::exit(1);
                }
            }
        });
        while let Ok(Some((pid, status))) = rustix::io::retry_on_intr(|| rustix::process::wait(WaitOptions::UNTRACED)) {
            if pid == command && !status.stopped() {
                let _ = warden.send(&FromInit::Exited(status.as_raw()));
                break;
            }
            // The person's shell is about to get the terminal back, and nothing in here may read what they type.
            if pid == command && has_terminal {
                let _ = signal_all(libc::SIGSTOP).and_then(|()| warden.send(&FromInit::Stopped));
            }
        }
        std::process::exit(0)
    })
}

fn set_up<'a>(
    plan: &'a Plan,
    layers: &Layers,
    protections: &[Protection],
    covers: &[Cover],
    warden: &Channel,
    hail: UnixStream,
) -> io::Result<(Tree<'a>, Pid, UnixStream)> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    let tree = Tree::build(plan, layers)?;
    for protection in protections {
        tree.protect(protection)?;
    }
    for cover in covers {
        tree.cover(cover)?;
    }
    tree.propagate_later_mounts()?;
    ports::raise_loopback().doing("cannot set up the network")?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, plan.proxy_port))?;
    // The kernel would otherwise cap the queue at 128, and npm opens thousands of connections at once.
    rustix::net::listen(&listener, i32::MAX)?;
    let (start, gate) = UnixStream::pair()?;
    // SAFETY: this process has started no thread.
    let command = unsafe { fork_into(0, || launch(plan, hail, gate)) }?;
    let mut failure = String::new();
    (&start).read_to_string(&mut failure)?;
    if !failure.is_empty() {
        return Err(io::Error::other(failure));
    }
    forbid_inspection()?;
    drop_stdio()?;
    warden.send_with_descriptors(&FromInit::Ready(None), &[listener.as_fd(), ports::netlink()?.as_fd()])?;
    Ok((tree, command, start))
}

/// Gives up all that the command must not have, waits for the word, and becomes the command.
fn launch(plan: &Plan, mut hail: UnixStream, mut gate: UnixStream) -> i32 {
    // Mounts that a namespace inherits from a more privileged one are locked, so even root cannot lift a cover.
    let confined = unshare_as_self(UnshareFlags::NEWNS)
        .doing("cannot lock the mounts")
        .and_then(|()| std::env::set_current_dir(&plan.workdir).doing("cannot enter the working folder"))
        .and_then(|()| restrict::apply())
        .and_then(|()| hail.write_all(b"!"));
    if let Err(error) = confined {
        return i32::from(gate.write_all(explain_restriction(error).to_string().as_bytes()).is_ok());
    }
    if gate.shutdown(std::net::Shutdown::Write).and_then(|()| gate.read_exact(&mut [0])).is_err() {
        return 1;
    }
    let error = Command::new(&plan.command[0]).args(&plan.command[1..]).exec();
    eprintln!("garita: cannot run {}: {error}", plan.command[0].display());
    if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
}

/// The command's PID as the warden numbers it, which the kernel puts on its greeting.
pub(super) fn sender_of_greeting(hello: &UnixStream) -> io::Result<u32> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(hello, &mut [IoSliceMut::new(&mut [0])], &mut ancillary, RecvFlags::empty())?;
    match ancillary.drain().next() {
        Some(RecvAncillaryMessage::ScmCredentials(sender)) => Ok(sender.pid.as_raw_pid() as u32),
        _ => Err(io::Error::other("the command did not announce itself")),
    }
}

fn signal_all(signal: libc::c_int) -> io::Result<()> {
    // SAFETY: it takes no pointer. From process 1 of a namespace, -1 means every other process in it.
    unsafe { libc::kill(-1, signal) };
    Ok(())
}
