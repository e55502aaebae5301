//! Keeps connections of any protocol for reuse: lists them by key, counts their uses, and closes idle ones.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

pub trait Poolable: Send + 'static {
    /// Whether it will never take another use.
    fn is_closed(&mut self) -> bool;
}

/// The key must hold everything that affects whether a connection can be trusted for a use.
pub struct Pool<K, C> {
    entries: Mutex<HashMap<K, Entry<C>>>,
}

struct Entry<C> {
    connections: Vec<Pooled<C>>,
    dialling: Arc<tokio::sync::Mutex<()>>,
}

/// A connection with the count of its uses.
pub struct Pooled<C> {
    pub connection: C,
    /// Each lease holds a clone.
    leases: Arc<()>,
    idle_for: Duration,
}

/// One use of a connection, which lasts until this is dropped.
pub struct Lease {
    _count: Arc<()>,
}

/// The turn to open a connection for a key, which lasts until this is dropped.
pub struct DialTurn {
    _guard: tokio::sync::OwnedMutexGuard<()>,
}

impl<K: Clone + Eq + Hash + Send + 'static, C: Poolable> Pool<K, C> {
    /// Call it inside the runtime. A connection that has had no lease for `idle_timeout` is dropped.
    pub fn new(idle_timeout: Duration) -> Arc<Self> {
        let pool = Arc::new(Self { entries: Mutex::default() });
        tokio::spawn(Self::sweep_until_dropped(Arc::downgrade(&pool), idle_timeout));
        pool
    }

    /// Lets `choose` lease one of the key's connections, or take one out. The pool is locked meanwhile, so a
    /// connection that has room for one more use is never given to two.
    pub fn checkout<T>(&self, key: &K, choose: impl FnOnce(&mut Vec<Pooled<C>>) -> Option<T>) -> Option<T> {
        choose(&mut self.entries.lock().get_mut(key)?.connections)
    }

    pub fn insert(&self, key: &K, connection: Pooled<C>) {
        let mut entries = self.entries.lock();
        let connections = &mut entries.entry(key.clone()).or_default().connections;
        connections.retain_mut(|pooled| !pooled.connection.is_closed());
        connections.push(connection);
    }

    /// Waits until nobody else is dialling for the key. Try `checkout` again then, since theirs may serve.
    #[cfg_attr(not(test), expect(dead_code, reason = "an HTTP request never waits for the dial of another"))]
    pub async fn dial_turn(&self, key: &K) -> DialTurn {
        let dialling = self.entries.lock().entry(key.clone()).or_default().dialling.clone();
        DialTurn { _guard: dialling.lock_owned().await }
    }

    async fn sweep_until_dropped(pool: Weak<Self>, idle_timeout: Duration) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            let Some(pool) = pool.upgrade() else { return };
            pool.entries.lock().retain(|_, entry| {
                entry.connections.retain_mut(|pooled| pooled.survives_sweep(idle_timeout));
                let is_dialling = Arc::strong_count(&entry.dialling) > 1;
                is_dialling || !entry.connections.is_empty()
            });
        }
    }
}

impl<C> Default for Entry<C> {
    fn default() -> Self {
        Self { connections: Vec::new(), dialling: Arc::default() }
    }
}

impl<C: Poolable> Pooled<C> {
    pub fn new(connection: C) -> Self {
        Self { connection, leases: Arc::default(), idle_for: Duration::ZERO }
    }

    pub fn lease(&mut self) -> Lease {
        self.idle_for = Duration::ZERO;
        Lease { _count: self.leases.clone() }
    }

    pub fn lease_count(&self) -> usize {
        Arc::strong_count(&self.leases) - 1
    }

    /// Idle time is counted in sweeps, so that a request never has to read the clock.
    fn survives_sweep(&mut self, idle_timeout: Duration) -> bool {
        if self.lease_count() == 0 {
            self.idle_for += SWEEP_INTERVAL;
        }
        self.idle_for < idle_timeout && !self.connection.is_closed()
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{sleep, timeout};

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    struct Open;

    impl Poolable for Open {
        fn is_closed(&mut self) -> bool {
            false
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_connection_is_dropped_only_once_it_has_been_idle() {
        let pool = Pool::new(MINUTE);
        let is_kept = || pool.checkout(&"key", |connections| connections.first().map(|_| ())).is_some();
        let mut connection = Pooled::new(Open);
        let lease = connection.lease();
        pool.insert(&"key", connection);
        sleep(10 * MINUTE).await;
        drop(lease);
        sleep(MINUTE / 2).await;
        assert!(is_kept());
        sleep(MINUTE).await;
        assert!(!is_kept());
    }

    #[tokio::test(start_paused = true)]
    async fn each_key_has_one_dial_at_a_time_even_across_sweeps() {
        let pool = Pool::<_, Open>::new(MINUTE);
        let turn = pool.dial_turn(&"key").await;
        sleep(MINUTE).await;
        assert!(timeout(MINUTE, pool.dial_turn(&"key")).await.is_err());
        assert!(timeout(MINUTE, pool.dial_turn(&"other")).await.is_ok());
        drop(turn);
        assert!(timeout(MINUTE, pool.dial_turn(&"key")).await.is_ok());
    }
}
