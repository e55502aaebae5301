//! The daemon's end of the control socket. Each connection has a thread, since the vault's calls block.

mod attach;
mod connection;
mod launch;
mod waiting;

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::UnixListener;
use tokio::runtime::Handle;

use crate::daemon::Daemon;
use connection::Connection;
pub use launch::login_placeholders;
pub use waiting::next_missed_card;

/// Accepting fails again at once for as long as the daemon is out of descriptors.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

pub async fn serve_control(listener: UnixListener, daemon: Arc<dyn Daemon>) {
    loop {
        if let Err(error) = accept(&listener, daemon.clone()).await {
            tracing::debug!("dropped a control connection: {error}");
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
        }
    }
}

async fn accept(listener: &UnixListener, daemon: Arc<dyn Daemon>) -> io::Result<()> {
    let (stream, peer_pid) = accept_own_user(listener).await?;
    let runtime = Handle::current();
    let serve = move || Connection::new(&stream, peer_pid, daemon, runtime).serve();
    std::thread::Builder::new().name("control".into()).spawn(serve)?;
    Ok(())
}

/// Gives a blocking connection and its process. It fails for one of another user's.
pub async fn accept_own_user(listener: &UnixListener) -> io::Result<(UnixStream, u32)> {
    let (stream, _) = listener.accept().await?;
    let peer = stream.peer_cred()?;
    if peer.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other("it is another user's"));
    }
    let peer_pid = peer.pid().ok_or_else(|| io::Error::other("its process is unknown"))? as u32;
    let stream = stream.into_std()?;
    stream.set_nonblocking(false)?;
    Ok((stream, peer_pid))
}
