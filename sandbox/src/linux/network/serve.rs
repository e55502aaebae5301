//! The thread inside the session's network: it answers lookups, and passes connections and refusals to the daemon.

use std::io;
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};

use super::catch::Catcher;
use super::dns::Query;
use super::gated::GatedPorts;
use super::names::Names;
use super::ports::PortOrder;
use super::refusals::{Refusals, Refused};
use crate::link::{NetworkEvent, NetworkOrder, WardenLink};

/// The largest DNS message over UDP. A longer query's question still fits.
const QUERY_BYTES: usize = 512;
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);

pub(super) struct Server {
    pub link: Arc<WardenLink>,
    pub dns: UdpSocket,
    pub names: Names,
    pub catcher: Catcher,
    pub gated: GatedPorts,
    pub refusals: Refusals,
    pub ports: Sender<PortOrder>,
}

/// What has something to read.
#[derive(Clone, Copy)]
enum Source {
    Link,
    Dns,
    Refusals(usize),
    Listener(usize),
}

impl Server {
    /// Runs until the warden exits.
    pub fn run(mut self) -> io::Result<()> {
        loop {
            for source in self.wait()? {
                match source {
                    // The orders that came before a lookup must count for it, so they are all read first.
                    Source::Link => {
                        self.obey();
                        break;
                    }
                    Source::Dns => self.answer_lookup(),
                    Source::Refusals(index) => self.report_refusal(index),
                    Source::Listener(index) => {
                        if let Some(listener) = self.listeners().nth(index) {
                            self.hand_over(listener);
                        }
                    }
                }
            }
        }
    }

    fn wait(&self) -> io::Result<Vec<Source>> {
        let mut sources = vec![(Source::Link, self.link.0.as_fd())];
        for (index, raw) in self.refusals.0.iter().enumerate() {
            sources.push((Source::Refusals(index), raw.socket.as_fd()));
        }
        for (index, listener) in self.listeners().enumerate() {
            sources.push((Source::Listener(index), listener.as_fd()));
        }
        // It comes last, since a lookup can change the listeners' order.
        sources.push((Source::Dns, self.dns.as_fd()));

        let mut polled: Vec<PollFd> = sources.iter().map(|(_, socket)| PollFd::new(socket, PollFlags::IN)).collect();
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, None))?;
        let ready = sources.iter().zip(&polled).filter(|(_, polled)| !polled.revents().is_empty());
        Ok(ready.map(|((source, _), _)| *source).collect())
    }

    fn listeners(&self) -> impl Iterator<Item = &TcpListener> {
        self.catcher.listeners().chain(self.gated.listeners())
    }

    fn obey(&mut self) {
        match self.link.receive() {
            Ok(NetworkOrder::NamedHosts(patterns)) => {
                self.catcher.set_named_hosts(patterns.iter().filter_map(|pattern| pattern.parse().ok()).collect());
            }
            Ok(NetworkOrder::ListedPorts(ports)) => self.tell_ports(PortOrder::Listed(ports)),
            Ok(NetworkOrder::ApprovedPorts(ports)) => self.tell_ports(PortOrder::Approved(ports)),
            Ok(NetworkOrder::GatedPorts(ports)) => {
                self.tell_ports(PortOrder::Gated(ports.clone()));
                self.gated.set(&ports);
            }
            Err(_) => {}
        }
    }

    fn answer_lookup(&mut self) {
        let mut packet = [0; QUERY_BYTES];
        let Ok((length, client)) = self.dns.recv_from(&mut packet) else { return };
        let Some(query) = Query::parse(&packet[..length]) else { return };
        let address = query.host.as_ref().and_then(|host| self.names.address_of(host));
        if let (Some(host), Some(address)) = (&query.host, address) {
            self.catcher.expect(host, address);
        }
        // A client whose reply is lost asks again.
        let _ = self.dns.send_to(&query.reply(address), client);
    }

    fn hand_over(&self, listener: &TcpListener) {
        match listener.accept() {
            Ok((connection, _)) => {
                let target = match connection.local_addr() {
                    Ok(SocketAddr::V4(dialled)) if !dialled.ip().is_loopback() => {
                        self.names.target_at(dialled).to_string()
                    }
                    Ok(dialled) if self.gated.contains(dialled.port()) => format!("localhost:{}", dialled.port()),
                    _ => return,
                };
                self.link.send(&NetworkEvent::Connection(target), &[connection.as_fd()]);
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            // Most likely no descriptor is left. The connection stays queued until one is.
            Err(_) => std::thread::sleep(PAUSE_AFTER_FAILED_ACCEPT),
        }
    }

    fn report_refusal(&mut self, index: usize) {
        let target = |dialled| self.names.target_at(dialled).to_string();
        match self.refusals.0[index].read() {
            Some(Refused::Tcp(dialled)) if dialled.ip().is_loopback() => {
                // A gated port may have been taken when its order came.
                let is_gated = self.gated.listen_if_gated(dialled.port());
                if !is_gated {
                    self.tell_ports(PortOrder::Refused(dialled.port()));
                }
            }
            Some(Refused::Tcp(dialled)) if !self.catcher.redirects_every_port() => {
                self.link.send(&NetworkEvent::PortNotRedirected(target(dialled)), &[]);
            }
            // On loopback it is most often a late reply to one of the session's own clients.
            Some(Refused::Udp(dialled)) if !dialled.ip().is_loopback() => {
                self.link.send(&NetworkEvent::UdpRefused(target(dialled)), &[]);
            }
            _ => {}
        }
    }

    fn tell_ports(&self, order: PortOrder) {
        // It fails only once the session has ended.
        let _ = self.ports.send(order);
    }
}
