//! Keeps the session's servers off the ports that are in use on the host.
//!
//! A server on such a port could not appear on the host, and the person would open another one in its place. So it
//! gets the error that it would get outside. A socket that is bound and does not listen does that, and clients are
//! still refused there.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::net::sockopt::set_socket_reuseaddr;
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use super::listeners::LOOPBACKS;
use super::relay::listen;
use super::sockets::inside;

const MAX_PORTS: usize = 128;
/// The session may not bind a lower port anyway.
const FIRST_PORT: u16 = 1024;

#[derive(Clone, Default)]
pub(super) struct BusyPorts(Arc<Mutex<BTreeMap<u16, Vec<OwnedFd>>>>);

impl BusyPorts {
    pub fn set(&self, ports: &BTreeSet<u16>, namespace: &OwnedFd) -> io::Result<()> {
        let ports = BTreeSet::from_iter(ports.range(FIRST_PORT..).take(MAX_PORTS).copied());
        let mut held = self.lock();
        held.retain(|port, _| ports.contains(port));
        let new = Vec::from_iter(ports.into_iter().filter(|port| !held.contains_key(port)));
        if !new.is_empty() {
            held.extend(inside(namespace, || Ok(Vec::from_iter(new.iter().map(|port| (*port, hold(*port))))))?);
        }
        Ok(())
    }

    /// For the warden's own listeners, which may take such a port. Call it from inside the session's network.
    pub fn listen(&self, port: u16) -> io::Result<Vec<TcpListener>> {
        let mut held = self.lock();
        held.remove(&port);
        listen(port)
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<u16, Vec<OwnedFd>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn hold(port: u16) -> Vec<OwnedFd> {
    LOOPBACKS.into_iter().filter_map(|ip| bind(SocketAddr::new(ip, port)).ok()).collect()
}

fn bind(address: SocketAddr) -> io::Result<OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    // With the option on, an earlier server's closed connections are not in the way. With it off, a later server is.
    set_socket_reuseaddr(&socket, true)?;
    rustix::net::bind(&socket, &address)?;
    set_socket_reuseaddr(&socket, false)?;
    Ok(socket)
}
