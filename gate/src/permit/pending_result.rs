//! The result of an action that is over, while it is still open whether its effect lasts.

use std::sync::Arc;

use garita_audit::{Event, Outcome, Response};

use crate::gate::Gate;

/// It holds no authority. Dropping it logs the result as unknown.
pub struct PendingResult {
    gate: Arc<Gate>,
    /// The number of the action's intent in the log.
    record: u64,
    result: Outcome,
    message: String,
}

impl PendingResult {
    pub(super) fn new(gate: Arc<Gate>, record: u64, message: String) -> Self {
        Self { gate, record, result: Outcome::UNKNOWN, message }
    }

    pub fn finish(mut self, result: Outcome) {
        self.result = result;
    }
}

impl Drop for PendingResult {
    fn drop(&mut self) {
        self.gate.journal.log.append(&Event::Response(Response {
            request: self.record,
            result: self.result.clone(),
            unsent: false,
            body_sha256: None,
            message: Some(std::mem::take(&mut self.message)),
        }));
    }
}
