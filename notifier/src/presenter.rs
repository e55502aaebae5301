//! Keeps one notification up for each open card, and acts on its answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use garita_gate::{Card, Gate, Notice};
use tokio::sync::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::service::Answer;
use crate::{desktop, dialog};

/// An agent that keeps being refused must not bury the desktop.
const NOTICE_INTERVAL: Duration = Duration::from_secs(10);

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
            if !presented.contains_key(&id)
                && let Some(card) = gate.card(&id)
            {
                let gone = CancellationToken::new();
                presented.insert(id, gone.clone().drop_guard());
                tokio::spawn(present(gate.clone(), card, gone));
            }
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

async fn present(gate: Arc<Gate>, card: Card, gone: CancellationToken) {
    // A dialog that was cancelled leaves the card open, so its notification comes back.
    while gate.card(&card.id).is_some() {
        match desktop::ask(&card, &gone).await {
            Ok(Answer::Deny) => {
                // It fails only if the card has just gone.
                let _ = gate.deny(&card.id);
            }
            Ok(Answer::Approve) if gate.approve_by_click(&card.id).is_ok() => {}
            Ok(Answer::Approve | Answer::Open) => open_dialog(&gate, &card).await,
            Ok(Answer::Dismissed) => return,
            Err(error) => {
                tracing::info!("card {} has no notification ({error}); use `garita watch`", card.id);
                return;
            }
        }
    }
}

async fn open_dialog(gate: &Arc<Gate>, card: &Card) {
    static ONE_DIALOG_AT_A_TIME: Mutex<()> = Mutex::const_new(());
    let _turn = ONE_DIALOG_AT_A_TIME.lock().await;
    let advice = format!("Run `garita approve {}` or `garita watch` in a terminal.", card.id);
    let gate = gate.clone();
    let card = card.clone();
    if let Ok(Err(error)) = tokio::task::spawn_blocking(move || dialog::approve(&gate, &card)).await {
        let notice = Notice { title: "Garita cannot open its dialog".into(), lines: vec![error.to_string(), advice] };
        tokio::spawn(show_notice(notice));
    }
}

async fn show_notice(notice: Notice) {
    if let Err(error) = desktop::tell(&notice).await {
        tracing::debug!("a notice has no notification: {error}");
    }
}
