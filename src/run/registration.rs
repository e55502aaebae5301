//! Keeps the session's listener with the daemon, and hands it to the next daemon if this one stops.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use anyhow::Result;
use garita_admin::client::Control;
use garita_admin::protocol::{Finished, Request};
use garita_policy::Refusal;
use garita_sandbox::{NetworkLink, NetworkOrder};

use super::bell::Bell;
use crate::client::{Client, daemon};
use crate::stand_in;

const RETRY_INTERVAL: Duration = Duration::from_millis(50);
/// The daemon syncs the log first, and the disk may be busy.
const HEAD_PATIENCE: Duration = Duration::from_secs(10);

pub struct Registration {
    /// Dropped when the session's process has ended.
    running: Sender<()>,
    finished: Receiver<Finished>,
}

/// What the daemon needs to serve a session.
pub struct Sockets {
    pub listener: TcpListener,
    /// Looks up sockets in the session's network, where it has its own.
    pub netlink: Option<OwnedFd>,
    pub link: Option<NetworkLink>,
}

impl Registration {
    pub fn start(mut control: Control, client: Client, launch: Request, sockets: Sockets, bell: Bell) -> Result<Self> {
        register(&mut control, &launch, &sockets)?;
        let refusal = if client.is_far() { stand_in::link_is_down() } else { stand_in::no_daemon() };
        let (running, is_running) = channel();
        let (finished_sender, finished) = channel();
        std::thread::spawn(move || {
            let mut registered = Some(control);
            loop {
                // This waits until the session has ended, or the daemon has.
                if let Some(finished) = registered.and_then(|control| wait_for_end(control, &bell)) {
                    let _ = finished_sender.send(finished);
                }
                if is_running.recv_timeout(RETRY_INTERVAL) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
                registered = register_with_next_daemon(&client, &launch, &sockets);
                if registered.is_none() {
                    refuse_waiting(&sockets.listener, &refusal);
                    if let Some(link) = &sockets.link {
                        stand_in_for_daemon(link);
                    }
                }
            }
        });
        Ok(Self { running, finished })
    }

    /// What the log says of the session, if there is a daemon to say it.
    pub fn finish(self) -> Option<Finished> {
        drop(self.running);
        std::iter::from_fn(|| self.finished.recv_timeout(HEAD_PATIENCE).ok()).last()
    }
}

/// Meanwhile it rings for each card that the person misses.
fn wait_for_end(mut control: Control, bell: &Bell) -> Option<Finished> {
    let finished = control.exchange(&Request::Finish, &[], |_| {
        bell.ring();
        Ok(())
    });
    finished.ok()
}

fn register(control: &mut Control, launch: &Request, sockets: &Sockets) -> Result<()> {
    let mut descriptors = vec![sockets.listener.as_fd()];
    descriptors.extend(sockets.netlink.as_ref().map(AsFd::as_fd));
    descriptors.extend(sockets.link.as_ref().map(AsFd::as_fd));
    control.exchange::<Option<String>>(launch, &descriptors, |_| Ok(()))?;
    Ok(())
}

/// The session is new to that daemon, and so unapproved. After an upgrade the daemon has another version.
fn register_with_next_daemon(client: &Client, launch: &Request, sockets: &Sockets) -> Option<Control> {
    let mut control = daemon::find_any_version(&client.home).ok()??.control;
    register(&mut control, launch, sockets).ok()?;
    Some(control)
}

/// Approvals end with the daemon that gave them, and the connections that wait for it are closed.
fn stand_in_for_daemon(link: &NetworkLink) {
    let _ = link.send(&NetworkOrder::ApprovedPorts(BTreeSet::new()));
    while link.receive().is_ok() {}
}

/// Without this, clients would hang in the listener's queue. The daemon has left it non-blocking.
fn refuse_waiting(listener: &TcpListener, refusal: &Refusal) {
    for mut client in listener.incoming().take(1000).map_while(Result::ok) {
        let _ = client.set_nonblocking(true).and_then(|()| client.read(&mut [0; 8192]));
        let _ = client.write_all(stand_in::http_refusal(refusal).as_bytes());
    }
}
