//! Tells when a session's card has gone unanswered for long enough that the person has probably missed it.

use std::collections::HashSet;
use std::time::Duration;

use garita_gate::{Gate, SessionHandle};

/// Time enough to answer a notification that is seen at once.
const MISSED_AFTER: Duration = Duration::from_secs(3);

/// Waits until a card of the session is missed that is not in `announced`, and adds it there. It gives false if the
/// session ends first.
pub async fn next_missed_card(gate: &Gate, session: &SessionHandle, announced: &mut HashSet<String>) -> bool {
    tokio::select! {
        () = session.ended() => false,
        () = missed_card(gate, session, announced) => true,
    }
}

async fn missed_card(gate: &Gate, session: &SessionHandle, announced: &mut HashSet<String>) {
    let mut changes = gate.journal.changes();
    loop {
        let mut new = gate.card_ids_of(session);
        new.retain(|id| !announced.contains(id));
        if new.is_empty() {
            // The gate owns the sender, so this cannot fail.
            let _ = changes.changed().await;
            continue;
        }
        tokio::time::sleep(MISSED_AFTER).await;
        let open = gate.card_ids_of(session);
        if new.iter().any(|id| open.contains(id)) {
            *announced = open.into_iter().collect();
            return;
        }
    }
}
