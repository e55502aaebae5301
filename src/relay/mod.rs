//! `garita relay`: stands in for the daemon on an attached machine, with no vault and no authority.
//!
//! It finds the process behind each connection as the daemon would, and passes the connection on with that report.

// Each module imports only those above it in this list.
mod state;

mod sessions;

mod carry;

mod listeners;

mod control;

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use garita_caller::Owners;
use garita_gate::Home;
use garita_relay::Opening;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::net::unix::pipe;

use crate::client::{Client, daemon};
use crate::daemon::{listen_for_commands, raise_open_file_limit};
use crate::daemon_ports::Reservations;
use crate::{daemon_lock, public};
use listeners::Listener;
use state::Relay;

/// The status of a relay that was stopped or replaced on its own machine. `attach` does not start it again, or two
/// of those would take the machine from each other for ever.
pub const STOPPED: u8 = 75;

const NO_INPUT: &str = "the relay has no input; `docker exec` and `kubectl exec` need -i";

pub fn serve(client: &Client) -> Result<ExitCode> {
    ensure!(!io::stdin().is_terminal(), "`garita attach` runs this command, and its own command must not have -t");
    let home = &client.home;
    ensure!(
        daemon::find_any_version(home)?.is_none_or(|running| running.status.is_relay),
        "a daemon with a vault of its own is running on this machine; `garita stop` there ends it"
    );
    raise_open_file_limit();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(run(home));
    runtime.shutdown_timeout(Duration::from_millis(100));
    result
}

async fn run(home: &Home) -> Result<ExitCode> {
    let link = greet().await?;
    // An earlier relay may not have noticed yet that its link is dead.
    daemon::stop(home)?;
    home.create().with_context(|| format!("cannot make {}", home.path().display()))?;
    std::mem::forget(daemon_lock::acquire(home)?);
    let port = Reservations::new(None, None)?.listen(home)?.proxy;
    let (opener, link) = garita_relay::connect(link).await?;
    let relay = Arc::new(Relay::new(home.clone(), opener, machine_id(home)?, port.address));
    for listener in port.listeners {
        let owners = Owners::here().context("cannot ask the kernel who owns a connection")?;
        tokio::spawn(Listener::shared(relay.clone(), owners).serve(listener));
    }
    tokio::spawn(control::serve(listen_for_commands(&home.control_socket())?, relay.clone()));
    tokio::spawn(follow(relay.clone()));

    let until_unused = async {
        link.await;
        // Those who use it are told why they are refused, for as long as they run.
        relay.link_is_down.cancel();
        relay.users.close();
        relay.users.wait().await;
    };
    let code = tokio::select! {
        () = until_unused => ExitCode::SUCCESS,
        () = relay.stopping.notified() => ExitCode::from(STOPPED),
    };
    let _ = fs::remove_file(home.control_socket());
    Ok(code)
}

/// Takes standard input and output for the link, and waits until the daemon has answered there.
async fn greet() -> Result<impl AsyncRead + AsyncWrite + Unpin> {
    let input = io::stdin().as_fd().try_clone_to_owned()?;
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    // The other end must see the link close, although this process may go on.
    let nothing = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&nothing)?;
    rustix::stdio::dup2_stdout(&nothing)?;
    output.write_all(garita_relay::greeting().as_bytes())?;

    // They may be sockets, which are read and written like pipes.
    let mut input = BufReader::new(pipe::Receiver::from_owned_fd_unchecked(nonblocking(input)?).context(NO_INPUT)?);
    let output = pipe::Sender::from_owned_fd_unchecked(nonblocking(output.into())?)?;
    ensure!(!input.fill_buf().await?.is_empty(), NO_INPUT);
    Ok(tokio::io::join(input, output))
}

fn nonblocking(descriptor: OwnedFd) -> io::Result<OwnedFd> {
    rustix::io::ioctl_fionbio(&descriptor, true)?;
    Ok(descriptor)
}

/// Random bytes that are kept, so that the next relay gives each process the same id.
fn machine_id(home: &Home) -> Result<Vec<u8>> {
    if let Ok(id) = fs::read(home.relay_id()) {
        return Ok(id);
    }
    let mut id = vec![0; 16];
    getrandom::fill(&mut id)?;
    public::put(&home.relay_id(), &id, 0o600).with_context(|| format!("cannot write in {}", home.path().display()))?;
    Ok(id)
}

async fn follow(relay: Arc<Relay>) {
    let Ok(mut stream) = relay.open(&Opening::Follow).await else { return };
    while let Ok(news) = garita_relay::receive(&mut stream).await {
        relay.news.send_replace(news);
    }
}
