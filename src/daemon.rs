//! `garita serve`: wires the gate to its channels and its surfaces.

use std::fs;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use garita_gate::{BootClock, Entrance, Gate, Home, Snapshot};
use garita_policy::Secret;
use garita_proxy::Proxy;
use rustix::process::{Resource, Rlimit};
use tokio::net::{TcpListener, TcpSocket, UnixListener};
use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

use crate::cli::Serve;
use crate::link::Link;
use crate::{console, public};

const PROXY_PORT: u16 = 7467;
const ADMIN_PORT: u16 = 7468;
/// npm opens thousands of connections at once. The kernel lowers this to its own limit.
const BACKLOG: u32 = 8192;
/// More would only cost memory: no agent's traffic fills these.
const MOST_WORKERS: usize = 4;

struct Daemon {
    home: Home,
    gate: Arc<Gate>,
    proxy: Arc<Proxy>,
    addresses: [SocketAddr; 2],
    runtime: Handle,
    stopping: Notify,
}

pub fn serve(link: Link, options: Serve) -> Result<()> {
    if options.detach {
        garita_sandbox::close_inherited_descriptors(None);
        rustix::process::setsid()?;
    }
    garita_sandbox::forbid_inspection()?;
    let most = rustix::process::getrlimit(Resource::Nofile).maximum;
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: most.or(Some(24576)), maximum: most });
    let level = std::env::var("GARITA_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(tracing::Level::INFO);
    trace_own_crates(level);

    link.offer_vault()?;
    // Held until the process is gone, since threads may write to the log up to then.
    std::mem::forget(crate::daemon_lock::acquire(&link.home)?);
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_WORKERS);
    // With one processor, a scheduler for several only costs time.
    let mut runtime = if workers == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    let runtime = runtime.worker_threads(workers).thread_keep_alive(Duration::from_secs(2)).enable_all().build()?;
    let result = runtime.block_on(run(link, options));
    // A dialog may still be open.
    runtime.shutdown_timeout(Duration::from_millis(100));
    result
}

async fn run(link: Link, options: Serve) -> Result<()> {
    let home = link.home.clone();
    let last: Vec<u16> =
        fs::read_to_string(home.ports()).unwrap_or_default().split_whitespace().flat_map(str::parse).collect();
    // Bound now, so that a busy port changes nothing, and listened on only once the vault is open.
    let (for_proxy, for_admin) =
        (options.listen.map(reserve).transpose()?, options.admin_listen.map(reserve).transpose()?);
    if let Some(address) = options.listen.filter(|address| address.port() != 0) {
        ensure!(options.admin_listen != Some(address), "the proxy and the admin page cannot share {address}");
    }

    let passphrase = link.known_passphrase()?.map(|passphrase| Secret::new(passphrase));
    drop(link);
    let gate = Gate::open(&home, Arc::new(BootClock))?;
    if let Some(unlocked) = passphrase.map(|passphrase| gate.unlock(&passphrase)) {
        let authority = unlocked.inspect_err(|_| gate.close())?;
        if authority.log_was_altered {
            console::tell(crate::link::LOG_ALTERED);
        }
    }
    let for_ssh = gate.clone();
    let ssh = move |client, target, wire| garita_ssh::serve(for_ssh.clone(), client, target, wire);
    let proxy = Proxy::new(gate.clone(), home.path().into(), Box::new(ssh));
    let [mut terminate, mut interrupt] = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];

    let socket = home.control_socket();
    let _ = fs::remove_file(&socket);
    let control = UnixListener::bind(&socket).with_context(|| format!("cannot listen on {}", socket.display()))?;
    fs::set_permissions(&socket, fs::Permissions::from_mode(0o600))?;
    let for_proxy = listen(for_proxy, [last.first().copied(), Some(PROXY_PORT)], BACKLOG)?;
    let for_admin = listen(for_admin, [last.get(1).copied(), Some(ADMIN_PORT)], 128)?;
    let addresses = [for_proxy[0].local_addr()?, for_admin[0].local_addr()?];
    let daemon = Arc::new(Daemon { home, gate, proxy, addresses, runtime: Handle::current(), stopping: Notify::new() });
    let _own_ports = addresses.map(|address| daemon.gate.own_port(address.port()));
    for listener in for_proxy {
        tokio::spawn(daemon.proxy.clone().serve(listener, daemon.gate.entrance()?));
    }
    let page = garita_admin::Page::new(daemon.gate.clone(), addresses[1].port());
    for listener in for_admin {
        tokio::spawn(page.clone().serve(listener));
    }
    tokio::spawn(garita_admin::serve_control(control, daemon.clone()));
    tokio::spawn(garita_notifier::run(daemon.gate.clone()));
    tokio::spawn(stay_small(daemon.gate.clone()));
    if options.listen.is_none() && options.admin_listen.is_none() {
        // Shells that ran `garita env`, and passkeys, are tied to these.
        let _ = fs::write(daemon.home.ports(), format!("{} {}\n", addresses[0].port(), addresses[1].port()));
    }
    let state = if daemon.gate.snapshot().is_ok() { "unlocked" } else { "locked" };
    console::tell(format!(
        "{state}; the proxy is at http://{}, the admin page at http://localhost:{}",
        addresses[0],
        addresses[1].port()
    ));

    tokio::select! {
        () = daemon.stopping.notified() => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    let _ = fs::remove_file(&socket);
    daemon.gate.close();
    Ok(())
}

