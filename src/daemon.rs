//! `garita serve`: wires the gate to its channels and its surfaces.

use std::fs;
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use garita_admin::Page;
use garita_admin::protocol::{Exports, ReviewScope};
use garita_gate::{BootClock, Entrypoint, Gate, Home, Machine, SessionHandle, Snapshot};
use garita_policy::{Name, Secret};
use garita_postgres::Postgres;
use garita_proxy::{PostgresChannel, Proxy};
use rustix::process::{Resource, Rlimit};
use tokio::net::{TcpListener, UnixListener, UnixStream};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use crate::cli::Serve;
use crate::client::{Client, LOG_ALTERED_WARNING};
use crate::daemon_ports::{Ports, Reservations};
use crate::desktop_probe::DesktopProbe;
use crate::review_cards::ReviewCards;
use crate::reviews::{Reviews, heading};
use crate::session_network::SessionNetwork;
use crate::{attachment, console, daemon_lock, exports, public};

/// More would only cost memory: no agent's traffic fills these.
const MAX_WORKERS: usize = 4;
/// For macOS, which reports no hard limit on open files and refuses a soft one above this.
const DEFAULT_MAX_OPEN_FILES: u64 = 24576;

struct Daemon {
    home: Home,
    gate: Arc<Gate>,
    proxy: Arc<Proxy>,
    review_cards: Arc<ReviewCards>,
    proxy_address: SocketAddr,
    admin_address: SocketAddr,
    runtime: Handle,
    desktop: DesktopProbe,
    stopping: Notify,
}

pub fn serve(client: Client, options: Serve) -> Result<()> {
    if options.detach {
        garita_sandbox::close_inherited_descriptors(None);
        rustix::process::setsid()?;
    }
    garita_sandbox::forbid_inspection()?;
    raise_open_file_limit();
    trace_own_crates();

    client.create_vault_if_missing()?;
    // Held until the process is gone, since threads may write to the log up to then.
    std::mem::forget(daemon_lock::acquire(&client.home)?);
    let runtime = build_runtime()?;
    let result = runtime.block_on(run(client, options));
    // A dialog may still be open.
    runtime.shutdown_timeout(Duration::from_millis(100));
    result
}

async fn run(client: Client, options: Serve) -> Result<()> {
    let home = client.home.clone();
    let reservations = Reservations::new(options.listen, options.admin_listen)?;
    let gate = open_gate(client)?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;

    let control = listen_for_commands(&home.control_socket())?;
    let ports = reservations.listen(&home)?;
    let _own_ports = [gate.own_ports.add(ports.proxy.address.port()), gate.own_ports.add(ports.admin.address.port())];
    let daemon = Daemon::start(home, gate, ports, control)?;
    let state = if daemon.gate.secrets.snapshot().is_ok() { "unlocked" } else { "locked" };
    console::tell(format!(
        "{state}; the proxy is at http://{}, the admin page at http://localhost:{}",
        daemon.proxy_address,
        daemon.admin_address.port()
    ));

    tokio::select! {
        () = daemon.stopping.notified() => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    let _ = fs::remove_file(daemon.home.control_socket());
    daemon.gate.close();
    Ok(())
}

/// Unlocks the vault if the passphrase is at hand. It takes the client, so that the client's copy of that is wiped.
fn open_gate(client: Client) -> Result<Arc<Gate>> {
    let passphrase = client.passphrase.known()?;
    let gate = Gate::open(&client.home, Arc::new(BootClock))?;
    if let Some(passphrase) = passphrase {
        match gate.secrets.unlock(&Secret::new(passphrase)) {
            Ok(authority) if authority.log_was_altered => console::tell(LOG_ALTERED_WARNING),
            Ok(_) => {}
            Err(error) => {
                gate.close();
                return Err(error.into());
            }
        }
    }
    Ok(gate)
}

pub fn listen_for_commands(socket: &Path) -> Result<UnixListener> {
    // A daemon that was killed leaves its socket behind.
    let _ = fs::remove_file(socket);
    let listener = UnixListener::bind(socket).with_context(|| format!("cannot listen on {}", socket.display()))?;
    fs::set_permissions(socket, fs::Permissions::from_mode(0o600))?;
    Ok(listener)
}

impl Daemon {
    fn start(home: Home, gate: Arc<Gate>, ports: Ports, control: UnixListener) -> Result<Arc<Self>> {
        let ssh_gate = gate.clone();
        let serve_ssh = move |client, target, stream| garita_ssh::serve(ssh_gate.clone(), client, target, stream);
        let postgres = Postgres::new(gate.clone());
        let serve_postgres: Box<PostgresChannel> =
            Box::new(move |client, dialled, stream| Box::pin(postgres.clone().serve(client, dialled, stream)));
        let proxy = Proxy::new(gate.clone(), home.path().into(), Box::new(serve_ssh), serve_postgres);
        for listener in ports.proxy.listeners {
            tokio::spawn(proxy.clone().serve(listener, Arc::new(Entrypoint::shared()?)));
        }
        tokio::spawn(garita_notifier::run(gate.clone()));
        tokio::spawn(garita_export::run(gate.clone()));
        tokio::spawn(release_memory_after_work(gate.clone()));

        let daemon = Arc::new(Self {
            review_cards: ReviewCards::new(gate.clone(), Reviews::new(&home)),
            home,
            gate,
            proxy,
            proxy_address: ports.proxy.address,
            admin_address: ports.admin.address,
            runtime: Handle::current(),
            desktop: DesktopProbe::default(),
            stopping: Notify::new(),
        });
        let page = Page::new(daemon.clone());
        for listener in ports.admin.listeners {
            tokio::spawn(page.clone().serve(listener));
        }
        tokio::spawn(garita_admin::serve_control(control, daemon.clone()));
        Ok(daemon)
    }
}

/// A session that ends, like any change at the gate, is a likely end of a burst of work.
async fn release_memory_after_work(gate: Arc<Gate>) {
    let mut changes = gate.journal.changes();
    loop {
        let _ = tokio::time::timeout(Duration::from_secs(30), changes.changed()).await;
        tokio::time::sleep(Duration::from_millis(100)).await;
        garita_sandbox::release_free_memory();
    }
}

fn build_runtime() -> io::Result<Runtime> {
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
    // With one processor, a scheduler for several only costs time.
    let mut builder = if workers == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    builder.worker_threads(workers).thread_keep_alive(Duration::from_secs(2)).enable_all().build()
}

pub fn raise_open_file_limit() {
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    let current = Some(maximum.unwrap_or(DEFAULT_MAX_OPEN_FILES));
    // The daemon works under the old limit too, with fewer connections.
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current, maximum });
}

