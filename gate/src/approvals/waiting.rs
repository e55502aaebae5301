//! A card that waits for its answer.

use std::sync::Arc;
use std::time::Duration;

use garita_audit::{Happening, Note};
use garita_policy::{KeyFingerprint, text};
use tokio::sync::oneshot;

use super::grant::Topic;
use crate::card::Card;
use crate::request::Request;
use crate::sessions::AgentProcess;

pub(crate) const CARD_LIFETIME: Duration = Duration::from_secs(600);
const LOGGED_CHARACTERS: usize = 2048;

pub(crate) struct WaitingCard {
    pub card: Card,
    pub agent: Arc<AgentProcess>,
    pub asker: Asker,
}

pub(crate) enum Asker {
    /// An agent's request. The card outlasts its client, which may send it again after the approval.
    Request { request: Arc<Request>, topic: Topic, deadline: Duration },
    /// Garita itself, which takes the card back when it no longer needs the answer.
    Garita(oneshot::Sender<Answer>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Approved,
    Denied,
}

impl WaitingCard {
    pub fn topic(&self) -> Option<&Topic> {
        match &self.asker {
            Asker::Request { topic, .. } => Some(topic),
            Asker::Garita(_) => None,
        }
    }

    pub fn has_expired(&self, now: Duration) -> bool {
        matches!(self.asker, Asker::Request { deadline, .. } if now >= deadline)
    }

    /// A note for the log. `ending` follows the words for what was asked.
    pub fn note(&self, event: Happening, ending: &str) -> Note {
        let card = &self.card;
        let subject = match self.topic() {
            Some(Topic::Session) => "the session".to_owned(),
            Some(Topic::Clipboard) => "images from the clipboard".to_owned(),
            Some(Topic::HostReads(target)) => format!("reads from {target}"),
            Some(Topic::HostWrites(target)) => format!("writes to {target}"),
            Some(Topic::ForeignKeys(target, keys)) => {
                format!("the foreign key {} at {target}", KeyFingerprint::list(keys))
            }
            Some(Topic::Call(_)) | None => text::clipped(&card.action, LOGGED_CHARACTERS).into(),
        };
        let opens_session_too = card.opens.is_some() && self.topic() != Some(&Topic::Session);
        let beginning = if opens_session_too { "the session and " } else { "" };
        Note {
            session: Some(card.session.clone()),
            caller: Some(card.caller.clone()),
            card: Some(card.id.clone()),
            ..Note::new(event, format!("{beginning}{subject}{ending}"))
        }
    }
}
