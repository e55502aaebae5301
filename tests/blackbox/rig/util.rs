//! Waiting, asserting, and other helpers that need no rig.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;

/// How long a test waits for anything before it fails. It is long enough for a very busy machine.
pub const PATIENCE: Duration = Duration::from_secs(240);

/// Polls until there is a value, and returns it.
#[track_caller]
pub fn wait_for<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = poll() {
            return found;
        }
        assert!(Instant::now() < deadline, "waited in vain for: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Asserts that the text contains each of the parts.
#[track_caller]
pub fn assert_has(whole: impl AsRef<str>, parts: &[&str]) {
    let whole = whole.as_ref();
    for part in parts {
        assert!(whole.contains(part), "{part:?} is not in:\n{whole}");
    }
}

/// A JSON value that must be a string.
#[track_caller]
pub fn text(value: &Value) -> &str {
    let Some(text) = value.as_str() else {
        panic!("{value} is no text");
    };
    text
}

/// A path in this repository.
pub fn source(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// A port for a server that cannot pick its own. It lies below the range from which the kernel picks, so that nothing
/// else takes it meanwhile.
pub fn free_port() -> u16 {
    static NEXT_OFFSET: AtomicU16 = AtomicU16::new(0);
    // Test runs that share a machine start from different ports.
    let first = 20_000 + (std::process::id() % 100) as u16 * 100;
    loop {
        let port = first + NEXT_OFFSET.fetch_add(1, Ordering::SeqCst);
        if TcpStream::connect(("127.0.0.1", port)).is_err() {
            return port;
        }
    }
}

/// `GARITA_TRIALS=long` turns the quick version of a trial into the full one.
pub fn trial_size(quick: u64, long: u64) -> u64 {
    if std::env::var_os("GARITA_TRIALS").is_some() { long } else { quick }
}
