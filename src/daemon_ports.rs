//! Chooses the loopback ports of the proxy and the admin page, and listens on them.

use std::fs;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result, bail, ensure};
use garita_gate::Home;
use tokio::net::{TcpListener, TcpSocket};

const PROXY_PORT: u16 = 7467;
const ADMIN_PORT: u16 = 7468;
/// npm opens thousands of connections at once. The kernel lowers this to its own limit.
const PROXY_BACKLOG: u32 = 8192;
const ADMIN_BACKLOG: u32 = 128;
/// A port that the kernel picks for IPv4 may be taken in IPv6, so several are tried.
const ANY_PORT_ATTEMPTS: usize = 8;

/// The addresses that the person asked for. They are bound early, so that a busy port fails before anything changes.
pub struct Reservations {
    proxy: Option<Vec<TcpSocket>>,
    admin: Option<Vec<TcpSocket>>,
}

/// One port, on IPv4 and on IPv6 where the machine has both.
pub struct Port {
    pub address: SocketAddr,
    pub listeners: Vec<TcpListener>,
}

pub struct Ports {
    pub proxy: Port,
    pub admin: Port,
}

impl Reservations {
    pub fn new(proxy: Option<SocketAddr>, admin: Option<SocketAddr>) -> Result<Self> {
        if let Some(address) = proxy
            && address.port() != 0
        {
            ensure!(admin != Some(address), "the proxy and the admin page cannot share {address}");
        }
        Ok(Self { proxy: proxy.map(reserve).transpose()?, admin: admin.map(reserve).transpose()? })
    }

    /// Listens on what is reserved, and otherwise on the last daemon's port, the usual one, or any.
    pub fn listen(self, home: &Home) -> Result<Ports> {
        let is_chosen_here = self.proxy.is_none() && self.admin.is_none();
        let remembered = fs::read_to_string(home.ports()).unwrap_or_default();
        let mut last_ports = remembered.split_whitespace().filter_map(|port| port.parse().ok());
        let proxy = listen(self.proxy, last_ports.next(), PROXY_PORT, PROXY_BACKLOG)?;
        let admin = listen(self.admin, last_ports.next(), ADMIN_PORT, ADMIN_BACKLOG)?;
        if is_chosen_here {
            // Shells that ran `garita env` are tied to these. A full disk must not stop the daemon, though.
            let _ = fs::write(home.ports(), format!("{} {}\n", proxy.address.port(), admin.address.port()));
        }
        Ok(Ports { proxy, admin })
    }
}

fn reserve(address: SocketAddr) -> Result<Vec<TcpSocket>> {
    ensure!(address.ip().is_loopback(), "Garita listens only on loopback, and {address} is not");
    bind_both_families(address).with_context(|| format!("cannot listen on {address}"))
}

fn listen(reserved: Option<Vec<TcpSocket>>, last_port: Option<u16>, usual_port: u16, backlog: u32) -> Result<Port> {
    if let Some(sockets) = reserved {
        let address = sockets[0].local_addr()?;
        return listen_on(sockets, backlog).with_context(|| format!("cannot listen on {address}"));
    }
    // Only listening tells whether a port is free, since daemons that start together can all bind it.
    for port in last_port.into_iter().chain([usual_port]).chain([0; ANY_PORT_ATTEMPTS]) {
        if let Ok(sockets) = bind_both_families((Ipv4Addr::LOCALHOST, port).into())
            && let Ok(port) = listen_on(sockets, backlog)
        {
            return Ok(port);
        }
    }
    bail!("no loopback port is free")
}

fn listen_on(sockets: Vec<TcpSocket>, backlog: u32) -> io::Result<Port> {
    let address = sockets[0].local_addr()?;
    let listeners = sockets.into_iter().map(|socket| socket.listen(backlog)).collect::<io::Result<_>>()?;
    Ok(Port { address, listeners })
}

/// Also holds the port in the other family, or another program could answer for `localhost` there.
fn bind_both_families(address: SocketAddr) -> io::Result<Vec<TcpSocket>> {
    let first = bind(address)?;
    let other_ip: IpAddr = if address.is_ipv4() { Ipv6Addr::LOCALHOST.into() } else { Ipv4Addr::LOCALHOST.into() };
    match bind((other_ip, first.local_addr()?.port()).into()) {
        Ok(second) => Ok(vec![first, second]),
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => Err(error),
        // The machine does not have the other family.
        Err(_) => Ok(vec![first]),
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}
