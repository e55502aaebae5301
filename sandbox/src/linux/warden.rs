//! The session's keeper outside. It ends the session when `run` dies, and cleans up however it ends.

use std::fs;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions};
use rustix::thread::UnshareFlags;

use super::covers::Covers;
use super::init::{self, FromInit, ToInit};
use super::layers::Layers;
use super::restriction::explain_restriction;
use super::watch::Watcher;
use super::{fork_into, ports, unshare_as_self};
use crate::channel::Channel;
use crate::guard::{Guard, Reach};
use crate::{Event, Order, Plan, Report, drop_stdio};

/// How often covers are looked for that no watched folder announces.
const COVER_INTERVAL: Duration = Duration::from_secs(1);

enum Wake {
    Look,
    Stopped,
    Exited(i32),
    Over,
}

/// Gives the command's wait status.
pub(crate) fn run_session(plan: &Plan, run: &Arc<Channel>) -> io::Result<i32> {
    let layers = Layers::new(plan)?;
    let mut guard = Guard::new(plan, layers.git_copies());
    let result = confine(plan, run, &layers, &mut guard);
    guard.at_end();
    guard.notices.extend(layers.finish(plan));
    guard.report(run);
    result
}

fn confine(plan: &Plan, run: &Arc<Channel>, layers: &Layers, guard: &mut Guard) -> io::Result<i32> {
    let protections = guard.at_launch();
    let mut covers = Covers::new(plan);
    let first_covers = covers.due();
    // In a namespace of its own the warden may override the modes of the user's files, so the session cannot lock it out.
    unshare_as_self(UnshareFlags::empty()).map_err(explain_restriction)?;
    let ((ours, theirs), (hello, hail)) = (UnixStream::pair()?, UnixStream::pair()?);
    rustix::net::sockopt::set_socket_passcred(&hello, true)?;
    let namespaces = libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWNET | libc::CLONE_NEWIPC;
    // SAFETY: no thread has been started, or is left, at this point.
    let init = unsafe {
        fork_into(namespaces, || init::main(plan, layers, &protections, &first_covers, Channel::new(theirs), hail))
    };
    let (init, to_init) = (init.map_err(explain_restriction)?, Arc::new(Channel::new(ours)));

    let result = (|| {
        // Out of the terminal's reach, and of a signal to `run`'s process group.
        rustix::process::setsid()?;
        drop_stdio()?;
        let (wake, wakes) = channel();
        let watcher = Watcher::start({
            let wake = wake.clone();
            move || drop(wake.send(Wake::Look))
        })?;
        watcher.watch(guard.folders());
        watcher.watch(covers.folders());
        let (FromInit::Ready(failure), descriptors) = to_init.receive_with_descriptors()? else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        if let Some(failure) = failure {
            return Err(io::Error::other(failure));
        }
        let pid = init::sender_of_greeting(&hello)?;
        let _ports = ports::forward(plan, fs::File::open(format!("/proc/{pid}/ns/net"))?.into())?;
        run.send_with_descriptors(&Report::Ready { pid }, &descriptors.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
        drop(descriptors);

        let (orders, relay) = (run.clone(), to_init.clone());
        thread::spawn(move || {
            while let Ok(order) = orders.receive() {
                let _ = relay.send(&if matches!(order, Order::Start) { ToInit::Start } else { ToInit::Resume });
            }
            // At once and from here, even if the main thread is in the middle of a long look.
            let _ = relay.send(&ToInit::End);
        });
        let reports = to_init.clone();
        thread::spawn(move || {
            while let Ok(report) = reports.receive() {
                let _ =
                    wake.send(if let FromInit::Exited(status) = report { Wake::Exited(status) } else { Wake::Stopped });
            }
            wake.send(Wake::Over)
        });
        Ok(Watch { run, to_init: &to_init, guard, watcher, covers }.until_the_end(&wakes))
    })();
    end(init);
    result
}

struct Watch<'a, 'p> {
    run: &'a Channel,
    to_init: &'a Channel,
    guard: &'a mut Guard<'p>,
    watcher: Watcher,
    covers: Covers<'a>,
}

impl Watch<'_, '_> {
    fn until_the_end(&mut self, wakes: &Receiver<Wake>) -> i32 {
        self.cover();
        self.look(Reach::Far);
        let mut covered = Instant::now();
        loop {
            match wakes.recv_timeout(COVER_INTERVAL) {
                Ok(Wake::Look)
                    if self.watcher.take_changes(|folder, name, is_folder| {
                        self.guard.cares_about(folder, name, is_folder) || self.covers.cares_about(&folder.join(name))
                    }) =>
                {
                    self.cover();
                    self.look(Reach::Near);
                }
                Ok(Wake::Stopped) => drop(self.run.send(&Report::Event(Event::Stopped))),
                Ok(Wake::Exited(status)) => return status,
                Ok(Wake::Over) | Err(RecvTimeoutError::Disconnected) => return libc::SIGKILL,
                Ok(Wake::Look) | Err(RecvTimeoutError::Timeout) => {}
            }
            if covered.elapsed() >= COVER_INTERVAL {
                self.cover();
                covered = Instant::now();
            }
        }
    }

    fn cover(&mut self) {
        for cover in self.covers.due() {
            let _ = self.to_init.send(&ToInit::Cover(cover));
        }
    }

    fn look(&mut self, mut reach: Reach) {
        loop {
            for (path, protection) in self.guard.look(reach) {
                let _ = self.to_init.send(&ToInit::Protect(path, protection));
            }
            self.guard.report(self.run);
            // What came into a folder before it was watched has raised no event.
            if !self.watcher.watch(self.guard.folders()) {
                return;
            }
            reach = Reach::Near;
        }
    }
}

/// The kernel ends every other process of the namespace with its init, and reports that one last.
fn end(init: Pid) {
    let _ = rustix::process::kill_process(init, Signal::KILL);
    let _ = rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(init), WaitOptions::empty()));
}
