//! The one store of cards, grants and denials, and the question that every request puts to it: is this covered?

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use garita_audit::Happening;
use garita_policy::{Code, Refusal};
use parking_lot::{Mutex, MutexGuard};

use super::grant::{ApprovedBy, AttemptResult, Grant};
use super::topic::{CallScope, Topic};
use super::waiting::{Asker, AskingRequest, Waiters, WaitingCard};
use crate::card::{Card, Reason};
use crate::clock::Clock;
use crate::journal::Journal;
use crate::sessions::{AgentProcess, MAX_DETAIL_BYTES};

const CARDS_PER_SESSION: usize = 32;

pub(crate) struct Approvals {
    state: Mutex<State>,
    journal: Arc<Journal>,
    clock: Arc<dyn Clock>,
}

#[derive(Default)]
pub(super) struct State {
    /// Oldest first.
    pub cards: Vec<WaitingCard>,
    /// By the session's id.
    pub sessions: HashMap<String, SessionAnswers>,
    /// The epoch in which the cards were last found to apply.
    epoch: u64,
}

#[derive(Default)]
pub(super) struct SessionAnswers {
    /// The latest grant for each topic. One that is used up or has expired stays, to explain the next card.
    pub grants: HashMap<Topic, Grant>,
    /// When each denial ends.
    pub denials: HashMap<Topic, Duration>,
}

/// The store while it is locked, so that a grant is found and spent in one step.
pub(crate) struct LockedApprovals<'a> {
    pub(super) state: MutexGuard<'a, State>,
    pub(super) journal: &'a Journal,
    pub(super) clock: &'a dyn Clock,
}

/// The approvals that the policy wants for one request.
pub(crate) struct Need<'a> {
    pub session: &'a str,
    pub policy_version: &'a str,
    /// The session itself must be approved.
    pub session_approval: bool,
    pub topic: Option<Topic>,
    /// Present if a grant for the request's kind may cover it.
    pub scope: Option<CallScope>,
}

pub(crate) enum Coverage {
    Covered,
    /// A person must answer this first.
    Missing(Topic),
}

/// The grant that let a request through.
pub(crate) struct UsedGrant {
    pub card: String,
    /// Present if the grant was for this one request.
    pub single_use: Option<SingleUse>,
    /// Present if it was a lasting one.
    pub is_revoked: Option<Arc<AtomicBool>>,
}

pub(crate) struct SingleUse {
    /// The card's, so that the log ties the request to it though its client sent it anew.
    pub operation: String,
    pub result: Arc<OnceLock<AttemptResult>>,
}

impl Approvals {
    pub(crate) fn new(journal: Arc<Journal>, clock: Arc<dyn Clock>) -> Self {
        Self { state: Mutex::default(), journal, clock }
    }

    pub(crate) fn lock(&self) -> LockedApprovals<'_> {
        LockedApprovals { state: self.state.lock(), journal: &self.journal, clock: &*self.clock }
    }
}

