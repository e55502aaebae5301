//! Whether the daemon can show notifications, found out without holding up a launch.

use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

/// A service that takes longer than this is starting, or busy. Either way it exists.
const PATIENCE: Duration = Duration::from_millis(100);
/// How long a service that was found is taken to be there still.
const VALIDITY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct DesktopProbe {
    last_found: Mutex<Option<Instant>>,
}

impl DesktopProbe {
    /// Blocks.
    pub fn finds_service(&self) -> bool {
        let mut last_found = self.last_found.lock().expect("nothing here panics");
        if last_found.is_some_and(|found| found.elapsed() < VALIDITY) {
            return true;
        }
        let (sender, answer) = mpsc::channel();
        std::thread::spawn(move || sender.send(garita_notifier::probe().is_ok()));
        let is_found = answer.recv_timeout(PATIENCE).unwrap_or(true);
        *last_found = is_found.then(Instant::now);
        is_found
    }
}
