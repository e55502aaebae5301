//! A card that no request waits for: Garita's own question about a changed file or a port.

use std::sync::Arc;

use garita_policy::Signature;
use tokio::sync::oneshot;

use super::store::Approvals;
use super::waiting::{Answer, Asker};
use crate::card::{Card, CardKind, Offers};
use crate::ids::new_id;
use crate::sessions::SessionHandle;

pub struct Question {
    pub kind: CardKind,
    /// What the title names, such as a file's path.
    pub subject: String,
    /// For a changed file, its project. The card then names that in place of the session, which only reported it.
    pub project: Option<String>,
    /// One line that says what has happened. It goes into the log too.
    pub summary: String,
    /// One fact a line.
    pub detail: Vec<String>,
}

/// The card stays, through locks and revocations, until it is answered or this is dropped.
pub struct PendingAnswer {
    approvals: Arc<Approvals>,
    card: String,
    receiver: oneshot::Receiver<Answer>,
}

impl Approvals {
    /// The question's text must already be safe to show.
    pub(crate) fn ask(self: &Arc<Self>, session: &SessionHandle, question: Question) -> PendingAnswer {
        let agent = session.0.clone();
        let effect = if question.kind == CardKind::Port { "open this port to the session" } else { "keep this change" };
        let mut card = Card {
            id: new_id('c'),
            kind: question.kind,
            operation: String::new(),
            session: agent.session_id(),
            session_name: agent.name(),
            caller: agent.label(),
            signature: Signature::Unsigned,
            changed: false,
            confined: agent.options.confined,
            machine: agent.machine(),
            destination: question.subject,
            effect: effect.into(),
            action: question.summary,
            credential: None,
            detail: question.detail.join("\n"),
            reason: None,
            earlier: None,
            scope: None,
            opens: None,
            unseen: None,
            offers: Offers::default(),
            age_seconds: 0,
            client_left: false,
        };
        if let Some(project) = question.project {
            card.session_name = format!("you, or any session that was running in {project}");
            card.caller = "not known".into();
        }
        let (sender, receiver) = oneshot::channel();
        let pending = PendingAnswer { approvals: self.clone(), card: card.id.clone(), receiver };
        self.lock().add_card(card, agent, Asker::Garita(sender));
        pending
    }
}

impl PendingAnswer {
    pub fn card_id(&self) -> &str {
        &self.card
    }

    pub async fn answer(mut self) -> Answer {
        (&mut self.receiver).await.expect("only an answer or this value's drop removes the card")
    }
}

impl Drop for PendingAnswer {
    fn drop(&mut self) {
        self.approvals.lock().withdraw(|waiting| waiting.card.id == self.card, "it no longer applies");
    }
}
