//! Messages between the daemon and the warden of a session that has a network of its own.
//!
//! Each message is one datagram, so the next daemon can take the link over wherever the last one stopped.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixDatagram;

use serde::{Deserialize, Serialize};

/// An event holds at most one host name.
const MAX_EVENT_BYTES: usize = 1024;

/// From the warden. A target is `HOST:PORT`, with the name that the client looked up.
#[derive(Serialize, Deserialize)]
pub enum NetworkEvent {
    /// A client has connected to this target. The connection comes with the message.
    Connection(String),
    UdpRefused(String),
    /// The kernel cannot redirect every port, and nothing listened on this target's.
    PortNotRedirected(String),
    /// A connection to this loopback port was refused, and something listens there on the host.
    HostPortWanted(u16),
    /// Something now listens inside on a port that was wanted.
    PortTaken(u16),
}

/// To the warden. Each replaces the last order of its kind.
#[derive(Serialize, Deserialize)]
pub enum NetworkOrder {
    /// The policy's host patterns that have a port or are an address.
    NamedHosts(Vec<String>),
    /// The host's ports that the policy opens.
    ListedPorts(BTreeSet<u16>),
    /// The host's ports that the person has opened for this session.
    ApprovedPorts(BTreeSet<u16>),
    /// The loopback ports whose connections go to the daemon, since the host has a database there.
    GatedPorts(BTreeSet<u16>),
}

/// The daemon's end. It never blocks.
pub struct NetworkLink(UnixDatagram);

impl NetworkLink {
    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        let socket = UnixDatagram::from(socket);
        socket.set_nonblocking(true)?;
        Ok(Self(socket))
    }

    pub fn send(&self, order: &NetworkOrder) -> io::Result<()> {
        garita_fdpass::send_datagram(&self.0, &serde_json::to_vec(order)?, &[])
    }

    pub fn receive(&self) -> io::Result<(NetworkEvent, Option<OwnedFd>)> {
        let mut buffer = [0; MAX_EVENT_BYTES];
        let (length, mut descriptors) = garita_fdpass::receive_datagram(&self.0, &mut buffer)?;
        let event = serde_json::from_slice(&buffer[..length]).or(Err(io::ErrorKind::InvalidData))?;
        Ok((event, descriptors.pop()))
    }
}

impl AsFd for NetworkLink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The warden's end. Sending waits while the daemon is behind.
#[cfg(target_os = "linux")]
pub(crate) struct WardenLink(pub UnixDatagram);

#[cfg(target_os = "linux")]
impl WardenLink {
    /// The kernel's usual limit on a datagram is below this.
    const MAX_ORDER_BYTES: usize = 256 << 10;

    /// It fails only when `run` is gone, and then the session ends too.
    pub fn send(&self, event: &NetworkEvent, descriptors: &[BorrowedFd]) {
        let message = serde_json::to_vec(event).expect("an event is plain data");
        let _ = garita_fdpass::send_datagram(&self.0, &message, descriptors);
    }

    pub fn receive(&self) -> io::Result<NetworkOrder> {
        let mut buffer = vec![0; Self::MAX_ORDER_BYTES];
        let length = self.0.recv(&mut buffer)?;
        Ok(serde_json::from_slice(&buffer[..length])?)
    }
}
