//! Each credential's `rate`: at most so many requests in any span of its length.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use garita_policy::{Code, Name, Rate, Refusal};
use parking_lot::Mutex;

/// The times at which each credential was used lately, oldest first.
#[derive(Default)]
pub(crate) struct RateLimits(Mutex<HashMap<Name, VecDeque<Duration>>>);

impl RateLimits {
    /// Counts one use, unless that would exceed the rate.
    pub fn take(&self, name: &Name, rate: Rate, now: Duration) -> Result<(), Refusal> {
        let mut credentials = self.0.lock();
        let uses = credentials.entry(name.clone()).or_default();
        while uses.front().is_some_and(|used| now >= *used + rate.per) {
            uses.pop_front();
        }
        // A new policy may have lowered the rate, so there can be more uses than it allows.
        if let Some(blocking) = uses.len().checked_sub(rate.requests as usize) {
            let wait = (uses[blocking] + rate.per - now).as_secs() + 1;
            let message = format!("The credential `{name}` has reached its rate. Try again in {wait} s.");
            return Err(Refusal { retry_after: Some(wait), ..Code::RateLimited.because(message) });
        }
        uses.push_back(now);
        Ok(())
    }
}
