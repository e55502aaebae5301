//! What every call of the page shares.

use std::sync::Arc;

use garita_gate::Gate;
use tokio::sync::Semaphore;

use super::passkeys::Passkeys;
use super::sign_ins::SignIns;
use crate::daemon::Daemon;

const MAX_PROOFS_AT_ONCE: usize = 4;

pub(super) struct PageState {
    pub daemon: Arc<dyn Daemon>,
    pub gate: Arc<Gate>,
    pub port: u16,
    /// `http://localhost:PORT`. A passkey cannot be made for an IP address.
    pub origin: String,
    pub sign_ins: SignIns,
    pub passkeys: Passkeys,
    /// Guesses wait their turn in the gate, each on a thread, so only a few may wait.
    pub proofs: Semaphore,
}

impl PageState {
    pub fn new(daemon: Arc<dyn Daemon>) -> Self {
        let port = daemon.admin_address().port();
        let origin = format!("http://localhost:{port}");
        Self {
            gate: daemon.gate().clone(),
            daemon,
            port,
            sign_ins: SignIns::default(),
            passkeys: Passkeys::new(&origin),
            proofs: Semaphore::new(MAX_PROOFS_AT_ONCE),
            origin,
        }
    }
}
