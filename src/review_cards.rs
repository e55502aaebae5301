//! The daemon's side of review: it keeps a card open for each change that waits, and carries out the card's answer.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use garita_admin::protocol::ReviewScope;
use garita_gate::{Answer, CardKind, Gate, Question, SessionHandle};
use garita_review::Review;
use rustix::process::Pid;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::paths::is_within;
use crate::reviews::{Reviews, heading};

/// A session can change files without end. The rest wait in `garita review`.
const MAX_CARDS: usize = 8;
/// A longer difference is not put on a card, which then cannot be kept.
const MAX_LINES: usize = 2000;
const MAX_BYTES: usize = 128 << 10;
const REMEMBERED_OUTCOMES: usize = 4 * MAX_CARDS;
const WHY_HELD: &str = "Garita took this out of the real git folder, as it does with your own changes while a session \
                        runs. If it is yours, Keep restores it.";

/// What to tell the person of their answer.
type Outcome = Result<String, String>;

pub struct ReviewCards {
    gate: Arc<Gate>,
    reviews: Reviews,
    runtime: Handle,
    /// By the process that launched each, which reports its reviews even after the session has ended.
    sessions: Mutex<HashMap<u32, SessionHandle>>,
    /// Held while git runs, so no launch or request may wait for it.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By the review's id.
    open: HashMap<String, OpenCard>,
    /// The task of each recent card, with the card's id.
    tasks: VecDeque<(String, JoinHandle<Option<Outcome>>)>,
}

struct OpenCard {
    digest: String,
    session: SessionHandle,
    /// Withdraws the card when it is dropped.
    _withdraw: DropGuard,
}

impl ReviewCards {
    pub fn new(gate: Arc<Gate>, reviews: Reviews) -> Arc<Self> {
        Arc::new(Self {
            gate,
            reviews,
            runtime: Handle::current(),
            sessions: Mutex::default(),
            state: Mutex::default(),
        })
    }

    pub fn add_session(&self, launcher: u32, session: SessionHandle) {
        let is_alive =
            |pid: u32| Pid::from_raw(pid as i32).is_some_and(|pid| rustix::process::test_kill_process(pid).is_ok());
        let mut sessions = lock(&self.sessions);
        sessions.retain(|launcher, _| is_alive(*launcher));
        sessions.insert(launcher, session);
    }

    /// Makes the cards match the reviews. New cards come only for the scope of a session that `caller` has launched.
    /// The caller only says when to look: what a card shows is read from the store. Blocks.
    pub fn update(self: &Arc<Self>, caller: u32, scope: &ReviewScope) {
        let callers_session = lock(&self.sessions).get(&caller).cloned();
        let mut state = lock(&self.state);
        for review in self.renew_open_cards(&mut state) {
            let is_due = (review.is_urgent || scope.has_ended) && is_within(&review.path, &scope.roots);
            if let Some(session) = callers_session.as_ref().filter(|_| is_due && state.open.len() < MAX_CARDS) {
                self.post(&mut state, session.clone(), review, None);
            }
        }
    }

    /// Withdraws the cards of settled reviews, and replaces those of changed ones. Gives the reviews that have no card.
    fn renew_open_cards(self: &Arc<Self>, state: &mut State) -> Vec<Review> {
        let unanswered = self.reviews.unanswered();
        state.open.retain(|id, _| unanswered.iter().any(|review| review.id() == *id));
        let mut without_card = Vec::new();
        for review in unanswered {
            match state.open.get(&review.id()) {
                Some(open) if open.digest != review.digest() => self.post(state, open.session.clone(), review, None),
                Some(_) => {}
                None => without_card.push(review),
            }
        }
        without_card
    }

    /// Waits until the answer that a card has had is carried out. Blocks.
    pub fn outcome(&self, card: &str) -> Option<Outcome> {
        let mut state = lock(&self.state);
        let index = state.tasks.iter().position(|(id, _)| id.eq_ignore_ascii_case(card))?;
        let (_, task) = state.tasks.remove(index)?;
        drop(state);
        self.runtime.block_on(task).ok()?
    }

    /// `failure` says why the last answer to this review could not be carried out.
    fn post(self: &Arc<Self>, state: &mut State, session: SessionHandle, review: Review, failure: Option<&str>) {
        // The old card goes first, so that the two are never open together.
        state.open.remove(&review.id());
        let (mut question, is_whole) = question(&review);
        if let Some(failure) = failure {
            question.detail.insert(0, format!("Your answer was not carried out: {failure}"));
        }
        let pending = self.gate.ask(&session, question);
        let withdrawn = CancellationToken::new();
        let open = OpenCard { digest: review.digest(), session, _withdraw: withdrawn.clone().drop_guard() };
        state.open.insert(review.id(), open);

        let card = pending.card_id().to_owned();
        let cards = self.clone();
        let task = self.runtime.spawn(async move {
            let answer = withdrawn.run_until_cancelled(pending.answer()).await?;
            tokio::task::spawn_blocking(move || cards.carry_out(&review, answer, is_whole)).await.ok()
        });
        if state.tasks.len() >= REMEMBERED_OUTCOMES
            && let Some(oldest) = state.tasks.iter().position(|(_, task)| task.is_finished())
        {
            state.tasks.remove(oldest);
        }
        state.tasks.push_back((card, task));
    }

    fn carry_out(self: &Arc<Self>, review: &Review, answer: Answer, is_whole: bool) -> Outcome {
        // Held meanwhile, or an update could post the card again just before its review is removed.
        let mut state = lock(&self.state);
        let outcome = match answer {
            Answer::Approved if !is_whole => Err(format!("the card did not show all of {}", heading(review))),
            Answer::Approved => self.reviews.keep(review).map_err(|error| format!("{error:#}")),
            Answer::Denied => self.reviews.put_back(review).map_err(|error| format!("{error:#}")),
        };
        let open = state.open.remove(&review.id());
        // The card comes back with the reason, which so reaches whichever surface the answer came from.
        if let (Err(failure), Some(open), Some(review)) = (&outcome, open, self.reviews.store.get(&review.id())) {
            self.post(&mut state, open.session, review, Some(failure));
        }
        // One answer can settle the same change in other folders.
        self.renew_open_cards(&mut state);
        outcome
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The card's text, and whether that has all of the change in it.
fn question(review: &Review) -> (Question, bool) {
    let mut detail = review.difference();
    let fits = detail.len() <= MAX_LINES && detail.iter().map(String::len).sum::<usize>() <= MAX_BYTES;
    if !fits {
        detail.clear();
    }
    let is_whole = fits && review.is_shown_whole();
    if !is_whole {
        detail.push("A card cannot show all of this change. To keep it, use `garita review`.".into());
    }
    if review.state == garita_review::State::Held {
        detail.insert(0, WHY_HELD.into());
    }
    // A notification clips its title, so the folders above the project are left to the next line.
    let above_project = review.root.parent().unwrap_or(&review.root);
    let subject = review.path.strip_prefix(above_project).unwrap_or(&review.path).display().to_string();
    let summary = format!("{}: {}", review.path.display(), review.state.summary());
    let project = Some(review.root.display().to_string());
    (Question { kind: CardKind::Review, subject, project, summary, detail }, is_whole)
}
