//! Finds the services to which an agent has handed its work, and which would otherwise be killed when the agent exits.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use serde::Deserialize;

use crate::plan::BackgroundService;

/// A worker takes a moment to write its first status, and is briefly idle between a command and its next turn.
const SETTLING_TIME: Duration = Duration::from_secs(5);
const MAX_STATUS_BYTES: u64 = 64 * 1024;
/// Nobody can answer a worker that is waiting, since its terminal is inside the session.
const STATUSES_AT_REST: [&str; 2] = ["idle", "waiting"];

pub(super) struct BackgroundWork<'a> {
    services: Vec<(&'a BackgroundService, Pid)>,
    last_busy: Instant,
}

#[derive(Deserialize)]
struct Worker {
    status: String,
}

impl<'a> BackgroundWork<'a> {
    /// Tells each service that ends by itself to finish its work. Call it in the init, once the command has exited.
    pub fn find(known: &'a [BackgroundService]) -> Self {
        let mut services = Vec::new();
        for service in known {
            for pid in processes().filter(|pid| runs(*pid, service)) {
                if service.statuses.is_none() {
                    let _ = rustix::process::kill_process(pid, Signal::TERM);
                }
                services.push((service, pid));
            }
        }
        Self { services, last_busy: Instant::now() }
    }

    pub fn is_done(&mut self) -> bool {
        self.services.retain(|(service, pid)| runs(*pid, service));
        if self.services.iter().any(|(service, _)| service.statuses.as_deref().is_none_or(has_busy_worker)) {
            self.last_busy = Instant::now();
        }
        self.services.is_empty() || self.last_busy.elapsed() > SETTLING_TIME
    }
}

fn processes() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

/// A process that has exited has no arguments.
fn runs(pid: Pid, service: &BackgroundService) -> bool {
    let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let has = |wanted: &String| line.split(|byte| *byte == 0).any(|argument| argument == wanted.as_bytes());
    service.arguments.iter().all(has)
}

fn has_busy_worker(statuses: &Path) -> bool {
    let worker = |pid: Pid| -> Option<Worker> {
        // The session could have put a pipe there.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(statuses.join(format!("{pid}.json")));
        let mut text = String::new();
        file.ok()?.take(MAX_STATUS_BYTES).read_to_string(&mut text).ok()?;
        serde_json::from_str(&text).ok()
    };
    processes().filter_map(worker).any(|worker| !STATUSES_AT_REST.contains(&worker.status.as_str()))
}