/// A session that ends, like any change at the gate, is a likely end of a burst of work.
async fn stay_small(gate: Arc<Gate>) {
    let mut changes = gate.changes();
    loop {
        let _ = tokio::time::timeout(Duration::from_secs(30), changes.changed()).await;
        tokio::time::sleep(Duration::from_millis(100)).await;
        garita_sandbox::release_free_memory();
    }
}

fn reserve(address: SocketAddr) -> Result<Vec<TcpSocket>> {
    ensure!(address.ip().is_loopback(), "Garita listens only on loopback, and {address} is not");
    bind_both(address).with_context(|| format!("cannot listen on {address}"))
}

/// On what is reserved, or else on the first of the usual ports that is free, or else on any. Only listening tells
/// whether one is free, since daemons that start together can all bind it.
fn listen(reserved: Option<Vec<TcpSocket>>, usual: [Option<u16>; 2], backlog: u32) -> Result<Vec<TcpListener>> {
    let on =
        |sockets: Vec<TcpSocket>| sockets.into_iter().map(|socket| socket.listen(backlog)).collect::<io::Result<_>>();
    if let Some(sockets) = reserved {
        let address = sockets[0].local_addr()?;
        return on(sockets).with_context(|| format!("cannot listen on {address}"));
    }
    let mut ports = usual.into_iter().flatten().chain([0; 8]);
    ports
        .find_map(|port| bind_both((Ipv4Addr::LOCALHOST, port).into()).and_then(on).ok())
        .context("no loopback port is free")
}

/// Also holds the port in the other family, or another program could answer for `localhost` there.
fn bind_both(address: SocketAddr) -> io::Result<Vec<TcpSocket>> {
    let bind = |address: SocketAddr| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address).map(|()| socket)
    };
    let first = bind(address)?;
    let other: IpAddr = if address.is_ipv4() { Ipv6Addr::LOCALHOST.into() } else { Ipv4Addr::LOCALHOST.into() };
    match bind((other, first.local_addr()?.port()).into()) {
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => Err(error),
        second => Ok([first].into_iter().chain(second).collect()),
    }
}

/// The libraries' traces can hold whole headers, so they are never shown.
fn trace_own_crates(level: tracing::Level) {
    use tracing_subscriber::prelude::*;
    let own = tracing_subscriber::filter::Targets::new().with_target("garita", level);
    tracing_subscriber::registry().with(tracing_subscriber::fmt::layer().with_writer(io::stderr)).with(own).init();
}

impl garita_admin::Daemon for Daemon {
    fn gate(&self) -> &Arc<Gate> {
        &self.gate
    }

    fn proxy_address(&self) -> SocketAddr {
        self.addresses[0]
    }

    fn admin_address(&self) -> SocketAddr {
        self.addresses[1]
    }

    fn write_public_files(&self, snapshot: &Snapshot) -> io::Result<()> {
        public::write(&self.home.public(), snapshot)
    }

    fn exports(&self, snapshot: &Snapshot, scope: Option<&[garita_policy::Name]>) -> garita_admin::protocol::Exports {
        crate::exports::from_policy(&snapshot.policy, scope)
    }

    fn serve_session(&self, listener: std::net::TcpListener, entrance: Entrance, on_host: bool) -> io::Result<()> {
        let _in_runtime = self.runtime.enter();
        let own_port = listener.local_addr().ok().filter(|_| on_host).map(|address| self.gate.own_port(address.port()));
        listener.set_nonblocking(true)?;
        let serving = self.proxy.clone().serve(TcpListener::from_std(listener)?, entrance);
        tokio::spawn(async move { (serving.await, own_port) });
        Ok(())
    }

    fn stop(&self) {
        self.stopping.notify_one();
    }
}
