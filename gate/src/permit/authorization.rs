//! What a permit stands on, and the check that it still holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use garita_policy::{Code, Refusal};

use crate::gate::Gate;
use crate::request::{Evaluation, Request};
use crate::scrub::{MaskSource, Masks, MasksVersion};

/// Shared by a permit and by everything that it hands out.
pub(super) struct Authorization {
    pub gate: Arc<Gate>,
    pub request: Arc<Request>,
    /// The one under which the action was admitted.
    pub evaluation: Evaluation,
    /// The last epoch in which it was found to hold.
    checked_epoch: AtomicU64,
}

impl Authorization {
    pub fn new(gate: Arc<Gate>, request: Arc<Request>, evaluation: Evaluation) -> Self {
        Self { gate, request, checked_epoch: AtomicU64::new(evaluation.epoch), evaluation }
    }

    /// Costs two atomic loads, unless some authority has been taken away since the last check.
    pub fn check(&self) -> Result<(), Refusal> {
        if self.gate.epoch.current() == self.checked_epoch.load(Ordering::SeqCst) {
            return Ok(());
        }
        let then = &self.evaluation;
        let now = self.gate.evaluate(&self.request)?;
        // Only a lock gives an agent a new session.
        if !Arc::ptr_eq(&now.session, &then.session) {
            return Err(Refusal::locked());
        }
        let lacks_session =
            now.requirements.session && self.gate.approvals.lock().session_approval(&now.session.id).is_none();
        let needs_other_approval =
            now.requirements.approval.is_some() && now.requirements.approval != then.requirements.approval;
        if lacks_session || needs_other_approval {
            return Err(Code::Policy.because("The policy has changed, and now wants an approval for this."));
        }
        // A reply from a host with no secrets passes unread, and it cannot be decompressed from the middle.
        let action = &self.request.action;
        if now.snapshot.reply_may_hold_secrets(action) && !then.snapshot.reply_may_hold_secrets(action) {
            return Err(Code::Policy.because("A credential has just been added for this host. Send the request again."));
        }
        self.checked_epoch.store(now.epoch, Ordering::SeqCst);
        Ok(())
    }
}

impl MaskSource for Authorization {
    fn masks_after(&self, known: MasksVersion) -> Option<(MasksVersion, Arc<Masks>)> {
        self.gate.secrets.masks_after(known, &self.request.action)
    }
}
