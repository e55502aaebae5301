//! The loopback ports at which the host has a database. Inside, they lead to the daemon and not to the host.

use std::collections::{BTreeMap, BTreeSet};
use std::net::TcpListener;

use super::busy::BusyPorts;

pub(super) struct GatedPorts {
    /// A port has no listeners while something else has it.
    ports: BTreeMap<u16, Vec<TcpListener>>,
    busy: BusyPorts,
}

impl GatedPorts {
    pub fn new(busy: BusyPorts) -> Self {
        Self { ports: BTreeMap::new(), busy }
    }

    pub fn set(&mut self, ports: &BTreeSet<u16>) {
        self.ports.retain(|port, _| ports.contains(port));
        for port in ports {
            self.ports.entry(*port).or_default();
            self.listen_if_gated(*port);
        }
    }

    /// Gives whether the port is one of these.
    pub fn listen_if_gated(&mut self, port: u16) -> bool {
        let Some(listeners) = self.ports.get_mut(&port) else { return false };
        if listeners.is_empty() {
            *listeners = self.busy.listen(port).unwrap_or_default();
            listeners.retain(|listener| listener.set_nonblocking(true).is_ok());
        }
        true
    }

    pub fn contains(&self, port: u16) -> bool {
        self.ports.contains_key(&port)
    }

    pub fn listeners(&self) -> impl Iterator<Item = &TcpListener> {
        self.ports.values().flatten()
    }
}
