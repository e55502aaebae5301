//! Keeps one session from filling the disk with its records.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use garita_audit::Outcome;
use garita_policy::{Code, Refusal};
use parking_lot::Mutex;

/// Each refusal costs this much time, which a session earns back by waiting.
const REFUSAL_COST: Duration = Duration::from_millis(100);
/// This many refusals in a burst are answered at once, and later ones in turn.
const PROMPT_REFUSALS: u32 = 200;
/// A client that never waits for its answer cannot be slowed. Beyond this many, its refusals are only counted.
const RECORDED_REFUSALS: u32 = 5000;

/// About what a request and its result take in the log, beside the action's text.
const RECORD_BYTES: usize = 500;
const SHARE_OF_A_LOW_DISK: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct LogBudget {
    /// Roughly how many bytes its permitted requests have logged.
    bytes: AtomicUsize,
    refusals: Mutex<Refusals>,
    /// The refusals that wait for their answer.
    queue: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Refusals {
    /// The time at which the refusals so far will have been earned back.
    paid_at: Duration,
    /// Those that have no record, by their result.
    counted: BTreeMap<String, u64>,
}

/// What to do about one refusal.
#[must_use]
pub(crate) struct Charge {
    pub gets_record: bool,
    /// It must wait for its turn, after it has been recorded, before it is answered.
    pub must_wait: bool,
}

impl LogBudget {
    pub fn charge_request(&self, action_bytes: usize, disk_is_low: bool) -> Result<(), Refusal> {
        let logged = self.bytes.fetch_add(RECORD_BYTES + action_bytes, Ordering::Relaxed);
        if disk_is_low && logged > SHARE_OF_A_LOW_DISK {
            let message = "The disk is nearly full, and this session has used its share of the log.";
            return Err(Code::RateLimited.because(message));
        }
        Ok(())
    }

    pub fn charge_refusal(&self, result: &Outcome, now: Duration) -> Charge {
        let mut refusals = self.refusals.lock();
        let debt = refusals.paid_at.saturating_sub(now) + REFUSAL_COST;
        let gets_record = debt <= REFUSAL_COST * RECORDED_REFUSALS;
        if gets_record {
            refusals.paid_at = now + debt;
        } else {
            *refusals.counted.entry(result.to_string()).or_default() += 1;
        }
        Charge { gets_record, must_wait: debt > REFUSAL_COST * PROMPT_REFUSALS }
    }

    /// However many refusals wait here, they leave at the rate at which they are earned back.
    pub async fn wait_for_turn(&self) {
        let _turn = self.queue.lock().await;
        tokio::time::sleep(REFUSAL_COST).await;
    }

    /// The refusals that were only counted since the last call, as in "3 policy, 1 wrong_host".
    pub(super) fn take_counts(&self) -> Option<String> {
        let counted = std::mem::take(&mut self.refusals.lock().counted);
        let counts: Vec<String> = counted.iter().map(|(result, count)| format!("{count} {result}")).collect();
        (!counts.is_empty()).then(|| counts.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_refusal_of_a_flood_is_either_recorded_or_counted() {
        let budget = LogBudget::default();
        let now = Duration::from_secs(1000);
        let charges: Vec<Charge> = (0..5003).map(|_| budget.charge_refusal(&Code::Policy.into(), now)).collect();
        assert_eq!(charges.iter().filter(|charge| !charge.must_wait).count(), 200);
        assert_eq!(charges.iter().filter(|charge| charge.gets_record).count(), 5000);
        assert!(!budget.charge_refusal(&Code::WrongHost.into(), now).gets_record);
        assert_eq!(budget.take_counts().unwrap(), "3 policy, 1 wrong_host");
        assert_eq!(budget.take_counts(), None);
        assert!(budget.charge_refusal(&Code::Policy.into(), now + REFUSAL_COST).gets_record);
    }
}
