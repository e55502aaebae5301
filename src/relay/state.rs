//! What all parts of the relay share.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use garita_caller::Process;
use garita_gate::Home;
use garita_policy::{Refusal, ReportedId};
use garita_relay::{Opener, Opening, Stream};
use sha2::{Digest, Sha256};
use tokio::sync::{Mutex, Notify, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::attachment::answers::News;
use crate::stand_in::link_is_down;

pub(super) struct Relay {
    pub home: Home,
    opener: Opener,
    machine_id: Vec<u8>,
    /// The port that shells get from `garita env`.
    pub proxy_address: SocketAddr,
    pub news: watch::Sender<News>,
    /// By their root processes. It is held while the daemon starts one, so that no process gets two.
    pub sessions: Mutex<HashMap<Process, Session>>,
    /// The digest of the public files that have been written.
    pub known_files: Mutex<Option<String>>,
    /// A task for each process that counts on the relay.
    pub users: TaskTracker,
    pub link_is_down: CancellationToken,
    pub stopping: Notify,
}

#[derive(Clone)]
pub(super) struct Session {
    pub id: ReportedId,
    pub root: Process,
    /// `garita run` started it.
    pub is_launched: bool,
    pub confined: bool,
    pub ended: CancellationToken,
    /// Notified when one of its cards has been left waiting.
    pub card_is_missed: Arc<Notify>,
}

impl Relay {
    pub fn new(home: Home, opener: Opener, machine_id: Vec<u8>, proxy_address: SocketAddr) -> Self {
        Self {
            home,
            opener,
            machine_id,
            proxy_address,
            news: watch::Sender::new(News::Locked),
            sessions: Mutex::default(),
            known_files: Mutex::default(),
            users: TaskTracker::new(),
            link_is_down: CancellationToken::new(),
            stopping: Notify::new(),
        }
    }

    pub async fn open(&self, opening: &Opening) -> Result<Stream, Refusal> {
        let opened = self.link_is_down.run_until_cancelled(self.opener.open(opening)).await;
        opened.and_then(Result::ok).ok_or_else(link_is_down)
    }

    /// Whether the link is up and the vault at its other end is unlocked.
    pub fn is_unlocked(&self) -> bool {
        !self.link_is_down.is_cancelled() && *self.news.borrow() != News::Locked
    }

    pub fn id_of(&self, process: Process) -> ReportedId {
        let digest = Sha256::new()
            .chain_update(&self.machine_id)
            .chain_update(process.pid.to_be_bytes())
            .chain_update(process.started.to_be_bytes())
            .finalize();
        ReportedId(digest[..16].try_into().expect("a digest is longer"))
    }
}
