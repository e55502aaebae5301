//! Keeps one notification up for each open card, and acts on its answer.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use garita_gate::{Approval, Card, Gate, Notice};
use tokio::sync::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::service::Answer;
use crate::{desktop, dialog};

/// An agent that keeps being refused must not bury the desktop.
const NOTICE_INTERVAL: Duration = Duration::from_secs(10);
/// Many clients retry at once after their own timeout, and the notification should not flicker for that.
const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// Runs for as long as the daemon. With no desktop, cards wait for `garita watch` or the admin page.
pub async fn run(gate: Arc<Gate>) {
    let mut changes = gate.journal.changes();
    let mut notices = gate.journal.notices();
    // Dropping a card's guard takes its notification down.
    let mut presented: HashMap<String, DropGuard> = HashMap::new();
    let mut recent_notices: HashMap<String, Instant> = HashMap::new();
    loop {
        let open = gate.card_ids();
        presented.retain(|id, _| open.contains(id));
        for id in open {
            presented.entry(id.clone()).or_insert_with(|| {
                let gone = CancellationToken::new();
                tokio::spawn(present(gate.clone(), id, gone.clone()));
                gone.drop_guard()
            });
        }
        tokio::select! {
            _ = changes.changed() => {}
            Ok(notice) = notices.recv() => {
                recent_notices.retain(|_, shown| shown.elapsed() < NOTICE_INTERVAL);
                if !recent_notices.contains_key(&notice.title) {
                    recent_notices.insert(notice.title.clone(), Instant::now());
                    tokio::spawn(show_notice(notice));
                }
            }
        }
    }
}

async fn present(gate: Arc<Gate>, id: String, gone: CancellationToken) {
    // A dialog that was cancelled leaves the card open, so its notification comes back.
    while let Some(card) = gate.card(&id) {
        match ask_until_outdated(&gate, &card, &gone).await {
            Ok(None) => {}
            Ok(Some(Answer::Deny)) => {
                // It fails only if the card has just gone.
                let _ = gate.deny(&id);
            }
            Ok(Some(Answer::Approve(approval))) if gate.approve_by_click(&id, approval).is_ok() => {}
            Ok(Some(Answer::Approve(approval) | Answer::Open(approval))) => {
                open_dialog(&gate, &id, Some(approval)).await
            }
            Ok(Some(Answer::Choose)) => open_dialog(&gate, &id, None).await,
            Ok(Some(Answer::Dismissed)) => return,
            Err(error) => {
                tracing::info!("card {id} has no notification ({error}); use `garita watch`");
                return;
            }
        }
    }
}

/// Gives `None` if the notification was taken down because the card's client has left, or has come back.
async fn ask_until_outdated(gate: &Gate, card: &Card, gone: &CancellationToken) -> Result<Option<Answer>, String> {
    let withdrawn = gone.child_token();
    let mut asking = pin!(desktop::ask(card, &withdrawn));
    let answer = tokio::select! {
        answer = &mut asking => answer,
        () = client_changes(gate, card) => {
            withdrawn.cancel();
            asking.await
        }
    };
    let answer = answer.map_err(|error| error.to_string())?;
    let is_outdated = answer == Answer::Dismissed && withdrawn.is_cancelled() && !gone.is_cancelled();
    Ok((!is_outdated).then_some(answer))
}

async fn client_changes(gate: &Gate, card: &Card) {
    let mut changes = gate.journal.changes();
    loop {
        if gate.client_has_left(&card.id) != card.client_left {
            tokio::time::sleep(RETRY_PAUSE).await;
            if gate.client_has_left(&card.id) != card.client_left {
                return;
            }
        }
        let _ = changes.changed().await;
    }
}

async fn open_dialog(gate: &Arc<Gate>, id: &str, approval: Option<Approval>) {
    static ONE_DIALOG_AT_A_TIME: Mutex<()> = Mutex::const_new(());
    let _turn = ONE_DIALOG_AT_A_TIME.lock().await;
    let advice = format!("Run `garita approve {id}` or `garita watch` in a terminal.");
    let gate = gate.clone();
    let id = id.to_owned();
    if let Ok(Err(error)) = tokio::task::spawn_blocking(move || dialog::approve(&gate, &id, approval)).await {
        let notice = Notice { title: "Garita's dialog has failed".into(), lines: vec![error.to_string(), advice] };
        tokio::spawn(show_notice(notice));
    }
}

async fn show_notice(notice: Notice) {
    if let Err(error) = desktop::tell(&notice).await {
        tracing::debug!("a notice has no notification: {error}");
    }
}
