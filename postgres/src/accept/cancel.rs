//! Cancelling a query. A client asks for that on a new connection, with a key that Garita gave it in place of the
//! server's own.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use garita_egress::Encryption;
use garita_gate::Permit;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// Stops the query of one connection.
pub struct Canceller {
    /// That of the login.
    permit: Permit,
    encryption: Encryption,
    server_key: [u8; 8],
    /// For a statement that still waits for its card.
    pub cancelled: Arc<Notify>,
}

#[derive(Default)]
pub struct Cancellers(Mutex<HashMap<[u8; 8], Arc<Canceller>>>);

/// The key works until this is dropped.
pub struct Registration<'a> {
    pub key: [u8; 8],
    cancellers: &'a Cancellers,
}

impl Canceller {
    pub fn new(permit: Permit, encryption: Encryption, server_key: [u8; 8]) -> Self {
        Self { permit, encryption, server_key, cancelled: Arc::default() }
    }

    pub async fn cancel(&self) {
        self.cancelled.notify_waiters();
        let Ok(route) = self.permit.route() else { return };
        if let Err(refusal) = garita_egress::cancel_postgres_query(route, self.encryption, self.server_key).await {
            tracing::debug!("{}", refusal.message);
        }
    }
}

impl Cancellers {
    pub fn register(&self, canceller: Arc<Canceller>) -> Registration<'_> {
        loop {
            // The first half stays the server's process id, by which a client knows its own notifications.
            let mut key = canceller.server_key;
            getrandom::fill(&mut key[4..]).expect("the system has randomness");
            if let Entry::Vacant(entry) = self.0.lock().entry(key) {
                entry.insert(canceller);
                return Registration { key, cancellers: self };
            }
        }
    }

    pub async fn cancel(&self, key: [u8; 8]) {
        let canceller = self.0.lock().get(&key).cloned();
        if let Some(canceller) = canceller {
            canceller.cancel().await;
        }
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.cancellers.0.lock().remove(&self.key);
    }
}
