//! The daemon's side of a confined session's network: it takes the connections that the warden has caught, explains
//! those that failed, and tells the warden which of the host's ports are open.

mod port_cards;
pub mod unserved;

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use garita_gate::{Entrypoint, Gate, SessionHandle};
use garita_policy::{HostPattern, Policy, Target};
use garita_proxy::{Proxy, UnknownProtocol};
use garita_sandbox::{NetworkEvent, NetworkLink, NetworkOrder};
use tokio::io::Interest;
use tokio::net::{TcpStream, UnixDatagram};
use tokio::sync::watch;

use port_cards::PortCards;
use unserved::{Cause, Unserved};

const PAUSE_AFTER_FAILED_RECEIVE: Duration = Duration::from_millis(50);

pub struct SessionNetwork {
    gate: Arc<Gate>,
    proxy: Arc<Proxy>,
    entrypoint: Arc<Entrypoint>,
    session: SessionHandle,
    link: NetworkLink,
    /// The link's socket again, through which the runtime learns that an event has come.
    readiness: UnixDatagram,
    unserved: Arc<Unserved>,
    cards: PortCards,
    /// What the warden was last told, or `None` if it has yet to be told.
    sent_policy: Option<String>,
    sent_listed: Option<BTreeSet<u16>>,
    sent_approved: Option<BTreeSet<u16>>,
    sent_gated: Option<BTreeSet<u16>>,
}

impl SessionNetwork {
    /// Serves the link until the session ends. The warden has its first orders when this returns.
    pub fn start(gate: Arc<Gate>, proxy: Arc<Proxy>, entrypoint: Arc<Entrypoint>, link: OwnedFd) -> io::Result<()> {
        let session = entrypoint.session().ok_or(io::ErrorKind::InvalidInput)?;
        let changes = gate.journal.changes();
        let link = NetworkLink::new(link)?;
        let mut network = Self {
            readiness: UnixDatagram::from_std(link.as_fd().try_clone_to_owned()?.into())?,
            link,
            unserved: Arc::new(Unserved::new(gate.clone())),
            cards: PortCards::new(gate.clone(), session.clone()),
            gate,
            proxy,
            entrypoint,
            session,
            sent_policy: None,
            sent_listed: None,
            sent_approved: None,
            sent_gated: None,
        };
        network.send_orders();
        tokio::spawn(network.run(changes));
        Ok(())
    }

    async fn run(mut self, mut changes: watch::Receiver<()>) {
        loop {
            tokio::select! {
                // A busy session must not delay a lock, and what it did just before its end is still logged.
                biased;
                _ = changes.changed() => self.send_orders(),
                () = self.cards.take_answer() => self.send_orders(),
                received = self.readiness.async_io(Interest::READABLE, || self.link.receive()) => match received {
                    Ok((event, connection)) => self.handle(event, connection),
                    // Most likely no descriptor was left for a connection, which is then closed.
                    Err(error) if !self.session.has_ended() => {
                        tracing::debug!("cannot hear a session's warden: {error}");
                        tokio::time::sleep(PAUSE_AFTER_FAILED_RECEIVE).await;
                    }
                    Err(_) => return,
                },
                () = self.session.ended() => return,
            }
        }
    }

    fn handle(&mut self, event: NetworkEvent, connection: Option<OwnedFd>) {
        match event {
            NetworkEvent::Connection(target) => {
                if let (Ok(target), Some(Ok(tcp))) = (Target::parse(&target, 443), connection.map(into_stream)) {
                    self.serve(tcp, target);
                }
            }
            NetworkEvent::UdpRefused(target) => self.report(Cause::Udp, &target),
            NetworkEvent::PortNotRedirected(target) => self.report(Cause::PortNotRedirected, &target),
            NetworkEvent::HostPortWanted(port) => {
                let is_own = self.gate.own_ports.list().contains(&port);
                self.report(if is_own { Cause::OwnPort } else { Cause::HostPort }, &format!("localhost:{port}"));
                if !is_own {
                    self.cards.ask(port);
                }
            }
            NetworkEvent::PortTaken(port) => self.cards.withdraw(port),
        }
    }

    fn serve(&self, tcp: TcpStream, target: Target) {
        let proxy = self.proxy.clone();
        let entrypoint = self.entrypoint.clone();
        let unserved = self.unserved.clone();
        let session = self.session.clone();
        tokio::spawn(async move {
            if let Err(UnknownProtocol(client)) = proxy.serve_direct(&entrypoint, tcp, &target).await {
                // A client that has sent its bytes and left cannot be found any more.
                let client = if client.is_identified() { client } else { Arc::new(session.as_client()) };
                unserved.report(&client, Cause::UnknownProtocol, &target);
            }
        });
    }

    fn report(&self, cause: Cause, target: &str) {
        if let Ok(target) = Target::parse(target, 443) {
            self.unserved.report(&self.session.as_client(), cause, &target);
        }
    }

    /// Sends what has changed. An order that cannot be sent is tried again at the next change.
    fn send_orders(&mut self) {
        let link = &self.link;
        let own_ports = BTreeSet::from_iter(self.gate.own_ports.list());
        let approved = self.cards.approved() - &own_ports;
        send_if_new(link, &mut self.sent_approved, approved, NetworkOrder::ApprovedPorts);

        // While the vault is locked, the last policy's ports stay as they are.
        let Ok(snapshot) = self.gate.secrets.snapshot() else { return };
        let policy = &snapshot.policy;
        let listed = &BTreeSet::from_iter(policy.sandbox.host_ports.iter().copied()) - &own_ports;
        send_if_new(link, &mut self.sent_gated, &policy.database_ports() - &own_ports, NetworkOrder::GatedPorts);
        send_if_new(link, &mut self.sent_listed, listed, NetworkOrder::ListedPorts);
        send_if_new(link, &mut self.sent_policy, policy.version.clone(), |_| {
            NetworkOrder::NamedHosts(named_hosts(policy))
        });
    }
}

fn send_if_new<T: Clone + PartialEq>(
    link: &NetworkLink,
    sent: &mut Option<T>,
    current: T,
    order: impl FnOnce(T) -> NetworkOrder,
) {
    if sent.as_ref() != Some(&current) && link.send(&order(current.clone())).is_ok() {
        *sent = Some(current);
    }
}

/// The host patterns that have a port or are an address.
pub fn named_hosts(policy: &Policy) -> Vec<String> {
    let is_address = |pattern: &HostPattern| pattern.exact().is_some_and(|host| host.ip().is_some());
    let patterns = policy.host_patterns().filter(|pattern| pattern.port.is_some() || is_address(pattern));
    patterns.map(|pattern| pattern.to_string()).collect()
}

pub fn into_stream(connection: OwnedFd) -> io::Result<TcpStream> {
    let connection = std::net::TcpStream::from(connection);
    connection.set_nonblocking(true)?;
    TcpStream::from_std(connection)
}
