//! Keeps connections of any protocol for reuse: lists them by host, counts their uses, and closes idle ones.
//!
//! Each snapshot has its own pools, so a lock, a new secret or a new policy ends every idle connection.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use garita_gate::Route;
use garita_policy::{Refusal, Target};
use parking_lot::Mutex;

const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

pub trait Poolable: Send + 'static {
    /// A connection that has had no lease for this long is dropped.
    const IDLE_TIMEOUT: Duration;

    /// Whether it will never take another use.
    fn is_closed(&mut self) -> bool;
}

pub struct Pool<C> {
    hosts: Arc<Mutex<Connections<C>>>,
}

/// For sessions on other machines, which must not inherit a connection to one of this machine's own ports.
struct FarPool<C>(Arc<Pool<C>>);

type Connections<C> = HashMap<Target, Vec<Pooled<C>>>;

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

impl<C: Poolable> Pool<C> {
    /// Lets `choose` lease one of the connections to the route's host, add one or take one out. The pool is locked
    /// meanwhile, so a connection that has room for one more use is never given to two.
    pub fn checkout<T>(route: Route, choose: impl FnOnce(&mut Vec<Pooled<C>>) -> T) -> Result<T, Refusal> {
        route.check()?;
        let pool = Self::of(route);
        let mut hosts = pool.hosts.lock();
        if let Some(connections) = hosts.get_mut(route.target()) {
            return Ok(choose(connections));
        }
        Ok(choose(hosts.entry(route.target().clone()).or_default()))
    }

    pub fn insert(route: Route, connection: Pooled<C>) {
        Self::of(route).add(route.target(), connection);
    }

    fn of(route: Route) -> Arc<Self> {
        if route.avoids_this_machine() {
            return route.snapshot().attachment(|| FarPool(Arc::new(Self::new()))).0.clone();
        }
        route.snapshot().attachment(Self::new)
    }

    fn new() -> Self {
        let hosts = Arc::default();
        tokio::spawn(sweep_until_dropped(Arc::downgrade(&hosts)));
        Self { hosts }
    }

    fn add(&self, target: &Target, connection: Pooled<C>) {
        let mut hosts = self.hosts.lock();
        let connections = hosts.entry(target.clone()).or_default();
        connections.retain_mut(|pooled| !pooled.connection.is_closed());
        connections.push(connection);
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
    fn survives_sweep(&mut self) -> bool {
        if self.lease_count() == 0 {
            self.idle_for += SWEEP_INTERVAL;
        }
        self.idle_for < C::IDLE_TIMEOUT && !self.connection.is_closed()
    }
}

async fn sweep_until_dropped<C: Poolable>(hosts: Weak<Mutex<Connections<C>>>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let Some(hosts) = hosts.upgrade() else { return };
        hosts.lock().retain(|_, connections| {
            connections.retain_mut(Pooled::survives_sweep);
            !connections.is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    struct Open;

    impl Poolable for Open {
        const IDLE_TIMEOUT: Duration = MINUTE;

        fn is_closed(&mut self) -> bool {
            false
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_connection_is_dropped_only_once_it_has_been_idle() {
        let pool = Pool::new();
        let mut connection = Pooled::new(Open);
        let lease = connection.lease();
        pool.add(&Target::parse("a.example", 443).unwrap(), connection);
        sleep(10 * MINUTE).await;
        drop(lease);
        sleep(MINUTE / 2).await;
        assert_eq!(pool.hosts.lock().len(), 1);
        sleep(MINUTE).await;
        assert!(pool.hosts.lock().is_empty());
    }
}
