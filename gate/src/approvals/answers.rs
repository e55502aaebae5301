//! What a person sees of the cards, and what their answers do.

use std::sync::Arc;
use std::time::Duration;

use garita_audit::{Happening, Note};

use super::grant::{ApprovedBy, Grant, Lasting};
use super::store::{LockedApprovals, SessionAnswers};
use super::topic::{CallScope, Topic};
use super::waiting::{Answer, Asker, WaitingCard};
use crate::card::Card;
use crate::choice::{Approval, Lifetime};
use crate::error::Error;
use crate::sessions::AgentProcess;

pub(crate) const DENIAL_LIFETIME: Duration = Duration::from_secs(300);
/// For one session. A past grant only explains a new card, so forgetting it opens nothing.
const REMEMBERED_GRANTS: usize = 1024;

/// What a lasting grant is going to be.
struct LastingTerms {
    topic: Topic,
    covers: String,
    lifetime: Lifetime,
}

impl LastingTerms {
    /// `None` where the approval leaves no lasting grant. Fails if the card does not offer the approval.
    fn of(waiting: &WaitingCard, approval: Approval) -> Result<Option<Self>, Error> {
        let offers = &waiting.card.offers;
        let scope = waiting.request().and_then(|asking| asking.scope.clone());
        // The card for a host, a key or the clipboard asks about many requests already.
        let as_asked = |lifetime| {
            let topic = waiting.topic().filter(|_| offers.can_be_shortened)?;
            Some(Self { topic: topic.clone(), covers: topic.words()?, lifetime })
        };
        match approval {
            Approval::Once | Approval::Always => Ok(as_asked(Lifetime::Session)),
            Approval::These(lifetime) => match scope.zip(offers.these.as_ref()) {
                Some((scope, words)) => {
                    let covers = format!("{words}, with {}", scope.credential);
                    Ok(Some(Self { topic: Topic::Calls(scope.into()), covers, lifetime }))
                }
                None => as_asked(lifetime).map(Some).ok_or(Error::CannotLast),
            },
            Approval::All(lifetime) => {
                let (scope, covers) = scope.zip(offers.all.clone()).ok_or(Error::CannotWiden)?;
                Ok(Some(Self { topic: Topic::Calls(CallScope { kind: None, ..scope }.into()), covers, lifetime }))
            }
        }
    }
}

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
        approval: Approval,
        by: ApprovedBy,
        means: &str,
        policy_version: &str,
    ) -> Result<Option<Arc<AgentProcess>>, Error> {
        let waiting = self.card(id).ok_or_else(|| Error::NoCard(id.into()))?;
        let terms = LastingTerms::of(waiting, approval)?;
        let waiting = self.take(id)?;
        let mut ending = format!(", with {means}");
        let mut grant = None;
        if let Some(terms) = terms.as_ref().filter(|_| matches!(approval, Approval::These(_) | Approval::All(_))) {
            ending += &format!(", and {}: {}", terms.lifetime.words(), terms.covers);
            grant = Some(format!("{} ({})", terms.covers, terms.lifetime.words()));
        }
        if let Some(addition) = waiting.card.offers.always.as_ref().filter(|_| approval == Approval::Always) {
            ending += &format!(", and always: {addition}");
            grant = Some(format!("always, by adding {addition}"));
        }
        // The note comes first, so that the log shows the approval before anything that it releases.
        self.journal.note(Note { grant, ..waiting.note(Happening::Approved, &ending) });

        let WaitingCard { card, agent, asker, .. } = waiting;
        match (asker, terms) {
            (Asker::Garita(sender), _) => {
                let _ = sender.send(Answer::Approved);
            }
            (Asker::Request(_), Some(terms)) => self.add_lasting_grant(&card, terms, by),
            (Asker::Request(asking), None) if asking.topic != Topic::Session => {
                let grant = Grant::for_one_use(&card, by, policy_version, self.clock.now());
                self.add_grant(&card.session, asking.topic, grant);
            }
            (Asker::Request(_), None) => {}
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
            Asker::Request(asking) => asking.topic,
            Asker::Garita(sender) => {
                let _ = sender.send(Answer::Denied);
                return Ok(());
            }
        };
        if topic == Topic::Session {
            waiting.agent.note_denial(self.clock.now(), DENIAL_LIFETIME);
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

    /// Also takes back the cards that the grant covers. Their requests pass by it.
    fn add_lasting_grant(&mut self, card: &Card, terms: LastingTerms, by: ApprovedBy) {
        let LastingTerms { topic, covers, lifetime } = terms;
        let is_covered = |other: &WaitingCard| {
            let Some(asking) = other.request().filter(|_| other.card.session == card.session) else { return false };
            asking.topic.wider(asking.scope.as_ref()).contains(&topic)
        };
        self.withdraw(is_covered, &format!("the approval of {} covers it", card.id));
        let now = self.clock.now();
        let grant = Grant {
            deadline: lifetime.deadline(now),
            lasting: Some(Lasting::new(covers, now)),
            ..Grant::for_the_session(Some(card), by)
        };
        self.add_grant(&card.session, topic, grant);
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
