//! The way of every action through the gate: evaluate, wait for a person where that is due, log the intent, permit.

use std::fmt::Write;
use std::sync::Arc;

use garita_audit::{Event, Request as Record};
use garita_policy::{Action, Refusal, Signature, text};

use crate::admission::{Admission, ApprovalDetails, logged_parts};
use crate::gate::Gate;
use crate::journal::logged_calls;
use crate::permit::Permit;
use crate::request::{Evaluation, Request};
use crate::sessions::Client;

/// Room for any real URL or command.
const LOGGED_CHARACTERS: usize = 256 << 10;
const USUAL_SENTENCE_BYTES: usize = 256;

impl Gate {
    /// Decides on an action, and records it either way. `details` is awaited only if a person must be asked.
    /// If the future is dropped, as happens when the client leaves, the action is never permitted.
    pub async fn admit(
        self: &Arc<Self>,
        client: &Arc<Client>,
        action: Action,
        details: impl Future<Output = Result<ApprovalDetails, Refusal>>,
    ) -> Result<Permit, Refusal> {
        let mut admission = Admission::new(Request { client: client.clone(), action }, self.journal.new_operation());
        let approved = self.get_approval(&mut admission, details).await;
        let logged = approved.and_then(|evaluation| Ok((self.log_intent(&admission, &evaluation)?, evaluation)));
        let (record, evaluation) = match logged {
            Ok(logged) => logged,
            // Boxed, so that the common path does not carry this one's state.
            Err(refusal) => return Err(Box::pin(self.refuse_admission(&admission, refusal)).await),
        };

        // From here on the permit records the result, even if this future is dropped.
        let mut permit = Permit::new(self.clone(), admission, evaluation, record);
        let written = if permit.is_single_use() {
            self.journal.sync_intent().await
        } else {
            self.journal.write_through(record).await
        };
        match written.and_then(|()| permit.check()) {
            Ok(()) => Ok(permit.released()),
            Err(refusal) => Err(permit.fail(refusal)),
        }
    }

    /// Gives the number of the intent's record.
    fn log_intent(&self, admission: &Admission, evaluation: &Evaluation) -> Result<u64, Refusal> {
        let action = &admission.request.action;
        let mut sentence = String::with_capacity(USUAL_SENTENCE_BYTES);
        write!(sentence, "{action}").expect("a string takes any text");
        // The parts take about as much room again as the sentence.
        evaluation.agent.log_budget.charge_request(2 * sentence.len(), self.journal.disk_is_low())?;
        let masks = evaluation.snapshot.masks_for_people();
        let masked = masks.mask_text(&sentence);
        // But for a push's refs, the parts are pieces of the sentence, and need a search only if it held a secret.
        let masks_for_parts = (masked != sentence || action.push().is_some()).then_some(&*masks);
        // Most requests are HTTP with no query. Their parts say all that the sentence says, so it is not stored.
        let is_spelled_by_parts = masks_for_parts.is_none()
            && sentence.len() <= LOGGED_CHARACTERS
            && matches!(action, Action::Http(http) if http.query().is_none());
        let known_agent = admission.request.client.opener.known_agent;
        self.journal.append_intent(&Event::Request(Record {
            session: Some(evaluation.session.id.as_str().into()),
            session_approved: admission.session_is_approved || evaluation.signature != Signature::Unsigned,
            policy: Some(evaluation.snapshot.policy.version.as_str().into()),
            action: if is_spelled_by_parts { "".into() } else { text::clipped(&masked, LOGGED_CHARACTERS) },
            access: evaluation.snapshot.policy.access(action, known_agent),
            calls: logged_calls(action, Some(&masks)),
            parts: Some(logged_parts(action, masks_for_parts, LOGGED_CHARACTERS)),
            ..admission.record()
        }))
    }
}
