//! The session's network. It has only loopback, and yet looks ordinary.
//!
//! Every IPv4 address is routed to loopback. `names` gives each name that is looked up a stand-in address, and `catch`
//! accepts the connections to any address, which `serve` hands to the daemon with the name that they were meant for.
//! `refusals` sees what the kernel has turned away, and `ports` joins loopback ports to the host's.

mod busy;
mod catch;
mod dns;
mod firewall;
mod gated;
mod listeners;
mod names;
mod netlink;
mod ports;
mod refusals;
mod relay;
mod routes;
mod serve;
mod sockets;

use std::io;
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;
use std::sync::Arc;
use std::thread;

use busy::BusyPorts;
use catch::Catcher;
use gated::GatedPorts;
pub(super) use listeners::socket_lister;
use names::Names;
pub(super) use ports::Forwarding;
use refusals::Refusals;
pub(super) use routes::raise_loopback;
use serve::Server;

use crate::link::WardenLink;
use crate::{Context, Plan};

const DNS_PORT: u16 = 53;

/// A network that is set up, and not yet served.
pub(super) struct Network {
    namespace: Arc<OwnedFd>,
    dns: UdpSocket,
    catcher: Catcher,
    refusals: Refusals,
    socket_lister: OwnedFd,
}

impl Network {
    /// The calling thread enters the namespace, and cannot come back. Loopback must be up there.
    pub fn set_up(namespace: OwnedFd) -> io::Result<Self> {
        sockets::enter(&namespace)?;
        routes::make_every_address_local().context("cannot add the network's routes")?;
        let dns = UdpSocket::bind((Ipv4Addr::LOCALHOST, DNS_PORT)).context("cannot start the name server")?;
        dns.set_nonblocking(true)?;
        Ok(Self {
            namespace: Arc::new(namespace),
            dns,
            catcher: Catcher::new(),
            refusals: Refusals::watch().context("cannot watch for refused connections")?,
            socket_lister: socket_lister()?,
        })
    }

    /// Starts the threads that serve the network. The descriptor is the daemon's end of the link.
    pub fn serve(self, plan: &Plan) -> io::Result<(Forwarding, OwnedFd)> {
        let (ours, daemons) = UnixDatagram::pair()?;
        let link = Arc::new(WardenLink(ours));
        let busy = BusyPorts::default();
        let forwarding =
            Forwarding::start(plan, self.namespace.clone(), self.socket_lister, link.clone(), busy.clone())?;
        let server = Server {
            link,
            dns: self.dns,
            names: Names::new(),
            catcher: self.catcher,
            gated: GatedPorts::new(busy),
            refusals: self.refusals,
            ports: forwarding.orders(),
        };
        let namespace = self.namespace;
        thread::spawn(move || sockets::enter(&namespace).and_then(|()| server.run()));
        Ok((forwarding, daemons.into()))
    }
}
