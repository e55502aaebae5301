//! Takes the connections of the shared port or of one session, and finds the process behind each.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use garita_caller::{Owners, Relative, Unidentified, ancestry};
use garita_policy::{Refusal, ReportedOpener};
use garita_relay::{Arrival, Failure, Opening};
use garita_sandbox::{NetworkEvent, NetworkLink, NetworkOrder};
use tokio::io::Interest;
use tokio::net::{TcpListener, TcpStream, UnixDatagram};

use super::carry;
use super::sessions::{self, describe, unidentified};
use super::state::{Relay, Session};
use crate::attachment::answers::News;
use crate::session_network::into_stream;

/// Accepting fails again at once for as long as no descriptor is left.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(super) struct Listener {
    relay: Arc<Relay>,
    owners: Arc<Owners>,
    /// The shared port has none.
    session: Option<Session>,
}

impl Listener {
    pub fn shared(relay: Arc<Relay>, owners: Owners) -> Self {
        Self { relay, owners: Arc::new(owners), session: None }
    }

    pub fn of_session(relay: Arc<Relay>, owners: Owners, session: Session) -> Self {
        Self { relay, owners: Arc::new(owners), session: Some(session) }
    }

    pub async fn serve(self, listener: TcpListener) {
        loop {
            match listener.accept().await {
                Ok((tcp, _)) => {
                    tokio::spawn(self.clone().serve_proxy_client(tcp));
                }
                Err(_) => tokio::time::sleep(PAUSE_AFTER_ERROR).await,
            }
        }
    }

    /// Takes what the warden of a confined session has caught, and keeps its orders up to date.
    pub async fn serve_network(self, link: NetworkLink) -> io::Result<()> {
        let readiness = UnixDatagram::from_std(link.as_fd().try_clone_to_owned()?.into())?;
        let mut news = self.relay.news.subscribe();
        news.mark_changed();
        loop {
            tokio::select! {
                biased;
                Ok(()) = news.changed() => self.send_orders(&link),
                received = readiness.async_io(Interest::READABLE, || link.receive()) => match received {
                    Ok((event, connection)) => {
                        tokio::spawn(self.clone().handle(event, connection.map(into_stream).and_then(Result::ok)));
                    }
                    Err(_) => tokio::time::sleep(PAUSE_AFTER_ERROR).await,
                },
            }
        }
    }

    /// While the vault is locked, the last policy's ports stay as they are.
    pub fn send_orders(&self, link: &NetworkLink) {
        if let News::Unlocked { named_hosts, host_ports, database_ports } = &*self.relay.news.borrow() {
            let own_port = BTreeSet::from([self.relay.proxy_address.port()]);
            let _ = link.send(&NetworkOrder::GatedPorts(database_ports - &own_port));
            let _ = link.send(&NetworkOrder::ListedPorts(host_ports - &own_port));
            let _ = link.send(&NetworkOrder::NamedHosts(named_hosts.clone()));
        }
    }

    async fn serve_proxy_client(self, tcp: TcpStream) -> io::Result<()> {
        tcp.set_nodelay(true)?;
        match self.identify(&tcp).await {
            Ok((session, opener)) => carry::from_proxy_port(&self.relay, &session, opener, tcp).await,
            Err(refusal) => carry::refuse(tcp, &refusal).await,
        }
    }

    async fn handle(self, event: NetworkEvent, connection: Option<TcpStream>) -> Option<()> {
        let session = self.session.as_ref()?.id;
        let (failure, target) = match event {
            NetworkEvent::Connection(target) => {
                let tcp = connection?;
                tcp.set_nodelay(true).ok()?;
                let (_, opener) = self.identify(&tcp).await.ok()?;
                let opening = Opening::Connection { session, opener, arrival: Arrival::Direct(target) };
                return carry::from_network(&self.relay, &opening, tcp).await.ok();
            }
            NetworkEvent::UdpRefused(target) => (Failure::Udp, target),
            NetworkEvent::PortNotRedirected(target) => (Failure::PortNotRedirected, target),
            NetworkEvent::HostPortWanted(port) => (Failure::HostPort, format!("localhost:{port}")),
            NetworkEvent::PortTaken(_) => return None,
        };
        self.relay.open(&Opening::Unserved { session, failure, target }).await.ok()?;
        Some(())
    }

    async fn identify(&self, tcp: &TcpStream) -> Result<(Session, ReportedOpener), Refusal> {
        // On Linux nothing outside a confined session can reach its listener.
        let is_private = cfg!(target_os = "linux") && self.session.as_ref().is_some_and(|session| session.confined);
        let ancestors = match self.ancestry_of_owner(tcp).await {
            Err(Unidentified::NoOwner) if is_private => Vec::new(),
            other => other.map_err(unidentified)?,
        };
        let session = match &self.session {
            None => sessions::around(&self.relay, &ancestors).await?,
            Some(session) if is_private || ancestors.last().is_some_and(|top| top.process == session.root) => {
                session.clone()
            }
            Some(_) => return Err(unidentified("the process is not in the tree of the session whose port it used")),
        };
        let agent = ancestors.iter().rev().find_map(Relative::agent).map(|agent| agent.command.clone());
        Ok((session, ReportedOpener { process: garita_caller::named_process(&ancestors).map(describe), agent }))
    }

    /// It fails for a connection of another user's.
    async fn ancestry_of_owner(&self, tcp: &TcpStream) -> Result<Vec<Relative>, Unidentified> {
        let client = tcp.peer_addr()?;
        let server = tcp.local_addr()?;
        let owners = self.owners.clone();
        let root = self.session.as_ref().map(|session| session.root);
        let search = move || {
            let owner = match owners.same_as_last(client, server) {
                Some(owner) => owner,
                None => owners.search(client, server, root.map(|root| root.pid))?,
            };
            Ok(ancestry(owner, root))
        };
        tokio::task::spawn_blocking(search).await.map_err(io::Error::from)?
    }
}
