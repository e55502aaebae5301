//! The listeners for connections to addresses other than loopback. Each connection's local address is the one dialled.

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4, TcpListener};

use garita_policy::{Host, HostPattern};

use super::firewall::Firewall;
use super::routes::SECOND_ADDRESS;
use super::sockets::set_option;

/// The session may not bind a port this low, so it loses none.
pub(super) const REDIRECTED_TO: SocketAddrV4 = SocketAddrV4::new(SECOND_ADDRESS, 1);
const USUAL_PORTS: [u16; 3] = [22, 80, 443];
/// Half of the usual limit on open files.
const MAX_LISTENERS: usize = 512;

pub(super) struct Catcher {
    /// If the kernel redirects every port there is one listener. Otherwise each address and port needs its own.
    redirects_every_port: bool,
    /// The one whose host was looked up longest ago comes first.
    listeners: VecDeque<(SocketAddrV4, TcpListener)>,
    named_hosts: Vec<HostPattern>,
    _firewall: Option<Firewall>,
}

impl Catcher {
    pub fn new() -> Self {
        let firewall = Firewall::open().ok();
        let mut listeners = VecDeque::new();
        if let Some(firewall) = &firewall {
            if let Ok(listener) = redirect_every_port(firewall) {
                listeners.push_back((REDIRECTED_TO, listener));
            }
            // Without this rule, UDP still goes nowhere.
            let _ = firewall.reject_udp();
        }
        Self { redirects_every_port: !listeners.is_empty(), listeners, named_hosts: Vec::new(), _firewall: firewall }
    }

    pub fn redirects_every_port(&self) -> bool {
        self.redirects_every_port
    }

    pub fn listeners(&self) -> impl Iterator<Item = &TcpListener> {
        self.listeners.iter().map(|(_, listener)| listener)
    }

    pub fn set_named_hosts(&mut self, patterns: Vec<HostPattern>) {
        let exact_hosts: Vec<Host> = patterns.iter().filter_map(HostPattern::exact).collect();
        self.named_hosts = patterns;
        // No lookup comes before a connection to an address.
        for host in exact_hosts {
            if let Some(IpAddr::V4(address)) = host.ip() {
                self.expect(&host, address);
            }
        }
    }

    /// Gets ready for connections to a host, which the session knows by this address.
    pub fn expect(&mut self, host: &Host, address: Ipv4Addr) {
        if self.redirects_every_port || address.is_loopback() || address.is_unspecified() {
            return;
        }
        let patterns = self.named_hosts.iter().filter(|pattern| pattern.matches_host(host));
        let ports: Vec<u16> = patterns.filter_map(|pattern| pattern.port).chain(USUAL_PORTS).collect();
        for port in ports {
            self.keep_listening(SocketAddrV4::new(address, port));
        }
    }

    fn keep_listening(&mut self, address: SocketAddrV4) {
        let index = self.listeners.iter().position(|(own, _)| *own == address);
        if let Some(entry) = index.and_then(|index| self.listeners.remove(index)) {
            self.listeners.push_back(entry);
        } else if let Ok(listener) = listen(address) {
            self.listeners.push_back((address, listener));
        }
        if self.listeners.len() > MAX_LISTENERS {
            self.listeners.pop_front();
        }
    }
}

fn redirect_every_port(firewall: &Firewall) -> io::Result<TcpListener> {
    let listener = listen(REDIRECTED_TO)?;
    let on: libc::c_int = 1;
    // SAFETY: this option takes an `int`.
    unsafe { set_option(&listener, libc::SOL_IP, libc::IP_TRANSPARENT, &on) }?;
    firewall.redirect_tcp(REDIRECTED_TO)?;
    Ok(listener)
}

fn listen(address: SocketAddrV4) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(address)?;
    // Package managers open more connections at once than the usual queue holds.
    rustix::net::listen(&listener, i32::MAX)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}
