//! Keeps a download from filling the queues on the way, where every other stream would wait behind it.
//!
//! ssh alone takes in 2 MB, which is seconds on a home uplink, and HTTP/2's windows know nothing of that. So sending
//! goes in rounds. A round begins with a ping and ends with its answer, and has a budget of bytes. The budget is what
//! the link has been seen to carry in one and a half round trips. The same pings tell when the link is dead.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use h2::{Ping, PingPong};
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, timeout};

/// It takes a second at 1 Mbit/s.
const MIN_BUDGET: usize = 128 << 10;
const MAX_BUDGET: usize = 16 << 20;
/// Each stream may send this much in a round beyond the budget, so a handshake or a short reply never waits for one.
const STREAM_ALLOWANCE: usize = 8 << 10;
/// A delay as short as this is more likely a busy processor than a queue.
const TOLERATED_DELAY: Duration = Duration::from_millis(10);
const IDLE_PING_INTERVAL: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) struct Pacer {
    /// A permit for each byte that is left of this round's budget. Streams that wait get them in turn.
    budget: Semaphore,
    round: AtomicU64,
    sent_in_round: AtomicUsize,
    is_busy: Notify,
}

/// What one stream has sent beyond the budget.
#[derive(Default)]
pub(crate) struct Overdraft {
    round: u64,
    bytes: usize,
}

/// What has been learnt of the link.
pub(crate) struct Estimate {
    pub budget: usize,
    empty_round_trip: Duration,
    /// A round's ping queues behind what was sent in the round before.
    previous: Round,
}

#[derive(Default)]
pub(crate) struct Round {
    pub sent: usize,
    pub used_its_budget: bool,
}

impl Pacer {
    pub fn new() -> Self {
        Self {
            budget: Semaphore::new(0),
            round: AtomicU64::new(0),
            sent_in_round: AtomicUsize::new(0),
            is_busy: Notify::new(),
        }
    }

    /// Waits until a stream may send so many bytes.
    pub async fn wait_for_turn(&self, bytes: usize, overdraft: &mut Overdraft) {
        let round = self.round.load(Ordering::Relaxed);
        if overdraft.round != round {
            *overdraft = Overdraft { round, bytes: 0 };
        }
        if let Ok(permits) = self.budget.try_acquire_many(bytes as u32) {
            permits.forget();
        } else if overdraft.bytes + bytes <= STREAM_ALLOWANCE {
            overdraft.bytes += bytes;
        } else {
            self.is_busy.notify_one();
            self.budget.acquire_many(bytes as u32).await.expect("it is never closed").forget();
        }
        if self.sent_in_round.fetch_add(bytes, Ordering::Relaxed) + bytes >= MIN_BUDGET / 2 {
            self.is_busy.notify_one();
        }
    }

    /// Returns when the other end no longer answers.
    pub async fn run(&self, mut pings: PingPong) {
        let mut estimate = Estimate::new();
        loop {
            let began = Instant::now();
            // In this order, so that the ping goes ahead of the round's data.
            let (answer, ()) = tokio::join!(timeout(PING_TIMEOUT, pings.ping(Ping::opaque())), async {
                self.begin_round(estimate.budget);
            });
            if !matches!(answer, Ok(Ok(_))) {
                return;
            }
            let sent = self.sent_in_round.swap(0, Ordering::Relaxed);
            let used_its_budget = self.budget.available_permits() == 0;
            estimate.end_round(Round { sent, used_its_budget }, began.elapsed());
            if sent < MIN_BUDGET / 2 && !used_its_budget {
                let _ = timeout(IDLE_PING_INTERVAL, self.is_busy.notified()).await;
                self.sent_in_round.store(0, Ordering::Relaxed);
            }
        }
    }

    fn begin_round(&self, budget: usize) {
        self.round.fetch_add(1, Ordering::Relaxed);
        self.budget.forget_permits(usize::MAX);
        self.budget.add_permits(budget);
    }
}

impl Estimate {
    pub fn new() -> Self {
        Self { budget: 2 * MIN_BUDGET, empty_round_trip: PING_TIMEOUT, previous: Round::default() }
    }

    pub fn end_round(&mut self, round: Round, duration: Duration) {
        let previous = std::mem::replace(&mut self.previous, round);
        if previous.sent < MIN_BUDGET / 2 {
            // It may rise too, slowly, since a laptop moves from one network to another.
            self.empty_round_trip = duration.min(self.empty_round_trip.mul_f64(1.25));
            return;
        }
        self.empty_round_trip = self.empty_round_trip.min(duration);
        let aim = self.empty_round_trip.mul_f64(1.5) + TOLERATED_DELAY;
        if previous.used_its_budget || duration > aim {
            let carried_in_aim = previous.sent as f64 * aim.div_duration_f64(duration);
            self.budget = (carried_in_aim as usize).clamp(MIN_BUDGET, MAX_BUDGET);
        }
    }
}