/// The libraries' traces can hold whole headers, so they are never shown.
fn trace_own_crates() {
    use tracing_subscriber::prelude::*;
    let level = std::env::var("GARITA_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(tracing::Level::INFO);
    let own = tracing_subscriber::filter::Targets::new().with_target("garita", level);
    tracing_subscriber::registry().with(tracing_subscriber::fmt::layer().with_writer(io::stderr)).with(own).init();
}

impl garita_admin::Daemon for Daemon {
    fn gate(&self) -> &Arc<Gate> {
        &self.gate
    }

    fn proxy_address(&self) -> SocketAddr {
        self.proxy_address
    }

    fn admin_address(&self) -> SocketAddr {
        self.admin_address
    }

    fn control_socket(&self) -> PathBuf {
        self.home.control_socket()
    }

    fn write_public_files(&self, snapshot: &Snapshot, exports: &Exports) -> io::Result<()> {
        public::write(&self.home.public(), snapshot, exports)
    }

    fn exports(&self, snapshot: &Snapshot, scope: Option<&[Name]>) -> Exports {
        exports::from_policy(snapshot, scope)
    }

    fn serve_session(
        &self,
        listener: std::net::TcpListener,
        entrypoint: Entrypoint,
        link: Option<OwnedFd>,
    ) -> io::Result<()> {
        let _in_runtime = self.runtime.enter();
        let entrypoint = Arc::new(entrypoint);
        let mut own_port = None;
        match link {
            Some(link) => SessionNetwork::start(self.gate.clone(), self.proxy.clone(), entrypoint.clone(), link)?,
            None => own_port = Some(self.gate.own_ports.add(listener.local_addr()?.port())),
        }
        listener.set_nonblocking(true)?;
        let serving = self.proxy.clone().serve(TcpListener::from_std(listener)?, entrypoint);
        tokio::spawn(async move {
            let _own_port = own_port;
            serving.await;
        });
        Ok(())
    }

    fn serve_relay(&self, machine: Arc<Machine>, socket: UnixStream, is_ready: Arc<Notify>) -> JoinHandle<String> {
        self.runtime.spawn(attachment::serve(self.gate.clone(), self.proxy.clone(), machine, socket, is_ready))
    }

    fn note_launcher(&self, launcher: u32, session: SessionHandle) {
        self.review_cards.add_session(launcher, session);
    }

    fn update_review_cards(&self, caller: u32, scope: &ReviewScope) {
        self.review_cards.update(caller, scope);
    }

    fn review_outcome(&self, card: &str) -> Option<Result<String, String>> {
        self.review_cards.outcome(card)
    }

    fn unanswered_reviews(&self) -> Vec<String> {
        Reviews::new(&self.home).unanswered().iter().map(heading).collect()
    }

    fn can_notify(&self) -> bool {
        self.desktop.finds_service()
    }

    fn stop(&self) {
        self.stopping.notify_one();
    }
}
