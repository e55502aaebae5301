//! The lock file that keeps a state folder to one daemon at a time.

use std::fs::File;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use garita_gate::Home;

/// [`is_held`] takes the lock for a moment too, so one failed attempt does not mean that a daemon is running.
const ATTEMPTS: usize = 20;
const RETRY_INTERVAL: Duration = Duration::from_millis(5);

pub fn is_held(home: &Home) -> bool {
    File::open(home.daemon_lock()).is_ok_and(|file| file.try_lock_shared().is_err())
}

/// Takes the lock, which lasts for as long as the returned file is open.
pub fn acquire(home: &Home) -> Result<File> {
    let file = File::options()
        .append(true)
        .create(true)
        .open(home.daemon_lock())
        .with_context(|| format!("cannot write in {}", home.path().display()))?;
    for _ in 0..ATTEMPTS {
        if file.try_lock().is_ok() {
            return Ok(file);
        }
        std::thread::sleep(RETRY_INTERVAL);
    }
    bail!("a daemon is already running for {}; `garita stop` ends it", home.path().display())
}
