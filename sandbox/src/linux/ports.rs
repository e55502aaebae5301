//! The two ways through the network's wall: the session's servers appear on the host, and `host_ports` inside.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::net::{AddressFamily, SocketFlags, SocketType};

use super::listeners::{LOOPBACKS, listening, netlink};
use crate::{Doing, Plan};

/// Soon enough for a browser that a dev server has just opened.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const MOST_PORTS: usize = 256;

pub(super) fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    let mut name = [0; libc::IFNAMSIZ];
    name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    let request =
        libc::ifreq { ifr_name: name, ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as _ } };
    // SAFETY: this request takes a pointer to an `ifreq`, and reads its name and flags.
    let result = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Dropping it frees the host's ports. That cannot be left to the warden's exit, for which `run` does not wait.
pub(super) struct Forwarding {
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Forwarding {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

/// One of the session's ports, as it appears on the host.
struct Shown(Vec<Arc<TcpListener>>);

impl Drop for Shown {
    /// Shutting a listener down wakes its thread.
    fn drop(&mut self) {
        for listener in &self.0 {
            let _ = rustix::net::shutdown(listener, rustix::net::Shutdown::Read);
        }
    }
}

/// Starts the threads that carry both kinds of port.
pub(super) fn forward(plan: &Plan, network: OwnedFd) -> io::Result<Forwarding> {
    let network = Arc::new(File::from(network));
    // A thread that has entered the session's network cannot come back, and its new threads start there too.
    let opened = thread::scope(|scope| scope.spawn(|| open_inside(&network, &plan.host_ports)).join());
    let inside = opened.map_err(|_| io::ErrorKind::Other)??;
    for (port, listener) in inside.listeners {
        carry(listener, LOOPBACKS.map(|ip| (ip, port).into()).into(), None);
    }
    let never_shown = plan.reserved_ports.iter().chain(&plan.host_ports).chain([&plan.proxy_port]).copied().collect();
    let (stop, stopped) = channel();
    let thread = thread::spawn(move || show_on_host(&network, &inside.netlink, &never_shown, &stopped));
    Ok(Forwarding { stop, thread: Some(thread) })
}

/// Sockets that belong to the session's network.
struct Inside {
    listeners: Vec<(u16, Arc<TcpListener>)>,
    netlink: OwnedFd,
}

fn open_inside(network: &File, host_ports: &[u16]) -> io::Result<Inside> {
    enter(network)?;
    let mut listeners = Vec::new();
    for &port in host_ports {
        for listener in listen(port).doing(format_args!("cannot open port {port}"))? {
            listeners.push((port, listener));
        }
    }
    Ok(Inside { listeners, netlink: netlink()? })
}

/// Listens on the host at each port where the session listens, until told to stop.
fn show_on_host(network: &Arc<File>, netlink: &OwnedFd, never_shown: &HashSet<u16>, stopped: &Receiver<()>) {
    let mut shown: HashMap<u16, Shown> = HashMap::new();
    while let Ok(inside) = listening(netlink) {
        shown.retain(|port, _| inside.contains_key(port));
        for (port, addresses) in inside {
            let is_due = !never_shown.contains(&port) && !shown.contains_key(&port) && shown.len() < MOST_PORTS;
            if is_due && let Ok(listeners) = listen(port) {
                for listener in &listeners {
                    carry(listener.clone(), addresses.clone(), Some(network.clone()));
                }
                shown.insert(port, Shown(listeners));
            }
        }
        if stopped.recv_timeout(POLL_INTERVAL) != Err(RecvTimeoutError::Timeout) {
            return;
        }
    }
}

/// Both loopback addresses or neither, so that a session cannot take half of another program's `localhost`.
fn listen(port: u16) -> io::Result<Vec<Arc<TcpListener>>> {
    let [v4, v6] = LOOPBACKS.map(|ip| TcpListener::bind((ip, port)).map(Arc::new));
    match v6 {
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => Err(error),
        v6 => Ok([v4?].into_iter().chain(v6).collect()),
    }
}

/// Joins each connection to the first of `addresses` that answers, in `network` or else on the host.
fn carry(listener: Arc<TcpListener>, addresses: Vec<SocketAddr>, network: Option<Arc<File>>) {
    thread::spawn(move || {
        for near in listener.incoming() {
            match near {
                Ok(near) => {
                    let addresses = addresses.clone();
                    let network = network.clone();
                    // If no thread can be started, the connection is closed.
                    let _ = thread::Builder::new().spawn(move || {
                        if let Some(network) = network {
                            enter(&network)?;
                        }
                        join(&near, &TcpStream::connect(&addresses[..])?)
                    });
                }
                // The listener has been shut down.
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => return,
                Err(_) => thread::sleep(POLL_INTERVAL),
            }
        }
    });
}

fn join(near: &TcpStream, far: &TcpStream) -> io::Result<()> {
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    let copy = |mut from: &TcpStream, mut to: &TcpStream| {
        let how = if io::copy(&mut from, &mut to).is_ok() { Shutdown::Write } else { Shutdown::Both };
        let _ = to.shutdown(how);
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || copy(near, far))?;
        copy(far, near);
        Ok(())
    })
}

/// Moves this one thread into the session's network.
fn enter(network: &File) -> io::Result<()> {
    Ok(rustix::thread::move_into_link_name_space(network.as_fd(), Some(rustix::thread::LinkNameSpaceType::Network))?)
}
