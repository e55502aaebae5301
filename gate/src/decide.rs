//! What a person sees of the gate, and how their answers reach it.

use std::sync::Arc;

use garita_audit::Happening;
use garita_policy::{Card, Click, Code, Refusal, text};
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;

use crate::desk::{Question, Topic};
use crate::session::Approval;
use crate::{Authority, Client, Error, Gate};

/// Something that a person should know, with nothing to approve. Its text is safe to show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub title: String,
    pub lines: Vec<String>,
}

impl Gate {
    /// The open cards, oldest first.
    pub fn cards(&self) -> Vec<Card> {
        let now = self.clock.now();
        self.desk.lock().questions.iter().filter(|q| now < q.deadline).map(|question| question.card.clone()).collect()
    }

    pub fn card_ids(&self) -> Vec<String> {
        self.desk.lock().questions.iter().map(|question| question.card.id.clone()).collect()
    }

    pub fn card(&self, id: &str) -> Option<Card> {
        self.desk.lock().questions.iter().find(|question| question.card.id == id).map(|question| question.card.clone())
    }

    pub fn notices(&self) -> broadcast::Receiver<Notice> {
        self.notices.subscribe()
    }

    /// Blocks.
    pub fn approve(self: &Arc<Self>, id: &str, authority: &Authority) -> Result<(), Error> {
        self.check(authority)?;
        self.settle(id, Approval::Authority, authority.means)
    }

    /// Any process on the desktop's bus can press a button, so a click counts only where the agent has no bus.
    pub fn click_is_enough(&self, id: &str) -> bool {
        let desk = self.desk.lock();
        let Some(question) = desk.questions.iter().find(|question| question.card.id == id) else { return false };
        let out_of_reach = question.case.client.tree.as_ref().is_ok_and(|tree| tree.launch.out_of_reach);
        match self.snapshot().map(|snapshot| snapshot.policy.approvals.click) {
            Ok(Click::Always) => true,
            Ok(Click::Confined) => out_of_reach && question.session.approval.get() == Some(&Approval::Authority),
            Ok(Click::Never) | Err(_) => false,
        }
    }

    pub fn approve_by_click(self: &Arc<Self>, id: &str) -> Result<(), Error> {
        if !self.click_is_enough(id) {
            return Err(Error::Invalid("this card takes the passphrase".into()));
        }
        self.settle(id, Approval::Click, "a click")
    }

    pub fn deny(&self, id: &str) -> Result<(), Error> {
        let (mut desk, now) = (self.desk.lock(), self.clock.now());
        let question = desk.take(id, now).ok_or_else(|| Error::NoCard(id.into()))?;
        desk.deny(&question, now);
        self.note(question.note(Happening::Denied, ""));
        if question.topic == Topic::Session {
            self.withdraw(
                &mut desk.questions,
                |other| other.session.id == question.session.id,
                ": the session was denied",
            );
        }
        Ok(())
    }

    /// Passes an agent's wish on to the person. It changes nothing.
    pub async fn pass_on_wish(&self, client: &Client, lines: &[String]) {
        let _turn = self.pace(client).await;
        let lines: Vec<String> = lines.iter().map(|line| self.masked(line)).collect();
        client.tree.iter().for_each(|tree| {
            self.note(tree.note(Happening::CredentialRequested, text::clipped(&lines.join("; "), 2048)))
        });
        self.tell(client, "An agent asks for a credential", &lines.iter().map(String::as_str).collect::<Vec<_>>());
    }

    fn tell(&self, client: &Client, title: &str, lines: &[&str]) {
        let shown = |line: &str| text::visible(&text::clipped(line, 300)).into_owned();
        let lines = lines.iter().copied().chain([&format!("From {}", client.opener.label)[..]]).map(shown).collect();
        let _ = self.notices.send(Notice { title: shown(title), lines });
    }

    pub(crate) fn notify(&self, client: &Client, action: &str, refusal: &Refusal) {
        match refusal.code {
            Code::Locked => {
                self.tell(client, "Garita is locked", &[action, "Refused. `garita unlock` opens the vault."])
            }
            _ => self.tell(client, "Stopped: a credential for another host", &[action, &refusal.message]),
        }
    }

    pub(crate) fn expire_cards(&self) {
        let now = self.clock.now();
        self.withdraw(&mut self.desk.lock().questions, |question| now >= question.deadline, ": nobody answered");
    }

    /// Withdraws the cards of sessions that are over, and of requests that the policy now refuses or lets pass.
    pub(crate) fn void_stale_cards(&self) {
        let is_stale = |question: &Question| match self.climb(&question.case) {
            Ok(standing) if standing.session.id != question.session.id => true,
            Ok(standing) if question.topic == Topic::Session => !standing.needs_session(),
            Ok(standing) => standing.needs.decision.is_none(),
            Err(_) => true,
        };
        self.withdraw(&mut self.desk.lock().questions, is_stale, ": it no longer applies");
    }

    fn settle(self: &Arc<Self>, id: &str, approval: Approval, means: &str) -> Result<(), Error> {
        let (mut desk, now) = (self.desk.lock(), self.clock.now());
        let snapshot = self.snapshot().map_err(|_| Error::Locked)?;
        let question = desk.take(id, now).ok_or_else(|| Error::NoCard(id.into()))?;
        // The note comes first, so that the log shows the approval before anything that it releases.
        self.note(question.note(Happening::Approved, &format!(", with {means}")));
        match &question.topic {
            Topic::Session => {}
            Topic::Host(target, decision) => {
                drop(question.session.hosts.lock().insert((target.clone(), *decision), id.into()))
            }
            Topic::Call(_) => desk.grant(&question, &snapshot.policy.version, now),
        }
        if question.card.opens.is_some() && question.session.approval.set(approval).is_ok() {
            let is_sibling = |other: &Question| other.session.id == question.session.id;
            self.withdraw(
                &mut desk.questions,
                |other| is_sibling(other) && other.topic == Topic::Session,
                ": it was approved",
            );
            desk.questions.iter_mut().filter(|other| is_sibling(other)).for_each(|other| other.card.opens = None);
            question.case.client.tree.iter().for_each(|tree| self.remember_program(tree));
        }
        Ok(())
    }

    fn withdraw(&self, questions: &mut Vec<Question>, is_meant: impl Fn(&Question) -> bool, why: &str) {
        for question in questions.extract_if(.., |question| is_meant(question)) {
            self.note(question.note(Happening::Withdrawn, why));
        }
    }
}
