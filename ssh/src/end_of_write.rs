//! Hears when ssh can no longer write a command's output, as in `ssh box tail -f log | head`.
//!
//! ssh says so with the channel request `eow@openssh.com`, but only to a server that calls itself OpenSSH. russh has no
//! handler for that request. It logs a warning from the connection's task, so that warning is what this listens for.
//! The warning names no channel, and is therefore acted on only where the connection has just one.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, MutexGuard};

use log::{LevelFilter, Log, Metadata, Record};
use tokio::task;
use tokio_util::sync::CancellationToken;

pub(crate) const SERVER_ID: &str = "SSH-2.0-OpenSSH_compatible Garita";
const WARNING: &str = "unknown channel request eow@openssh.com";

/// By the task of their connection.
type Listeners = HashMap<task::Id, Vec<CancellationToken>>;

static LISTENERS: LazyLock<Mutex<Listeners>> = LazyLock::new(|| {
    // Garita logs through `tracing`, so nothing else sets this logger.
    if log::set_logger(&WarningListener).is_ok() {
        log::set_max_level(LevelFilter::Warn);
    }
    Mutex::default()
});

/// One session channel's interest in the request. It ends on drop.
pub(crate) struct EndOfWrite {
    connection: task::Id,
    heard: CancellationToken,
}

struct WarningListener;

impl EndOfWrite {
    /// Call it in a handler of the channel's connection.
    pub fn listen() -> Self {
        let heard = CancellationToken::new();
        let connection = task::id();
        listeners().entry(connection).or_default().push(heard.clone());
        Self { connection, heard }
    }

    /// Cancelled when the request comes.
    pub fn heard(&self) -> CancellationToken {
        self.heard.clone()
    }
}

impl Drop for EndOfWrite {
    fn drop(&mut self) {
        let mut listeners = listeners();
        let channels = listeners.entry(self.connection).or_default();
        channels.retain(|heard| *heard != self.heard);
        if channels.is_empty() {
            listeners.remove(&self.connection);
        }
    }
}

impl Log for WarningListener {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("russh::server")
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata())
            && record.args().to_string() == WARNING
            && let Some(connection) = task::try_id()
            && let Some([only_channel]) = listeners().get(&connection).map(Vec::as_slice)
        {
            only_channel.cancel();
        }
    }

    fn flush(&self) {}
}

fn listeners() -> MutexGuard<'static, Listeners> {
    LISTENERS.lock().expect("nothing panics while it is held")
}
