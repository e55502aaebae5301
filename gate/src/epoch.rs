//! Counts the events that can take authority away: a revocation, a lock, a new policy, the end of a session.
//!
//! An open stream or a waiting card is evaluated again only after such an event, which keeps the check cheap.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::Notify;
use tokio::sync::futures::OwnedNotified;

#[derive(Default)]
pub(crate) struct Epoch {
    count: AtomicU64,
    advanced: Arc<Notify>,
}

impl Epoch {
    pub fn current(&self) -> u64 {
        self.count.load(Ordering::SeqCst)
    }

    /// Call this after the event has taken effect.
    pub fn advance(&self) {
        self.count.fetch_add(1, Ordering::SeqCst);
        self.advanced.notify_waiters();
    }

    /// Resolves at the first advance after this call, even if it is first polled later.
    pub fn next(&self) -> OwnedNotified {
        self.advanced.clone().notified_owned()
    }
}