impl LockedApprovals<'_> {
    pub fn session_approval(&self, session: &str) -> Option<ApprovedBy> {
        Some(self.state.sessions.get(session)?.grants.get(&Topic::Session)?.approved_by)
    }

    /// Fails if a person has lately denied what is missing.
    pub fn coverage(&self, need: &Need) -> Result<Coverage, Refusal> {
        let lacks_session = need.session_approval && self.session_approval(need.session).is_none();
        let missing = need.topic.as_ref().filter(|_| self.granted_topic(need).is_none());
        // The denial of one request holds against a grant for its kind.
        let is_call = |topic: &&Topic| matches!(topic, Topic::Call(_));
        if let Some(topic) = missing.or(need.topic.as_ref().filter(is_call)) {
            self.check_not_denied(need.session, topic, "this request")?;
        }
        if lacks_session {
            self.check_not_denied(need.session, &Topic::Session, "this session")?;
        }
        // The card for a topic approves the session too, so a person is asked once.
        Ok(match missing {
            Some(topic) => Coverage::Missing(topic.clone()),
            None if lacks_session => Coverage::Missing(Topic::Session),
            None => Coverage::Covered,
        })
    }

    /// Spends one use of the grant that covers the need's topic.
    pub fn spend(&mut self, need: &Need) -> Option<UsedGrant> {
        let topic = self.granted_topic(need)?;
        let grant = self.state.sessions.get_mut(need.session)?.grants.get_mut(&topic)?;
        let card = grant.card.as_ref()?;
        grant.uses += 1;
        let single_use = || SingleUse { operation: card.operation.clone(), result: grant.result.clone() };
        Some(UsedGrant {
            card: card.id.clone(),
            single_use: grant.is_single_use().then(single_use),
            is_revoked: grant.lasting.as_ref().map(|lasting| lasting.is_revoked.clone()),
        })
    }

    /// If the session has a card for this topic, counts one more request as waiting for it.
    pub fn join_card(&self, session: &str, topic: &Topic) -> Option<Waiters> {
        let is_meant = |waiting: &&WaitingCard| waiting.card.session == session && waiting.topic() == Some(topic);
        let waiting = self.state.cards.iter().find(is_meant)?;
        if waiting.client_has_left() {
            self.journal.announce_change();
        }
        Some(waiting.request()?.waiters.clone())
    }

    /// Shows a request's card. Gives its operation, which is an earlier one if the request retries a failure.
    pub fn post(&mut self, mut card: Card, asking: AskingRequest, agent: Arc<AgentProcess>) -> Result<String, Refusal> {
        let is_same_session =
            |waiting: &&WaitingCard| waiting.agent.shares_limits_with(&agent) && waiting.topic().is_some();
        if self.state.cards.iter().filter(is_same_session).count() >= CARDS_PER_SESSION {
            let message =
                format!("This session has {CARDS_PER_SESSION} requests waiting for the user. Wait for their answers.");
            return Err(Code::RateLimited.because(message));
        }
        let shown_bytes: usize =
            self.state.cards.iter().filter(is_same_session).map(|other| other.card.detail.len()).sum();
        if shown_bytes + card.detail.len() > MAX_DETAIL_BYTES {
            return Err(Code::TooLarge.because("Too many long cards of this session are waiting for the user."));
        }
        self.explain(&mut card, &asking.topic);
        let operation = card.operation.clone();
        self.add_card(card, agent, Asker::Request(asking.into()));
        Ok(operation)
    }

    /// Takes back each card for which `is_meant` holds. `why` is for the log.
    pub fn withdraw(&mut self, is_meant: impl Fn(&WaitingCard) -> bool, why: &str) {
        for waiting in self.state.cards.extract_if(.., |waiting| is_meant(waiting)) {
            self.journal.note(waiting.note(Happening::Withdrawn, &format!(": {why}")));
        }
    }

    /// Whether the cards have to be evaluated again. The caller must then do so before it unlocks the store.
    pub fn catch_up(&mut self, epoch: u64) -> bool {
        std::mem::replace(&mut self.state.epoch, epoch) != epoch
    }

    /// Drops the grants and denials of every session but these.
    pub fn retain_sessions(&mut self, live: &[String]) {
        self.state.sessions.retain(|id, _| live.contains(id));
    }

    pub(super) fn add_card(&mut self, card: Card, agent: Arc<AgentProcess>, asker: Asker) {
        let waiting = WaitingCard { card, agent, asker, posted_at: self.clock.now() };
        self.journal.note(waiting.note(Happening::Asked, ""));
        self.state.cards.push(waiting);
    }

    /// The topic of a valid grant that covers the need's own topic.
    fn granted_topic(&self, need: &Need) -> Option<Topic> {
        let topic = need.topic.as_ref()?;
        let grants = &self.state.sessions.get(need.session)?.grants;
        let now = self.clock.now();
        let is_granted =
            |topic: &Topic| grants.get(topic).is_some_and(|grant| grant.is_valid(need.policy_version, now));
        if is_granted(topic) {
            return Some(topic.clone());
        }
        topic.wider(need.scope.as_ref()).into_iter().find(is_granted)
    }

    fn check_not_denied(&self, session: &str, topic: &Topic, what: &str) -> Result<(), Refusal> {
        let denial_ends = self.state.sessions.get(session).and_then(|answers| answers.denials.get(topic));
        if denial_ends.is_some_and(|ends| self.clock.now() < *ends) {
            return Err(Code::Denied.because(format!("The user denied {what}. Do not try again unless they ask.")));
        }
        Ok(())
    }

    /// Says on a new card why an earlier approval does not cover it.
    fn explain(&self, card: &mut Card, topic: &Topic) {
        let now = self.clock.now();
        let earlier = self.state.sessions.get(&card.session).and_then(|answers| answers.grants.get(topic));
        match earlier {
            Some(grant) if grant.is_used_up() => {
                let result = grant.result.get();
                let description =
                    result.map_or("The earlier attempt is still under way.", |result| &result.description);
                card.reason = Some(Reason::Replay);
                card.earlier = Some(description.into());
                if let Some(approved) = grant.card.as_ref().filter(|_| result.is_some_and(|result| result.failed)) {
                    card.operation = approved.operation.clone();
                }
            }
            Some(grant) if !grant.is_single_use() => {}
            Some(grant) if grant.has_expired(now) => card.reason = Some(Reason::Expired),
            Some(_) => card.reason = Some(Reason::Scope),
            None if matches!(topic, Topic::Call(_)) && self.has_unused_lookalike(card, now) => {
                card.reason = Some(Reason::Scope);
            }
            None => {}
        }
    }

    fn has_unused_lookalike(&self, card: &Card, now: Duration) -> bool {
        let mut grants = self.state.sessions.values().flat_map(|answers| answers.grants.values());
        grants.any(|grant| {
            grant.is_single_use()
                && !grant.is_used_up()
                && !grant.has_expired(now)
                && grant.card.as_ref().is_some_and(|approved| approved.looks_like(card))
        })
    }
}
