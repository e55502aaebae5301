//! The SSH channel. The daemon ends the client's SSH itself, admits each channel, and opens a verified connection of its
//! own with a key that the client never has.

mod channel;
mod describe;
mod relay;
mod server;
mod upstream;

use std::sync::Arc;

use garita_gate::{Client, Gate};
use garita_policy::Target;
use tokio::io::{AsyncRead, AsyncWrite};

/// What every channel of one client connection shares.
struct Link {
    gate: Arc<Gate>,
    client: Arc<Client>,
    target: Target,
    user: String,
    /// The jump host through which the target is reached.
    via: Option<Arc<upstream::Hop>>,
}

/// Serves one client connection in the background, as if it were `target`.
pub fn serve(
    gate: Arc<Gate>,
    client: Arc<Client>,
    target: Target,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) {
    tokio::spawn(server::serve(Link { gate, client, target, user: String::new(), via: None }, Box::new(stream)));
}

trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}
