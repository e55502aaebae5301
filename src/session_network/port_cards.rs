//! The cards that ask whether one session may reach a port on the host's loopback, and their answers.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use garita_gate::{Answer, CardKind, Gate, Question, SessionHandle};
use tokio::task::{AbortHandle, JoinSet};

/// A session that scans the ports must not bury the person's other cards.
const MAX_OPEN_CARDS: usize = 3;

pub(super) struct PortCards {
    gate: Arc<Gate>,
    session: SessionHandle,
    state: State,
}

/// A lock gives the session a new id, and with that this starts afresh.
#[derive(Default)]
struct State {
    session_id: String,
    /// Each task waits for one card's answer. Ending the task withdraws the card.
    tasks: JoinSet<(u16, Answer)>,
    open: HashMap<u16, AbortHandle>,
    approved: BTreeSet<u16>,
    denied: BTreeSet<u16>,
}

impl PortCards {
    pub fn new(gate: Arc<Gate>, session: SessionHandle) -> Self {
        Self { gate, session, state: State::default() }
    }

    pub fn ask(&mut self, port: u16) {
        if !self.catch_up() {
            return;
        }
        let state = &mut self.state;
        let is_answered = state.approved.contains(&port) || state.denied.contains(&port);
        if is_answered || state.open.contains_key(&port) || state.open.len() >= MAX_OPEN_CARDS {
            return;
        }
        let pending = self.gate.ask(&self.session, question(port));
        let task = state.tasks.spawn(async move { (port, pending.answer().await) });
        state.open.insert(port, task);
    }

    pub fn withdraw(&mut self, port: u16) {
        if let Some(task) = self.state.open.remove(&port) {
            task.abort();
        }
    }

    /// Waits for the next answer, and records it. It loses none if it is cancelled.
    pub async fn take_answer(&mut self) {
        let state = &mut self.state;
        while let Some(ended) = state.tasks.join_next().await {
            if let Ok((port, answer)) = ended {
                state.open.remove(&port);
                match answer {
                    Answer::Approved => state.approved.insert(port),
                    Answer::Denied => state.denied.insert(port),
                };
                return;
            }
        }
        std::future::pending().await
    }

    pub fn approved(&mut self) -> &BTreeSet<u16> {
        self.catch_up();
        &self.state.approved
    }

    /// Forgets every card and answer after a lock or a revocation. Gives whether the session may ask.
    fn catch_up(&mut self) -> bool {
        let is_live = self.gate.is_live(&self.session);
        let session_id = self.session.id();
        if !is_live || self.state.session_id != session_id {
            self.state = State { session_id, ..State::default() };
        }
        is_live
    }
}

fn question(port: u16) -> Question {
    Question {
        kind: CardKind::Port,
        subject: format!("localhost:{port}"),
        project: None,
        summary: format!("Connect to port {port} on this machine"),
        detail: vec!["The session could then use all that listens there, unread and unlogged.".into()],
    }
}
