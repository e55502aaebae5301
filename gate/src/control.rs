//! What a person sees and does where that takes more than one of the gate's parts: cards, sessions and locking.

use std::sync::Arc;

use garita_policy::{Click, Signature, text};

use crate::approvals::{ApprovedBy, GrantInfo, LockedApprovals, PendingAnswer, Question, Topic, WaitingCard};
use crate::card::Card;
use crate::choice::Approval;
use crate::error::Error;
use crate::gate::Gate;
use crate::secrets::{Authority, Change, PolicyChange};
use crate::sessions::{AgentProcess, SessionHandle, SessionInfo};

impl Gate {
    /// The open cards, oldest first.
    pub fn cards(&self) -> Vec<Card> {
        self.current_approvals().cards().map(|waiting| waiting.shown(self.clock.now())).collect()
    }

    pub fn card_ids(&self) -> Vec<String> {
        self.current_approvals().cards().map(|waiting| waiting.card.id.clone()).collect()
    }

    pub fn card_ids_of(&self, session: &SessionHandle) -> Vec<String> {
        let session = session.id();
        let approvals = self.current_approvals();
        let own = approvals.cards().filter(|waiting| waiting.card.session == session);
        own.map(|waiting| waiting.card.id.clone()).collect()
    }

    pub fn card(&self, id: &str) -> Option<Card> {
        self.current_approvals().card(id).map(|waiting| waiting.shown(self.clock.now()))
    }

    /// Whether the card is open, and no client waits for its answer any more.
    pub fn client_has_left(&self, id: &str) -> bool {
        self.current_approvals().card(id).is_some_and(WaitingCard::client_has_left)
    }

    /// Blocks.
    pub fn approve(self: &Arc<Self>, id: &str, approval: Approval, authority: &Authority) -> Result<(), Error> {
        self.secrets.check(authority)?;
        // Made first, so that a card that cannot be approved in this way stays open.
        let policy_change = if approval == Approval::Always { Some(self.policy_change_for(id)?) } else { None };
        self.record_approval(id, approval, ApprovedBy::Authority, authority.means)?;
        if policy_change.is_some() {
            self.secrets.change(Change { policy: policy_change, ..Change::default() }, authority)?;
        }
        Ok(())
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

    /// A click never changes the policy.
    pub fn approve_by_click(self: &Arc<Self>, id: &str, approval: Approval) -> Result<(), Error> {
        if approval == Approval::Always || !self.click_is_enough(id) {
            return Err(Error::ClickIsNotEnough);
        }
        self.record_approval(id, approval, ApprovedBy::Click, "a click")
    }

    /// The lasting grants that are in force, oldest first.
    pub fn grants(&self) -> Vec<GrantInfo> {
        let mut grants = self.current_approvals().grants();
        let agents = self.sessions.all();
        grants.retain(|grant| agents.iter().any(|agent| !agent.is_revoked() && agent.session_id() == grant.session));
        grants
    }

    /// Takes no authority. It also ends the streams that the grant has let through.
    pub fn revoke_grant(&self, id: &str) -> Result<(), Error> {
        self.current_approvals().revoke_grant(id)?;
        self.epoch.advance();
        Ok(())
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
            project: question.project.as_ref().map(safe),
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

    fn policy_change_for(&self, id: &str) -> Result<PolicyChange, Error> {
        let policy = self.secrets.snapshot().map_err(|_| Error::Locked)?.policy.clone();
        let addition = {
            let approvals = self.current_approvals();
            let waiting = approvals.card(id).ok_or_else(|| Error::NoCard(id.into()))?;
            waiting.request().and_then(|asking| asking.addition.clone()).ok_or(Error::NoExactRule)?
        };
        Ok(PolicyChange { text: addition.add_to(&policy.text)?, based_on: policy.version.clone() })
    }

    fn record_approval(
        self: &Arc<Self>,
        id: &str,
        approval: Approval,
        by: ApprovedBy,
        means: &str,
    ) -> Result<(), Error> {
        // Read first: if the policy changes from here on, the grant is void and not one for a policy nobody saw.
        let snapshot = self.secrets.snapshot().map_err(|_| Error::Locked)?;
        if let Some(agent) = self.current_approvals().approve(id, approval, by, means, &snapshot.policy.version)? {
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
            if let Ok(snapshot) = self.secrets.snapshot() {
                approvals.drop_outdated_grants(&snapshot.policy);
            }
        }
        approvals
    }

    /// Whether the card's session is over, or the policy now refuses its request or lets it pass.
    fn is_outdated(&self, waiting: &WaitingCard) -> bool {
        let Some(asking) = waiting.request() else { return false };
        let Ok(evaluation) = self.evaluate(&asking.request) else { return true };
        // Its offers were made under the credential's earlier terms. A request that still waits posts a new card.
        let terms = evaluation.credential.as_ref().map(|credential| credential.terms);
        if asking.scope.as_ref().is_some_and(|scope| Some(scope.terms) != terms) {
            return true;
        }
        let is_still_needed = match asking.topic {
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
            name: agent.name(),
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
