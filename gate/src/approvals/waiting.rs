//! A card that waits for its answer.

use std::sync::Arc;
use std::time::Duration;

use garita_audit::{Happening, Note};
use garita_policy::{Action, Addition, text};
use tokio::sync::oneshot;

use super::topic::{CallScope, Topic};
use crate::card::{Card, CardKind};
use crate::request::Request;
use crate::sessions::AgentProcess;

pub(crate) const CARD_LIFETIME: Duration = Duration::from_secs(600);
const LOGGED_CHARACTERS: usize = 2048;

pub(crate) struct WaitingCard {
    pub card: Card,
    pub agent: Arc<AgentProcess>,
    pub asker: Asker,
    pub posted_at: Duration,
}

pub(crate) enum Asker {
    /// An agent's request. The card outlasts its client, which may send it again after the approval.
    Request(Box<AskingRequest>),
    /// Garita itself, which takes the card back when it no longer needs the answer.
    Garita(oneshot::Sender<Answer>),
}

pub(crate) struct AskingRequest {
    pub request: Arc<Request>,
    pub topic: Topic,
    /// Present if the card offers a grant for the request's kind.
    pub scope: Option<CallScope>,
    /// What `--always` adds to the policy, if the card offers that.
    pub addition: Option<Addition>,
    pub waiters: Waiters,
}

/// Each request that is held for a card has a clone of the card's own, so the card can count them.
#[derive(Clone, Default)]
pub(crate) struct Waiters(Arc<()>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Approved,
    Denied,
}

impl WaitingCard {
    pub fn request(&self) -> Option<&AskingRequest> {
        match &self.asker {
            Asker::Request(asking) => Some(asking),
            Asker::Garita(_) => None,
        }
    }

    pub fn topic(&self) -> Option<&Topic> {
        self.request().map(|asking| &asking.topic)
    }

    pub fn has_expired(&self, now: Duration) -> bool {
        self.request().is_some() && now >= self.posted_at + CARD_LIFETIME
    }

    pub fn client_has_left(&self) -> bool {
        self.request().is_some_and(|asking| Arc::strong_count(&asking.waiters.0) == 1)
    }

    /// The card as it is shown at this time.
    pub fn shown(&self, now: Duration) -> Card {
        let age_seconds = now.saturating_sub(self.posted_at).as_secs();
        Card { age_seconds, client_left: self.client_has_left(), ..self.card.clone() }
    }

    fn host(&self) -> Option<String> {
        let host = self.request()?.request.action.parts().host?;
        // The card's sentence is masked, so this leaves out a host whose name holds a secret.
        self.card.action.contains(&*host).then(|| host.into())
    }

    /// A note for the log. `ending` follows the words for what was asked.
    pub fn note(&self, event: Happening, ending: &str) -> Note {
        let card = &self.card;
        let subject = self.topic().and_then(Topic::words);
        let subject = subject.unwrap_or_else(|| text::clipped(&card.action, LOGGED_CHARACTERS).into());
        let opens_session_too = card.opens.is_some() && self.topic() != Some(&Topic::Session);
        let beginning = if opens_session_too { "the session and " } else { "" };
        // The session that reported a changed file need not be the one that changed it.
        let is_sessions = card.kind != CardKind::Review;
        Note {
            session: is_sessions.then(|| card.session.clone()),
            caller: is_sessions.then(|| card.caller.clone()),
            card: Some(card.id.clone()),
            credential: card.credential.clone(),
            host: self.host(),
            quotes_sql: self.request().is_some_and(|asking| matches!(asking.request.action, Action::Sql(_))),
            ..Note::new(event, format!("{beginning}{subject}{ending}"))
        }
    }
}
