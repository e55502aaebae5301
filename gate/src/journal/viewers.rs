//! Counts the terminals and pages that show cards as they come.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A page is away for a moment between two of its polls.
const LONGEST_GAP: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Viewers {
    last_left: Arc<Mutex<Option<Instant>>>,
}

/// Counts for as long as it lives.
#[must_use]
pub struct Viewer {
    last_left: Arc<Mutex<Option<Instant>>>,
}

impl Viewers {
    pub fn add(&self) -> Viewer {
        Viewer { last_left: self.last_left.clone() }
    }

    pub fn any(&self) -> bool {
        Arc::strong_count(&self.last_left) > 1 || self.last_left.lock().is_some_and(|left| left.elapsed() < LONGEST_GAP)
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        *self.last_left.lock() = Some(Instant::now());
    }
}
