//! The daemon's side of an attached machine: it serves the streams of one link. The relay is taken to be hostile.

pub mod answers;

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use garita_admin::next_missed_card;
use garita_gate::{Client, Gate, Machine, SessionHandle};
use garita_policy::{Code, Name, Refusal, ReportedId, ReportedSession, Target};
use garita_proxy::{Proxy, UnknownProtocol};
use garita_relay::{Arrival, Failure, Opening, Stream, send};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::sync::Notify;

use crate::session_network::unserved::{Cause, Unserved};
use answers::{News, Supplies};

struct Link {
    gate: Arc<Gate>,
    proxy: Arc<Proxy>,
    machine: Arc<Machine>,
    /// `None` once the link has dropped.
    sessions: Mutex<Option<HashMap<ReportedId, SessionHandle>>>,
    unserved: Unserved,
    is_followed: AtomicBool,
    is_ready: Arc<Notify>,
    /// An answer to `Prepare` is large, so only one is held at a time.
    preparing: tokio::sync::Mutex<()>,
}

/// Ends the link's sessions, however its task ends.
struct Disconnect(Arc<Link>);

/// Serves the link until it ends, and gives the reason. `is_ready` is notified when the relay takes commands.
pub async fn serve(
    gate: Arc<Gate>,
    proxy: Arc<Proxy>,
    machine: Arc<Machine>,
    socket: UnixStream,
    is_ready: Arc<Notify>,
) -> String {
    let link = Arc::new(Link {
        unserved: Unserved::new(gate.clone()),
        gate,
        proxy,
        machine,
        sessions: Mutex::new(Some(HashMap::new())),
        is_followed: AtomicBool::new(false),
        is_ready,
        preparing: tokio::sync::Mutex::default(),
    });
    let _disconnect = Disconnect(link.clone());
    let serve_stream = move |stream| {
        let link = link.clone();
        async move {
            // The stream closes, and that is all that an honest relay needs to know.
            let _ = link.serve_stream(stream).await;
        }
    };
    garita_relay::serve(socket, serve_stream).await.to_string()
}

impl Link {
    async fn serve_stream(self: Arc<Self>, mut stream: Stream) -> io::Result<()> {
        match Opening::receive(&mut stream).await? {
            Opening::Follow => self.follow(stream).await?,
            Opening::Prepare { scope, known_files } => self.prepare(stream, scope, known_files).await?,
            Opening::Session(report) => self.hold_session(stream, report).await?,
            Opening::Connection { session, opener, arrival } => {
                let client = self.session(session)?.reported_client(&opener);
                Box::pin(self.serve_connection(client, stream, arrival)).await?;
            }
            Opening::Unserved { session, failure, target } => {
                let cause = match failure {
                    Failure::Udp => Cause::Udp,
                    Failure::PortNotRedirected => Cause::PortNotRedirected,
                    Failure::HostPort => Cause::FarHostPort,
                };
                self.unserved.report(&self.session(session)?.as_client(), cause, &parse_target(&target)?);
            }
        }
        Ok(())
    }

    async fn follow(&self, mut stream: Stream) -> io::Result<()> {
        if self.is_followed.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        self.is_ready.notify_one();
        let mut changes = self.gate.journal.changes();
        let mut last = None;
        loop {
            let news = News::of(&self.gate, &self.machine.lending);
            if last.as_ref() != Some(&news) {
                send(&mut stream, &news).await?;
                last = Some(news);
            }
            changes.changed().await.map_err(io::Error::other)?;
        }
    }

    async fn prepare(
        &self,
        mut stream: Stream,
        scope: Option<Vec<Name>>,
        known_files: Option<String>,
    ) -> io::Result<()> {
        let _one_at_a_time = self.preparing.lock().await;
        let gate = self.gate.clone();
        let machine = self.machine.clone();
        let gather = move || Supplies::gather(&gate, &machine.lending, scope.as_deref(), known_files.as_deref());
        let supplies = tokio::task::spawn_blocking(gather).await?;
        send(&mut stream, &supplies.map_err(|error| format!("{error:#}"))).await
    }

    async fn hold_session(&self, mut stream: Stream, report: ReportedSession) -> io::Result<()> {
        let id = report.id;
        let started = self.start_session(report);
        let sent = send(&mut stream, &started).await;
        if started.is_err() {
            return sent;
        }
        let session = self.session(id)?;
        let (mut input, mut output) = tokio::io::split(stream);
        let ring_for_cards = async {
            let mut announced = HashSet::new();
            while next_missed_card(&self.gate, &session, &mut announced).await {
                let _ = send(&mut output, &()).await;
            }
        };
        // A stream that merely closes may be the first sign of a link that has dropped.
        let has_exited = tokio::select! {
            byte = input.read_u8() => byte.is_ok(),
            () = ring_for_cards => false,
        };
        let mut sessions = self.sessions();
        match sessions.as_mut().and_then(|sessions| sessions.remove(&id)) {
            Some(session) if has_exited => self.gate.sessions.end_far(&session),
            Some(session) => self.gate.sessions.disconnect_far(&session),
            None => {}
        }
        Ok(())
    }

    fn start_session(&self, report: ReportedSession) -> Result<(), Refusal> {
        let id = report.id;
        let mut sessions = self.sessions();
        let Some(sessions) = sessions.as_mut().filter(|sessions| !sessions.contains_key(&id)) else {
            return Err(Code::BadRequest.because("This process has a session already."));
        };
        sessions.insert(id, self.gate.start_far_session(&self.machine, report)?);
        Ok(())
    }

    async fn serve_connection(&self, client: Client, stream: Stream, arrival: Arrival) -> io::Result<()> {
        let proxy = self.proxy.clone();
        let stream = Box::new(stream);
        match arrival {
            Arrival::ProxyPort => proxy.serve_relayed(client, stream).await,
            Arrival::Connect(target) => proxy.serve_relayed_connect(client, stream, parse_target(&target)?).await,
            Arrival::Direct(target) => {
                let target = parse_target(&target)?;
                if let Err(UnknownProtocol(client)) = proxy.serve_relayed_direct(client, stream, &target).await {
                    self.unserved.report(&client, Cause::UnknownProtocol, &target);
                }
            }
        }
        Ok(())
    }

    /// Only this link's own sessions can be named.
    fn session(&self, id: ReportedId) -> io::Result<SessionHandle> {
        let session = self.sessions().as_ref().and_then(|sessions| sessions.get(&id).cloned());
        Ok(session.ok_or(io::ErrorKind::NotFound)?)
    }

    fn sessions(&self) -> MutexGuard<'_, Option<HashMap<ReportedId, SessionHandle>>> {
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Disconnect {
    fn drop(&mut self) {
        let sessions = self.0.sessions().take();
        for session in sessions.unwrap_or_default().values() {
            self.0.gate.sessions.disconnect_far(session);
        }
    }
}

fn parse_target(authority: &str) -> io::Result<Target> {
    Target::parse(authority, 443).map_err(io::Error::other)
}
