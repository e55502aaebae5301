//! An action together with who asks for it, and the policy's verdict on it at one moment.

use std::sync::Arc;

use garita_policy::{Action, Credential, Requirements, Signature};

use crate::secrets::Snapshot;
use crate::sessions::{AgentProcess, Client, Session};

pub(crate) struct Request {
    pub client: Arc<Client>,
    pub action: Action,
}

/// A request that the policy does not refuse. It holds until the epoch advances.
pub(crate) struct Evaluation {
    pub epoch: u64,
    pub snapshot: Arc<Snapshot>,
    pub agent: Arc<AgentProcess>,
    pub session: Arc<Session>,
    pub credential: Option<Arc<Credential>>,
    pub signature: Signature,
    pub requirements: Requirements,
}
