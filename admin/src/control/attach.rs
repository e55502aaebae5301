//! Hands the link to a relay to the daemon, for as long as the `garita attach` that made it runs.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use garita_caller::Process;
use garita_gate::Machine;
use tokio::sync::Notify;

use crate::daemon::Daemon;
use crate::failure::Failure;

/// Gives the reason for which the link has ended. `on_ready` is called when the relay takes commands.
pub(super) async fn serve_link(
    daemon: &dyn Daemon,
    machine: Arc<Machine>,
    socket: OwnedFd,
    attacher: u32,
    mut on_ready: impl FnMut(),
) -> Result<String, Failure> {
    let attacher = Process::of(attacher).ok_or_else(|| Failure::other("`garita attach` has ended"))?;
    let mut attacher_ended = std::pin::pin!(attacher.exit()?);
    let socket = UnixStream::from(socket);
    socket.set_nonblocking(true)?;
    let is_ready = Arc::new(Notify::new());
    let mut link = daemon.serve_relay(machine, tokio::net::UnixStream::from_std(socket)?, is_ready.clone());
    loop {
        tokio::select! {
            biased;
            () = is_ready.notified() => on_ready(),
            reason = &mut link => return reason.or(Err(Failure::Stopping)),
            () = &mut attacher_ended => {
                link.abort();
                return Ok("`garita attach` has ended".into());
            }
        }
    }
}
