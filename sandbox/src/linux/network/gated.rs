//! The loopback ports at which the host has a database. Inside, they lead to the daemon and not to the host.

use std::collections::{BTreeMap, BTreeSet};
use std::net::TcpListener;

use super::relay::listen;

/// A port has no listeners while something else has it.
#[derive(Default)]
pub(super) struct GatedPorts(BTreeMap<u16, Vec<TcpListener>>);

impl GatedPorts {
    pub fn set(&mut self, ports: &BTreeSet<u16>) {
        self.0.retain(|port, _| ports.contains(port));
        for port in ports {
            self.0.entry(*port).or_default();
            self.listen_if_gated(*port);
        }
    }

    /// Gives whether the port is one of these.
    pub fn listen_if_gated(&mut self, port: u16) -> bool {
        let Some(listeners) = self.0.get_mut(&port) else { return false };
        if listeners.is_empty() {
            *listeners = listen(port).unwrap_or_default();
            listeners.retain(|listener| listener.set_nonblocking(true).is_ok());
        }
        true
    }

    pub fn contains(&self, port: u16) -> bool {
        self.0.contains_key(&port)
    }

    pub fn listeners(&self) -> impl Iterator<Item = &TcpListener> {
        self.0.values().flatten()
    }
}
