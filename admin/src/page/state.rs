//! What every call of the page shares.

use std::sync::Arc;

use garita_gate::Gate;
use tokio::sync::Semaphore;

use super::passkeys::Passkeys;
use super::sign_ins::SignIns;

const MAX_PROOFS_AT_ONCE: usize = 4;

pub(super) struct PageState {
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
    pub fn new(gate: Arc<Gate>, port: u16) -> Self {
        let origin = format!("http://localhost:{port}");
        Self {
            gate,
            port,
            sign_ins: SignIns::default(),
            passkeys: Passkeys::new(&origin),
            proofs: Semaphore::new(MAX_PROOFS_AT_ONCE),
            origin,
        }
    }
}
