//! The session's keeper outside. It ends the session when `run` dies, and takes the guard's last look however it ends.

use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use garita_review::{Finisher, Guard};
use rustix::process::{Pid, Signal, WaitOptions};
use rustix::thread::UnshareFlags;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::covers::Covers;
use super::init::{self, FromInit, ToInit};
use super::layers::Layers;
use super::monitor::Monitor;
use super::network::Network;
use super::protect::Protections;
use super::renewal::Renewal;
use super::restriction::explain_restriction;
use super::unseen_worktrees::UnseenWorktrees;
use super::watch::Watcher;
use super::worktree_watch::WorktreeWatch;
use super::{fork_into, unshare_as_self};
use crate::channel::Channel;
use crate::state::worktrees::records_in;
use crate::{Event, Order, Plan, Report, drop_stdio};

/// At a shutdown the command is told to end too, and has this long to save its work.
const GRACE: Duration = Duration::from_secs(3);

/// The session's process 1.
struct Init {
    pid: Pid,
    channel: Arc<Channel>,
    /// The command announces itself here.
    greeting: UnixStream,
}

/// Gives the command's wait status.
pub(crate) fn run_session(plan: &Plan, run: &Arc<Channel>) -> io::Result<i32> {
    let layers = Layers::new(plan)?;
    confine(plan, run, &layers)
}

fn confine(plan: &Plan, run: &Arc<Channel>, layers: &Layers) -> io::Result<i32> {
    let mut covers = Covers::new(plan);
    let first_covers = covers.due();
    // In its own namespace the warden overrides the modes of the user's files, so the session cannot lock it out.
    unshare_as_self(UnshareFlags::empty()).map_err(explain_restriction)?;
    let store = plan.reviews();
    let mut notices = plan.private_git().map(|private| private.prepare(&store)).unwrap_or_default();
    let mut protections = Protections::new(plan.private_git());
    let first_protections = protections.due();
    let mut worktrees = UnseenWorktrees::new(plan);
    let first_worktrees = worktrees.due(records_in(&plan.git_dirs()));
    let init = Init::start(|channel, greeting| {
        init::main(plan, layers, &first_protections, &first_covers, &first_worktrees, channel, greeting)
    })?;
    // Out of the terminal's reach, and of a signal to `run`'s process group.
    rustix::process::setsid()?;
    drop_stdio()?;
    let was_told_to_end = end_on_signal(init.channel.clone())?;
    let network = set_up_network(init.channel.clone());

    // The init builds the session's file tree meanwhile.
    notices.extend(garita_review::finish_interrupted(&store, Finisher::Warden));
    let mut watcher = Watcher::new();
    let mut guard = Guard::start(&plan.project(), &store, &mut watcher, &mut notices);
    let worktrees = WorktreeWatch::new(plan, worktrees, &init.channel);
    worktrees.cover(guard.take_git_dirs());
    let shortage_at_launch = watcher.shortage();
    notices.extend(shortage_at_launch.clone());

    let renewal = Renewal { init: &init.channel, covers, protections: &mut protections, worktrees: &worktrees };
    let monitor = Monitor { run, guard: &mut guard, watcher: &mut watcher, worktrees: &worktrees };
    let result = serve(plan, run, &init, network, notices, monitor, renewal);
    // The kernel takes 15 ms to close an inotify, so that is left until `run` has had the last report.
    std::mem::forget(worktrees);
    drop(init);
    if was_told_to_end.load(Ordering::SeqCst) {
        tell(run, ["ended the session, because a signal told its warden to end".into()]);
    }
    drop(protections);
    tell(run, watcher.shortage().filter(|_| shortage_at_launch.is_none()));
    tell(run, guard.finish(Finisher::Warden));
    std::mem::forget(watcher);
    result
}

/// It has a thread of its own, since that thread has to enter the network.
fn set_up_network(init: Arc<Channel>) -> JoinHandle<io::Result<Network>> {
    thread::spawn(move || {
        let namespace = next_descriptors(&init)?.pop().ok_or(io::ErrorKind::InvalidData)?;
        Network::set_up(namespace).map_err(explain_restriction)
    })
}

