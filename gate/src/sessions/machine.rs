//! Another machine or a container that has been attached, and the limits that all of its sessions share.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use garita_logins::LoginFile;
use garita_policy::{Name, ReportedId, ReportedProcess, Target, text};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::journal::LogBudget;

/// For one session's waiting requests, and again for its cards, which outlast the requests that raised them.
pub(crate) const MAX_DETAIL_BYTES: usize = 64 << 20;

const MAX_COMMAND_CHARACTERS: usize = 120;
const MAX_PROJECT_CHARACTERS: usize = 40;
/// Each session writes to the log and may raise a card, so starting one costs time that the machine earns back.
const START_COST: Duration = Duration::from_secs(5);
/// Enough for every session to come back twice in quick succession.
const STARTS_IN_A_BURST: u32 = 128;
/// A relay can bring a denied agent back under another id, so a denial leaves it only this many at once.
const STARTS_AFTER_A_DENIAL: u32 = 8;

/// What the person lends, and to whom.
pub struct Lending {
    /// The command through which the relay is run.
    pub command: String,
    pub credentials: Vec<Name>,
    /// The real files, on this machine.
    pub logins: Vec<LoginFile>,
}

pub struct Machine {
    pub lending: Lending,
    /// A relay can claim any number of sessions, so together they get what one local session does.
    pub(super) allowance: Allowance,
    /// The time at which the starts so far will have been earned back.
    starts_paid_at: Mutex<Duration>,
    /// When the denial of each process's session card ends.
    denials: Mutex<HashMap<ReportedId, Duration>>,
}

/// Where a far session runs, and what is reported of it.
pub(crate) struct FarOrigin {
    pub machine: Arc<Machine>,
    pub id: ReportedId,
    pub root: ReportedProcess,
    pub project: Option<String>,
    pub confined: bool,
}

/// The counters that limit what a session makes the daemon hold.
#[derive(Clone)]
pub(super) struct Allowance {
    pub connections: Arc<AtomicUsize>,
    pub log_budget: Arc<LogBudget>,
    pub held_bytes: Arc<HeldBytes>,
    pub room_for_details: Arc<Semaphore>,
    pub accepted_certificates: Arc<Mutex<HashSet<Handshake>>>,
    pub rejected_certificates: Arc<Mutex<HashSet<Handshake>>>,
}

/// A program, and the host for which it was shown Garita's certificate.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Handshake {
    pub program: Option<Arc<Path>>,
    pub target: Target,
}

/// The bytes of one session's held bodies, counted so that it cannot starve the others.
#[derive(Default)]
pub struct HeldBytes {
    pub in_memory: AtomicU64,
    pub on_disk: AtomicU64,
    /// What its database connections keep in memory.
    pub for_databases: AtomicU64,
}

impl Machine {
    pub(crate) fn new(lending: Lending) -> Self {
        Self { lending, allowance: Allowance::default(), starts_paid_at: Mutex::default(), denials: Mutex::default() }
    }

    /// Its name on cards and in the log.
    pub fn label(&self) -> String {
        text::clipped(&text::visible(&self.lending.command), MAX_COMMAND_CHARACTERS).into_owned()
    }

    pub(super) fn note_denial(&self, id: ReportedId, now: Duration, lasts: Duration) {
        let mut denials = self.denials.lock();
        denials.retain(|_, ends| now < *ends);
        denials.insert(id, now + lasts);
        let mut paid_at = self.starts_paid_at.lock();
        *paid_at = (*paid_at).max(now + START_COST * (STARTS_IN_A_BURST - STARTS_AFTER_A_DENIAL));
    }

    /// Gives whether it may start another session now.
    pub(super) fn charge_start(&self, now: Duration) -> bool {
        let mut paid_at = self.starts_paid_at.lock();
        let debt = paid_at.saturating_sub(now) + START_COST;
        let is_allowed = debt <= START_COST * STARTS_IN_A_BURST;
        if is_allowed {
            *paid_at = now + debt;
        }
        is_allowed
    }
}

impl FarOrigin {
    pub fn is_denied(&self, now: Duration) -> bool {
        self.machine.denials.lock().get(&self.id).is_some_and(|ends| now < *ends)
    }

    /// What follows the program in the session's name.
    pub fn place(&self) -> String {
        let machine = format!(" on `{}` (reported)", self.machine.label());
        match &self.project {
            Some(project) => format!(" in {}{machine}", text::clipped(&text::visible(project), MAX_PROJECT_CHARACTERS)),
            None => machine,
        }
    }

    /// The relay's own words come last, so that they cannot pass for Garita's.
    pub fn label(&self) -> String {
        let confinement = if self.confined { "confined" } else { "unconfined" };
        format!("on `{}`, reported and not verified: {confinement} {}", self.machine.label(), self.root)
    }
}

impl Default for Allowance {
    fn default() -> Self {
        Self {
            connections: Arc::default(),
            log_budget: Arc::default(),
            held_bytes: Arc::default(),
            accepted_certificates: Arc::default(),
            rejected_certificates: Arc::default(),
            room_for_details: Arc::new(Semaphore::new(MAX_DETAIL_BYTES)),
        }
    }
}
