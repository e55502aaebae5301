//! Finds the approvals that a request needs. Where one is missing, posts a card and holds the request for the answer.

use std::time::Duration;

use garita_policy::{Code, Refusal, text};
use tokio::time::{Instant, timeout_at};

use crate::admission::{Admission, ApprovalDetails};
use crate::approvals::{Coverage, Topic};
use crate::gate::Gate;
use crate::request::Evaluation;

const SUMMARY_CHARACTERS: usize = 1024;

enum Step {
    Approved(Evaluation),
    /// A person must be asked, and may take this long.
    Wait(Duration),
}

impl Gate {
    pub(crate) async fn get_approval(
        &self,
        admission: &mut Admission,
        details: impl Future<Output = Result<ApprovalDetails, Refusal>>,
    ) -> Result<Evaluation, Refusal> {
        if let Step::Approved(evaluation) = self.try_approval(admission)? {
            return Ok(evaluation);
        }
        // Boxed, so that the common path does not carry this one's state.
        Box::pin(async {
            let mut held = HeldRequest { gate: self, admission, is_decided: false };
            let result = self.wait_for_answer(held.admission, details).await;
            held.is_decided = true;
            result
        })
        .await
    }

    async fn wait_for_answer(
        &self,
        admission: &mut Admission,
        details: impl Future<Output = Result<ApprovalDetails, Refusal>>,
    ) -> Result<Evaluation, Refusal> {
        let mut details = details.await?;
        let bytes: usize = details.lines.iter().map(|line| line.len() + size_of::<String>()).sum();
        let agent = admission.request.client.agent.clone()?;
        let Ok(_room) = agent.room_for_details.try_acquire_many(bytes.try_into().unwrap_or(u32::MAX)) else {
            return Err(Code::TooLarge.because("Too many long requests of this session are waiting for the user."));
        };
        if let Some(summary) = &mut details.summary {
            *summary = text::clipped(&self.secrets.mask(summary), SUMMARY_CHARACTERS).into();
        }
        admission.details = Some(details);
        admission.session_name = match admission.request.client.opener.known_agent {
            Some(known) => agent.name_as(&known.name),
            None => agent.name(),
        };

        let mut changes = self.journal.changes();
        let began = Instant::now();
        loop {
            let epoch_advanced = self.epoch.next();
            let hold = match self.try_approval(admission)? {
                Step::Approved(evaluation) => return Ok(evaluation),
                Step::Wait(hold) => hold,
            };
            let news = async {
                tokio::select! {
                    _ = changes.changed() => {}
                    () = epoch_advanced => {}
                }
            };
            if timeout_at(began + hold, news).await.is_err() {
                return Err(Code::ApprovalTimeout.because(
                    "The user has not answered yet, and nothing was sent. Tell them that Garita is waiting \
                     (`garita pending`), then send the identical request again.",
                ));
            }
        }
    }

    /// Spends the grant that covers the request, or else posts its card once the details are known.
    fn try_approval(&self, admission: &mut Admission) -> Result<Step, Refusal> {
        let evaluation = self.evaluate(&admission.request)?;
        let wait = Step::Wait(evaluation.snapshot.policy.approvals.hold.0);
        let Some(need) = admission.need(&evaluation) else { return Ok(wait) };

        let mut approvals = self.approvals.lock();
        admission.session_is_approved = approvals.session_approval(need.session).is_some();
        match approvals.coverage(&need)? {
            Coverage::Covered => {
                // This comes first, so that a request that is over its rate does not use up its approval.
                self.count_use(&evaluation)?;
                if let Some(grant) = approvals.spend(&need) {
                    admission.use_grant(grant);
                }
                Ok(Step::Approved(evaluation))
            }
            Coverage::Missing(topic) => {
                // A card from an outdated evaluation could miss being withdrawn. The caller evaluates again at once.
                let is_current = evaluation.epoch == self.epoch.current();
                if !is_current || admission.details.is_none() {
                    return Ok(wait);
                }
                admission.waiters = approvals.join_card(need.session, &topic);
                if admission.waiters.is_none() {
                    // The card for a session offers nothing for the request that raised it.
                    let scope = need.scope.filter(|_| topic != Topic::Session);
                    let (card, asking) = admission.ask(topic, scope, &evaluation);
                    admission.waiters = Some(asking.waiters.clone());
                    admission.operation = approvals.post(card, asking, evaluation.agent.clone())?;
                }
                Ok(wait)
            }
        }
    }

    fn count_use(&self, evaluation: &Evaluation) -> Result<(), Refusal> {
        if let Some(credential) = &evaluation.credential {
            if let Some(rate) = credential.rate {
                self.rates.take(&credential.name, rate, self.clock.now())?;
            }
            evaluation.session.count_use(&credential.name);
        }
        self.secrets.note_request();
        Ok(())
    }
}

/// Records the request if its client leaves before there is an answer, and lets its card know that it waits no more.
struct HeldRequest<'a> {
    gate: &'a Gate,
    admission: &'a mut Admission,
    is_decided: bool,
}

impl Drop for HeldRequest<'_> {
    fn drop(&mut self) {
        if !self.is_decided {
            self.gate.record_abandoned(self.admission);
        }
        if self.admission.waiters.take().is_some() {
            self.gate.journal.announce_change();
        }
    }
}
