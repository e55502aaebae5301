//! What a person sees of the cards, and what their answers do.

use std::sync::Arc;
use std::time::Duration;

use garita_audit::Happening;

use super::grant::{ApprovedBy, Grant, Topic};
use super::store::{LockedApprovals, SessionAnswers};
use super::waiting::{Answer, Asker, WaitingCard};
use crate::card::Card;
use crate::error::Error;
use crate::sessions::AgentProcess;

pub(crate) const DENIAL_LIFETIME: Duration = Duration::from_secs(300);
/// For one session. A past grant only explains a new card, so forgetting it opens nothing.
const REMEMBERED_GRANTS: usize = 1024;

impl LockedApprovals<'_> {
    /// The cards that can be answered, oldest first.
    pub fn cards(&self) -> impl Iterator<Item = &WaitingCard> {
        let now = self.clock.now();
        self.state.cards.iter().filter(move |waiting| !waiting.has_expired(now))
    }

    pub fn card(&self, id: &str) -> Option<&WaitingCard> {
        self.cards().find(|waiting| waiting.card.id.eq_ignore_ascii_case(id))
    }

    /// `means` says how the person showed who they are. Gives the agent, if this has approved its session.
    pub fn approve(
        &mut self,
        id: &str,
        by: ApprovedBy,
        means: &str,
        policy_version: &str,
    ) -> Result<Option<Arc<AgentProcess>>, Error> {
        let waiting = self.take(id)?;
        // The note comes first, so that the log shows the approval before anything that it releases.
        self.journal.note(waiting.note(Happening::Approved, &format!(", with {means}")));
        let WaitingCard { card, agent, asker } = waiting;
        match asker {
            Asker::Garita(sender) => {
                let _ = sender.send(Answer::Approved);
            }
            Asker::Request { topic: Topic::Session, .. } => {}
            Asker::Request { topic: topic @ Topic::Call(_), .. } => {
                self.add_grant(&card.session, topic, Grant::for_one_use(&card, by, policy_version, self.clock.now()));
            }
            Asker::Request { topic, .. } => {
                self.add_grant(&card.session, topic, Grant::for_the_session(Some(&card), by))
            }
        }
        if card.opens.is_none() || self.session_approval(&card.session).is_some() {
            return Ok(None);
        }
        self.approve_session(&card.session, Some(&card), by);
        Ok(Some(agent))
    }

    /// `card` is the one that was approved, unless this happens at the launch.
    pub fn approve_session(&mut self, session: &str, card: Option<&Card>, by: ApprovedBy) {
        self.add_grant(session, Topic::Session, Grant::for_the_session(card, by));
        let asks_the_same =
            |other: &WaitingCard| other.card.session == session && other.topic() == Some(&Topic::Session);
        self.withdraw(asks_the_same, "it was approved");
        for other in self.state.cards.iter_mut().filter(|other| other.card.session == session) {
            other.card.opens = None;
        }
    }

    pub fn deny(&mut self, id: &str) -> Result<(), Error> {
        let waiting = self.take(id)?;
        self.journal.note(waiting.note(Happening::Denied, ""));
        let session = waiting.card.session;
        let topic = match waiting.asker {
            Asker::Request { topic, .. } => topic,
            Asker::Garita(sender) => {
                let _ = sender.send(Answer::Denied);
                return Ok(());
            }
        };
        if topic == Topic::Session {
            self.withdraw(|other| other.card.session == session && other.topic().is_some(), "the session was denied");
        }
        let now = self.clock.now();
        let denials = &mut self.answers_of(&session).denials;
        denials.retain(|_, ends| now < *ends);
        denials.insert(topic, now + DENIAL_LIFETIME);
        Ok(())
    }

    pub fn expire_cards(&mut self) {
        let now = self.clock.now();
        self.withdraw(|waiting| waiting.has_expired(now), "nobody answered");
    }

    fn take(&mut self, id: &str) -> Result<WaitingCard, Error> {
        let now = self.clock.now();
        let is_meant = |waiting: &WaitingCard| waiting.card.id.eq_ignore_ascii_case(id) && !waiting.has_expired(now);
        let index = self.state.cards.iter().position(is_meant).ok_or_else(|| Error::NoCard(id.into()))?;
        Ok(self.state.cards.remove(index))
    }

    fn add_grant(&mut self, session: &str, topic: Topic, grant: Grant) {
        let now = self.clock.now();
        let grants = &mut self.answers_of(session).grants;
        if grants.len() >= REMEMBERED_GRANTS {
            grants.retain(|_, grant| !grant.has_expired(now));
        }
        grants.insert(topic, grant);
    }

    fn answers_of(&mut self, session: &str) -> &mut SessionAnswers {
        self.state.sessions.entry(session.into()).or_default()
    }
}
