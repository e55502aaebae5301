//! What the control socket needs of the daemon around the gate.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use garita_gate::{CardKind, Entrypoint, Gate, Machine, SessionHandle, Snapshot};
use garita_policy::Name;
use tokio::net::UnixStream;
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use crate::failure::Failure;
use crate::protocol::{Exports, ReviewScope};

pub trait Daemon: Send + Sync + 'static {
    fn gate(&self) -> &Arc<Gate>;
    fn proxy_address(&self) -> SocketAddr;
    fn admin_address(&self) -> SocketAddr;
    fn control_socket(&self) -> PathBuf;
    /// Writes the files that clients read, such as the trust bundle and those that a session's exports name.
    fn write_public_files(&self, snapshot: &Snapshot, exports: &Exports) -> io::Result<()>;
    /// What the environment of a session takes from the policy, for every credential or only those in `scope`.
    fn exports(&self, snapshot: &Snapshot, scope: Option<&[Name]>) -> Exports;
    /// Serves a session's listener. A session with no `link` to a network of its own shares the host's ports.
    fn serve_session(&self, listener: TcpListener, entrypoint: Entrypoint, link: Option<OwnedFd>) -> io::Result<()>;
    /// Serves the link to a machine's relay. The task gives the reason for which that has ended.
    fn serve_relay(&self, machine: Arc<Machine>, socket: UnixStream, is_ready: Arc<Notify>) -> JoinHandle<String>;
    /// Notes which process may ask for review cards in the session's name.
    fn note_launcher(&self, launcher: u32, session: SessionHandle);
    /// Blocks, as does the next.
    fn update_review_cards(&self, caller: u32, scope: &ReviewScope);
    /// What came of the answer that a review's card has just had, in words for the person.
    fn review_outcome(&self, card: &str) -> Option<Result<String, String>>;
    /// A line for each changed file that waits for an answer, with a card or without. Blocks.
    fn unanswered_reviews(&self) -> Vec<String>;
    /// Whether a desktop is there to show notifications. Blocks.
    fn can_notify(&self) -> bool;
    fn stop(&self);
}

/// The answer to a review changes files, so this waits until that is done, and returns what came of it.
pub(crate) fn answer_card(
    daemon: &dyn Daemon,
    id: &str,
    answer: impl FnOnce() -> Result<(), Failure>,
) -> Result<Option<String>, Failure> {
    let is_review = daemon.gate().card(id).is_some_and(|card| card.kind == CardKind::Review);
    answer()?;
    let outcome = if is_review { daemon.review_outcome(id) } else { None };
    outcome.transpose().map_err(Failure::Other)
}
