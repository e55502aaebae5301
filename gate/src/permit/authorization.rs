//! What a permit stands on, and the check that it still holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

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
    /// Present if a lasting grant has let the action through.
    grant_is_revoked: Option<Arc<AtomicBool>>,
    /// The last epoch in which it was found to hold.
    checked_epoch: AtomicU64,
}

impl Authorization {
    pub fn new(
        gate: Arc<Gate>,
        request: Arc<Request>,
        evaluation: Evaluation,
        grant_is_revoked: Option<Arc<AtomicBool>>,
    ) -> Self {
        Self { gate, request, grant_is_revoked, checked_epoch: AtomicU64::new(evaluation.epoch), evaluation }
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
        if self.grant_is_revoked.as_ref().is_some_and(|is_revoked| is_revoked.load(Ordering::SeqCst)) {
            return Err(Code::Revoked.because("The user revoked the approval that covered this."));
        }
        let lacks_session =
            now.requirements.session && self.gate.approvals.lock().session_approval(&now.session.id).is_none();
        let has_lost_grant =
            self.grant_is_revoked.is_some() && then.requirements.may_last && !now.requirements.may_last;
        let needs_other_approval = now.requirements.approval.is_some()
            && (now.requirements.approval != then.requirements.approval || has_lost_grant);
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
