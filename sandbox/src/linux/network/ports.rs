//! The two ways through the network's wall: the session's servers appear on the host, and some host ports inside.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::busy::BusyPorts;
use super::listeners::{LOOPBACKS, listening, socket_lister};
use super::relay::{Relay, listen};
use super::sockets;
use crate::link::{NetworkEvent, WardenLink};
use crate::{Context, Plan};

/// Soon enough for a browser that a dev server has just opened.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_SHOWN_PORTS: usize = 256;

pub(super) enum PortOrder {
    Listed(BTreeSet<u16>),
    Approved(BTreeSet<u16>),
    Gated(BTreeSet<u16>),
    /// A client inside has found nothing at this loopback port.
    Refused(u16),
    Stop,
}

/// Dropping it frees the host's ports. That cannot be left to the warden's exit, for which `run` does not wait.
pub(in crate::os) struct Forwarding {
    orders: Sender<PortOrder>,
    thread: Option<JoinHandle<io::Result<()>>>,
}

struct Ports {
    namespace: Arc<OwnedFd>,
    inside_lister: OwnedFd,
    host_lister: OwnedFd,
    link: Arc<WardenLink>,
    busy: BusyPorts,
    /// Garita's own ports, which are carried in neither direction.
    reserved: BTreeSet<u16>,
    /// Nor are these, at which the warden itself listens inside.
    gated: BTreeSet<u16>,
    listed: BTreeSet<u16>,
    approved: BTreeSet<u16>,
    /// The session's ports that appear on the host.
    shown: HashMap<u16, Relay>,
    /// The host's ports that appear inside.
    opened: HashMap<u16, Relay>,
    /// The ports that the daemon has been told are wanted.
    wanted: BTreeSet<u16>,
}

impl Forwarding {
    /// The plan's host ports are open when it returns, and the host's other ports are busy.
    pub(super) fn start(
        plan: &Plan,
        namespace: Arc<OwnedFd>,
        inside_lister: OwnedFd,
        link: Arc<WardenLink>,
        busy: BusyPorts,
    ) -> io::Result<Self> {
        let mut ports = Ports {
            namespace,
            inside_lister,
            host_lister: socket_lister()?,
            link,
            busy,
            reserved: plan.reserved_ports.iter().copied().chain([plan.proxy_port]).collect(),
            listed: plan.host_ports.iter().copied().collect(),
            approved: BTreeSet::new(),
            gated: BTreeSet::new(),
            shown: HashMap::new(),
            opened: HashMap::new(),
            wanted: BTreeSet::new(),
        };
        for &port in &plan.host_ports {
            ports.open(port).context(format_args!("cannot open port {port}"))?;
        }
        ports.mark_busy(&ports.in_use_on_host()?, &HashMap::new())?;
        let (orders, received) = channel();
        Ok(Self { orders, thread: Some(thread::spawn(move || ports.keep_up(&received))) })
    }

    pub(super) fn orders(&self) -> Sender<PortOrder> {
        self.orders.clone()
    }
}

impl Drop for Forwarding {
    fn drop(&mut self) {
        let _ = self.orders.send(PortOrder::Stop);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

impl Ports {
    fn keep_up(mut self, orders: &Receiver<PortOrder>) -> io::Result<()> {
        loop {
            let mut refused = BTreeSet::new();
            for order in orders.recv_timeout(POLL_INTERVAL).into_iter().chain(orders.try_iter()) {
                match order {
                    PortOrder::Listed(ports) => self.listed = ports,
                    PortOrder::Approved(ports) => self.approved = ports,
                    PortOrder::Gated(ports) => self.gated = ports,
                    PortOrder::Refused(port) => {
                        refused.insert(port);
                    }
                    PortOrder::Stop => return Ok(()),
                }
            }
            // This comes first, or a port that has just been closed would be taken for one of the session's servers.
            self.close_host_ports();
            let inside = listening(&self.inside_lister)?;
            self.show_on_host(&inside);
            self.open_host_ports(&inside);
            // This comes after `show_on_host`, or a server that restarts would find its own port busy.
            let on_host = self.in_use_on_host()?;
            // It is tried again in the next round.
            let _ = self.mark_busy(&on_host, &inside);
            self.report_wanted(refused, &inside, &on_host);
        }
    }

    fn close_host_ports(&mut self) {
        let is_closed = |port: &u16, _: &mut Relay| {
            self.gated.contains(port) || !(self.listed.contains(port) || self.approved.contains(port))
        };
        for (_, relay) in self.opened.extract_if(is_closed) {
            relay.cut_connections();
        }
    }

    /// Listens on the host at each port where the session listens.
    fn show_on_host(&mut self, inside: &HashMap<u16, Vec<SocketAddr>>) {
        self.shown.retain(|port, _| inside.contains_key(port) && !self.gated.contains(port));
        for (port, addresses) in inside {
            let is_taken = self.reserved.contains(port) || self.gated.contains(port) || self.opened.contains_key(port);
            let is_due = !is_taken && !self.shown.contains_key(port) && self.shown.len() < MAX_SHOWN_PORTS;
            if is_due && let Ok(listeners) = listen(*port) {
                self.shown.insert(*port, Relay::start(listeners, addresses.clone(), Some(self.namespace.clone())));
            }
        }
    }

    /// A port that one of the session's own servers has is opened once that server has gone.
    fn open_host_ports(&mut self, inside: &HashMap<u16, Vec<SocketAddr>>) {
        for port in &(&self.listed | &self.approved) - &self.gated {
            if !self.reserved.contains(&port) && !self.opened.contains_key(&port) && !inside.contains_key(&port) {
                // It is tried again in the next round.
                let _ = self.open(port);
            }
        }
    }

    fn open(&mut self, port: u16) -> io::Result<()> {
        let listeners = sockets::inside(&self.namespace, || self.busy.listen(port))?;
        let addresses = LOOPBACKS.map(|ip| SocketAddr::new(ip, port));
        self.opened.insert(port, Relay::start(listeners, addresses.into(), None));
        Ok(())
    }

    fn in_use_on_host(&self) -> io::Result<BTreeSet<u16>> {
        let mut on_host = listening(&self.host_lister)?;
        on_host.retain(|_, addresses| addresses.iter().any(|address| LOOPBACKS.contains(&address.ip())));
        Ok(on_host.into_keys().collect())
    }

    fn mark_busy(&self, on_host: &BTreeSet<u16>, inside: &HashMap<u16, Vec<SocketAddr>>) -> io::Result<()> {
        // The session's init listens at the proxy's port itself.
        let mut ports = on_host - &self.reserved;
        ports.retain(|port| !inside.contains_key(port) && !self.opened.contains_key(port));
        self.busy.set(&ports, &self.namespace)
    }

    fn report_wanted(
        &mut self,
        mut refused: BTreeSet<u16>,
        inside: &HashMap<u16, Vec<SocketAddr>>,
        on_host: &BTreeSet<u16>,
    ) {
        for port in self.wanted.extract_if(.., |port| inside.contains_key(port)) {
            self.link.send(&NetworkEvent::PortTaken(port), &[]);
        }
        // A client of the session's own server is often refused at one loopback address before it tries the other.
        refused.retain(|port| !inside.contains_key(port) && !self.opened.contains_key(port));
        for &port in refused.intersection(on_host) {
            self.wanted.insert(port);
            self.link.send(&NetworkEvent::HostPortWanted(port), &[]);
        }
    }
}
