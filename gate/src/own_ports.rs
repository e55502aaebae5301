//! The loopback ports on which Garita itself listens. No agent may reach them through the gate.

use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::Arc;

use garita_policy::{Code, Refusal};
use parking_lot::Mutex;
use rustix::io::Errno;

#[derive(Clone, Default)]
pub struct OwnPorts(Arc<Mutex<Vec<u16>>>);

/// Keeps one port in the list until it is dropped.
pub struct OwnPort {
    port: u16,
    ports: OwnPorts,
}

impl OwnPorts {
    pub fn add(&self, port: u16) -> OwnPort {
        self.0.lock().push(port);
        OwnPort { port, ports: self.clone() }
    }

    pub fn list(&self) -> Vec<u16> {
        self.0.lock().clone()
    }

    pub(crate) fn check(&self, address: SocketAddr) -> Result<(), Refusal> {
        let ip = address.ip().to_canonical();
        if (ip.is_loopback() || ip.is_unspecified()) && self.0.lock().contains(&address.port()) {
            return Err(Code::Policy.because("Garita's own ports are never reachable through it."));
        }
        Ok(())
    }
}

impl Drop for OwnPort {
    fn drop(&mut self) {
        let mut ports = self.ports.0.lock();
        if let Some(index) = ports.iter().position(|port| *port == self.port) {
            ports.swap_remove(index);
        }
    }
}

/// Refuses each of this machine's addresses.
pub(crate) fn check_not_this_machine(ip: IpAddr) -> Result<(), Refusal> {
    let ip = ip.to_canonical();
    // Only an address of its own can be bound.
    let is_foreign = !ip.is_loopback()
        && UdpSocket::bind((ip, 0)).is_err_and(|error| {
            error.kind() == ErrorKind::AddrNotAvailable
                || error.raw_os_error() == Some(Errno::AFNOSUPPORT.raw_os_error())
        });
    if is_foreign {
        return Ok(());
    }
    Err(Code::Policy
        .because("A session on an attached machine cannot reach the ports of the machine that has the vault."))
}
