//! How much of a reply a host may send ahead.
//!
//! A stream's window bounds its speed, and also what a client that stops reading leaves in memory here. HTTP/2 gives
//! all streams of a connection the same window. So each connection starts with a narrow one, and a large reply widens
//! that as far as a common budget allows. A window never shrinks, since h2 can then leave a stream with none.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;

pub(super) const NARROW_BYTES: u64 = 256 << 10;
/// This allows 200 MB a second or more from 40 ms away.
const WIDEST_BYTES: u64 = 16 << 20;
const BUDGET_BYTES: u64 = 48 << 20;

/// What is left of the budget. Each open stream takes as much as its window is wider than a narrow one.
pub(super) struct Budget(AtomicU64);

pub(super) static BUDGET: Budget = Budget::new();

/// The window of each stream on one connection.
pub(super) struct Window {
    budget: &'static Budget,
    state: Mutex<State>,
    /// The connection's task, which tells the host of a new size.
    driver: AtomicWaker,
}

struct State {
    bytes: u64,
    streams: u64,
}

/// One stream's part of the budget, until this is dropped.
pub(crate) struct Reservation(Arc<Window>);

impl Budget {
    pub const fn new() -> Self {
        Self(AtomicU64::new(BUDGET_BYTES))
    }

    /// Takes `bytes`, if that leaves `spare`.
    fn take(&self, bytes: u64, spare: u64) -> bool {
        let rest = |free: u64| free.checked_sub(bytes).filter(|rest| *rest >= spare);
        bytes == 0 || self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, rest).is_ok()
    }
}

impl Window {
    pub fn new(budget: &'static Budget) -> Arc<Self> {
        let state = Mutex::new(State { bytes: NARROW_BYTES, streams: 0 });
        Arc::new(Self { budget, state, driver: AtomicWaker::new() })
    }

    /// Gives the size, and wakes `driver` when it next changes.
    pub fn watch(&self, driver: &Waker) -> u64 {
        self.driver.register(driver);
        self.state.lock().bytes
    }

    /// A new stream may never need a wide window, so it leaves half of the budget to the replies that do.
    pub fn reserve(self: &Arc<Self>) -> Option<Reservation> {
        let mut state = self.state.lock();
        if !self.budget.take(state.bytes - NARROW_BYTES, BUDGET_BYTES / 2) {
            return None;
        }
        state.streams += 1;
        Some(Reservation(self.clone()))
    }
}

impl Reservation {
    /// Widens the connection's window for a reply of about this length.
    pub fn expect(&self, length: u64) {
        if length <= NARROW_BYTES {
            return;
        }
        let window = &self.0;
        let mut state = window.state.lock();
        while state.bytes < length.min(WIDEST_BYTES) && window.budget.take(state.bytes * state.streams, 0) {
            state.bytes *= 2;
            window.driver.wake();
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.streams -= 1;
        self.0.budget.0.fetch_add(state.bytes - NARROW_BYTES, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_windows_of_all_streams_stay_within_the_budget_and_give_it_back() {
        static OWN: Budget = Budget::new();
        let window = Window::new(&OWN);
        let size = || window.watch(Waker::noop());
        let mut streams: Vec<_> = (0..100).map(|_| window.reserve().unwrap()).collect();
        streams[0].expect(u64::MAX);
        assert_eq!(size(), 512 << 10);
        assert!(window.reserve().is_none());
        assert!(Window::new(&OWN).reserve().is_some());

        streams.truncate(1);
        streams[0].expect(3 << 20);
        assert_eq!(size(), 4 << 20);
        streams[0].expect(u64::MAX);
        assert_eq!(size(), WIDEST_BYTES);
        streams.clear();
        assert_eq!(OWN.0.load(Ordering::Relaxed), BUDGET_BYTES);
    }
}