/// What comes with the next step of the init's set-up, or else why that has failed.
fn next_descriptors(init: &Channel) -> io::Result<Vec<OwnedFd>> {
    match init.receive_with_descriptors()? {
        (FromInit::Network | FromInit::Ready(None), descriptors) => Ok(descriptors),
        (FromInit::Ready(Some(failure)), _) => Err(io::Error::other(failure)),
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

/// Hands the session to `run`, and keeps watch until it ends.
fn serve(
    plan: &Plan,
    run: &Arc<Channel>,
    init: &Init,
    network: JoinHandle<io::Result<Network>>,
    notices: Vec<String>,
    mut monitor: Monitor,
    mut renewal: Renewal,
) -> io::Result<i32> {
    let network = network.join().or(Err(io::ErrorKind::Other))??;
    let (_ports, link) = network.serve(plan)?;
    let mut descriptors = next_descriptors(&init.channel)?;
    descriptors.push(link);
    let pid = init::sender_of_greeting(&init.greeting)?;
    run.send_with_descriptors(&Report::Ready { pid, notices }, &Vec::from_iter(descriptors.iter().map(AsFd::as_fd)))?;
    drop(descriptors);

    // Messages have threads of their own, so that none waits for a long look.
    relay_orders(run.clone(), init.channel.clone());
    let (ended, running) = io::pipe()?;
    let status = relay_reports(init.channel.clone(), run.clone(), running);
    thread::scope(|scope| {
        scope.spawn(|| renewal.run_until(&ended));
        monitor.run_until(&ended);
    });
    Ok(status.join().unwrap_or(libc::SIGKILL))
}

fn relay_orders(run: Arc<Channel>, init: Arc<Channel>) {
    thread::spawn(move || {
        while let Ok(order) = run.receive() {
            let _ = init.send(&match order {
                Order::Start => ToInit::Start,
                Order::Resume => ToInit::Resume,
                Order::End => ToInit::End,
            });
        }
        let _ = init.send(&ToInit::End);
    });
}

/// The thread gives the command's wait status, and closes `running` as it ends.
fn relay_reports(init: Arc<Channel>, run: Arc<Channel>, running: PipeWriter) -> JoinHandle<i32> {
    thread::spawn(move || {
        let _running = running;
        let mut failure = None;
        let status = loop {
            match init.receive() {
                Ok(FromInit::Exited(status)) => break status,
                Ok(FromInit::Failed(why)) => {
                    failure = Some(format!("ended the session, because it could no longer be confined: {why}"));
                }
                Ok(FromInit::InBackground) => {
                    let _ = run.send(&Report::Event(Event::InBackground));
                }
                Ok(_) => {
                    let _ = run.send(&Report::Event(Event::Stopped));
                }
                Err(_) => {
                    failure.get_or_insert("the session's init process was killed, and the session with it".into());
                    break libc::SIGKILL;
                }
            }
        };
        tell(&run, failure);
        status
    })
}

/// A warden that is told to end first ends the session, and then does its work as usual. Gives whether it has ended it.
fn end_on_signal(init: Arc<Channel>) -> io::Result<Arc<AtomicBool>> {
    let mut signals = Signals::new([SIGTERM, SIGHUP, SIGINT])?;
    let has_ended = Arc::new(AtomicBool::new(false));
    let result = has_ended.clone();
    thread::spawn(move || {
        signals.forever().next();
        thread::sleep(GRACE);
        has_ended.store(true, Ordering::SeqCst);
        let _ = init.send(&ToInit::End);
    });
    Ok(result)
}

/// Passes notices on to `run`, if that is still there. It prints them, so this is only for when the session has ended.
fn tell(run: &Channel, notices: impl IntoIterator<Item = String>) {
    for notice in notices {
        let _ = run.send(&Report::Event(Event::Notice(notice)));
    }
}

impl Init {
    fn start(main: impl FnOnce(Channel, UnixStream) -> i32) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let (greeting, greeter) = UnixStream::pair()?;
        rustix::net::sockopt::set_socket_passcred(&greeting, true)?;
        let namespaces = libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWNET | libc::CLONE_NEWIPC;
        // SAFETY: no thread has been started, or is left, at this point.
        let pid = unsafe { fork_into(namespaces, || main(Channel::new(theirs), greeter)) };
        Ok(Self { pid: pid.map_err(explain_restriction)?, channel: Arc::new(Channel::new(ours)), greeting })
    }
}

impl Drop for Init {
    /// The kernel ends every other process of the namespace with its init, and reports that one last.
    fn drop(&mut self) {
        let _ = rustix::process::kill_process(self.pid, Signal::KILL);
        let _ = rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(self.pid), WaitOptions::empty()));
    }
}
