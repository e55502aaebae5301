//! What a person sees and does where that takes more than one of the gate's parts: cards, sessions and locking.

use std::sync::Arc;

use garita_policy::{Click, Signature, text};

use crate::approvals::{ApprovedBy, Asker, LockedApprovals, PendingAnswer, Question, Topic, WaitingCard};
use crate::card::Card;
use crate::error::Error;
use crate::gate::Gate;
use crate::secrets::Authority;
use crate::sessions::{AgentProcess, SessionHandle, SessionInfo};

impl Gate {
    /// The open cards, oldest first.
    pub fn cards(&self) -> Vec<Card> {
        self.current_approvals().cards().map(|waiting| waiting.card.clone()).collect()
    }

    pub fn card_ids(&self) -> Vec<String> {
        self.current_approvals().cards().map(|waiting| waiting.card.id.clone()).collect()
    }

    pub fn card(&self, id: &str) -> Option<Card> {
        self.current_approvals().card(id).map(|waiting| waiting.card.clone())
    }

    /// Blocks.
    pub fn approve(self: &Arc<Self>, id: &str, authority: &Authority) -> Result<(), Error> {
        self.secrets.check(authority)?;
        self.record_approval(id, ApprovedBy::Authority, authority.means)
    }

    /// Any process on the desktop's bus can press a button, so a click counts only where the agent has no bus.
    pub fn click_is_enough(&self, id: &str) -> bool {
        let Ok(snapshot) = self.secrets.snapshot() else { return false };
        let approvals = self.current_approvals();
        let Some(waiting) = approvals.card(id) else { return false };
        match snapshot.policy.approvals.click {
            Click::Always => true,
            Click::Confined => {
                waiting.agent.options.cannot_click
                    && approvals.session_approval(&waiting.card.session) == Some(ApprovedBy::Authority)
            }
            Click::Never => false,
        }
    }

    pub fn approve_by_click(self: &Arc<Self>, id: &str) -> Result<(), Error> {
        if !self.click_is_enough(id) {
            return Err(Error::ClickIsNotEnough);
        }
        self.record_approval(id, ApprovedBy::Click, "a click")
    }

    pub fn deny(&self, id: &str) -> Result<(), Error> {
        self.current_approvals().deny(id)
    }

    /// Posts a card that no request waits for.
    pub fn ask(&self, session: &SessionHandle, question: Question) -> PendingAnswer {
        let safe = |line: &String| text::visible(&self.secrets.mask(line)).into_owned();
        let question = Question {
            kind: question.kind,
            subject: safe(&question.subject),
            summary: safe(&question.summary),
            detail: question.detail.iter().map(safe).collect(),
        };
        self.approvals.ask(session, question)
    }

    /// Whether the vault is unlocked, and the session neither revoked nor over.
    pub fn is_live(&self, session: &SessionHandle) -> bool {
        self.secrets.snapshot().is_ok() && session.0.check_active().is_ok()
    }

    /// The sessions that are not revoked, oldest first.
    pub fn list_sessions(&self) -> Vec<SessionInfo> {
        self.sessions.all().iter().filter(|agent| !agent.is_revoked()).map(|agent| self.describe(agent)).collect()
    }

    /// Takes no authority, and works on a full disk. Blocks.
    pub fn lock(&self, why: &str) {
        self.secrets.lock(why, || {
            self.sessions.renew_all();
            self.withdraw_outdated_cards();
        });
    }

    pub(crate) fn withdraw_outdated_cards(&self) {
        self.current_approvals();
    }

    /// Seals which code an approved session runs, so that a later card can say that it has changed.
    pub(crate) fn remember_program(self: &Arc<Self>, agent: &AgentProcess) {
        let Some(program) = agent.caller.get().map(|caller| caller.program.clone()) else { return };
        let gate = self.clone();
        self.sessions.runtime.spawn_blocking(move || {
            if let Err(error) = gate.secrets.store_approved(&program) {
                tracing::debug!("cannot remember a program: {error}");
            }
        });
    }

    fn record_approval(self: &Arc<Self>, id: &str, by: ApprovedBy, means: &str) -> Result<(), Error> {
        // Read first: if the policy changes from here on, the grant is void and not one for a policy nobody saw.
        let snapshot = self.secrets.snapshot().map_err(|_| Error::Locked)?;
        if let Some(agent) = self.current_approvals().approve(id, by, means, &snapshot.policy.version)? {
            self.remember_program(&agent);
        }
        Ok(())
    }

    /// Locks the approvals, after withdrawing any card that an event since the last look has made pointless.
    fn current_approvals(&self) -> LockedApprovals<'_> {
        let mut approvals = self.approvals.lock();
        if approvals.catch_up(self.epoch.current()) {
            let outdated = approvals.cards().filter(|waiting| self.is_outdated(waiting));
            let outdated: Vec<String> = outdated.map(|waiting| waiting.card.id.clone()).collect();
            approvals.withdraw(|waiting| outdated.contains(&waiting.card.id), "it no longer applies");
            let live: Vec<String> = self.sessions.all().iter().map(|agent| agent.session_id()).collect();
            approvals.retain_sessions(&live);
        }
        approvals
    }

    /// Whether the card's session is over, or the policy now refuses its request or lets it pass.
    fn is_outdated(&self, waiting: &WaitingCard) -> bool {
        let Asker::Request { request, topic, .. } = &waiting.asker else { return false };
        let Ok(evaluation) = self.evaluate(request) else { return true };
        let is_still_needed = match topic {
            Topic::Session => evaluation.requirements.session,
            _ => evaluation.requirements.approval.is_some(),
        };
        evaluation.session.id != waiting.card.session || !is_still_needed
    }

    fn describe(&self, agent: &AgentProcess) -> SessionInfo {
        let session = agent.session.load();
        let snapshot = self.secrets.snapshot();
        let signature = snapshot.map_or(Signature::Unsigned, |snapshot| agent.signature(&snapshot.policy));
        let used = session.uses.lock().iter().map(|(name, count)| (name.to_string(), *count)).collect();
        SessionInfo {
            id: session.id.clone(),
            pid: agent.pid(),
            machine: agent.machine(),
            caller: agent.label(),
            approved: signature != Signature::Unsigned || self.approvals.lock().session_approval(&session.id).is_some(),
            confined: agent.options.confined,
            signature,
            changed: agent.has_changed(),
            fingerprint: agent.caller.get().map(|caller| caller.program.fingerprint()),
            used,
        }
    }
}
