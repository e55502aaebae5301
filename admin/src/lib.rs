//! How people and commands reach the gate: the control socket, and the admin page.

pub mod client;
mod control;
mod edits;
mod failure;
mod page;
pub mod protocol;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use garita_gate::{Entrance, Gate, Snapshot};

pub use control::serve_control;
pub use page::Page;

/// What the control API needs of the daemon around the gate.
pub trait Daemon: Send + Sync + 'static {
    fn gate(&self) -> &Arc<Gate>;
    fn proxy_address(&self) -> SocketAddr;
    fn admin_address(&self) -> SocketAddr;
    /// Writes the files that clients read, such as the trust bundle.
    fn write_public_files(&self, snapshot: &Snapshot) -> io::Result<()>;
    /// What the environment of a session takes from the policy, for every credential or only those in `scope`.
    fn exports(&self, snapshot: &Snapshot, scope: Option<&[garita_policy::Name]>) -> protocol::Exports;
    /// Serves a session's listener. One that is `on_host` shares its ports with everything else.
    fn serve_session(&self, listener: std::net::TcpListener, entrance: Entrance, on_host: bool) -> io::Result<()>;
    fn stop(&self);
}
