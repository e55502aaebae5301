//! The long poll that tells the page what is waiting, who is running, and which approvals last.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use garita_gate::{Card, Gate, GrantInfo, SessionInfo};
use garita_policy::text;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use crate::page::json::{ApiResult, Json};
use crate::page::sign_ins::SignIn;
use crate::page::state::PageState;

/// Counts of use change with no signal, so a page hears at least this often.
const MAX_POLL_TIME: Duration = Duration::from_secs(2);

/// What the page has already.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Known {
    stamp: String,
    /// Of its cards. A card can be large, so each version of it is sent once.
    versions: HashSet<String>,
}

pub(super) async fn poll(
    State(state): State<Arc<PageState>>,
    Extension(sign_in): Extension<SignIn>,
    Json(known): Json<Known>,
) -> ApiResult {
    let _viewer = state.gate.journal.viewer();
    let mut changes = state.gate.journal.changes();
    let gate = state.gate.clone();
    if spawn_blocking(move || Overview::of(&gate).stamp()).await? == known.stamp {
        let _ = tokio::time::timeout(MAX_POLL_TIME, changes.changed()).await;
    }
    spawn_blocking(move || {
        // The change may have been a lock.
        sign_in.check(&state.gate)?;
        Ok(Json(Overview::of(&state.gate).into_json(&known)))
    })
    .await?
}

struct Overview {
    /// Each with its version.
    cards: Vec<(String, Card)>,
    sessions: Vec<SessionInfo>,
    grants: Vec<GrantInfo>,
    records: u64,
}

impl Overview {
    fn of(gate: &Gate) -> Self {
        Self {
            cards: gate.cards().into_iter().map(|card| (version_of(&card), card)).collect(),
            sessions: gate.list_sessions(),
            grants: gate.grants(),
            records: gate.journal.length(),
        }
    }

    fn stamp(&self) -> String {
        let mut hasher = DefaultHasher::new();
        for (version, _) in &self.cards {
            version.hash(&mut hasher);
        }
        for session in &self.sessions {
            (&session.id, session.approved).hash(&mut hasher);
        }
        for grant in &self.grants {
            grant.id.hash(&mut hasher);
        }
        hasher.finish().to_string()
    }

    fn into_json(mut self, known: &Known) -> Value {
        for session in &mut self.sessions {
            session.name = text::visible(&session.name).into();
            session.caller = text::visible(&session.caller).into();
        }
        for grant in &mut self.grants {
            grant.session_name = text::visible(&grant.session_name).into();
        }
        let waiting: Vec<&str> = self.cards.iter().map(|(_, card)| card.id.as_str()).collect();
        let unknown = self.cards.iter().filter(|(version, _)| !known.versions.contains(version));
        let cards: Vec<Value> = unknown.map(|(version, card)| card_json(version, card)).collect();
        json!({
            "stamp": self.stamp(),
            "waiting": waiting,
            "cards": cards,
            "sessions": self.sessions,
            "grants": self.grants,
            "records": self.records,
        })
    }
}

/// It changes with everything on the card but its age.
fn version_of(card: &Card) -> String {
    let mut rest = card.clone();
    rest.age_seconds = 0;
    // The detail can be a megabyte, which is quicker to hash than to escape.
    let detail = std::mem::take(&mut rest.detail);
    let mut hasher = DefaultHasher::new();
    (detail, serde_json::to_string(&rest).expect("a card is plain data")).hash(&mut hasher);
    format!("{}-{:x}", card.id, hasher.finish())
}

fn card_json(version: &str, card: &Card) -> Value {
    json!({
        "id": card.id,
        "version": version,
        "kind": card.kind,
        "title": card.title(),
        "lines": card.lines(),
        "footer": card.footer(),
        "deny_label": card.deny_label(),
        "choices": card.choices(),
        "is_partly_unseen": card.unseen.is_some(),
        "is_reported": card.machine.is_some(),
        "client_left": card.client_left,
        "age_seconds": card.age_seconds,
    })
}
