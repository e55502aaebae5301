//! The one place where a decision is made and recorded, and the only user of the vault.
//!
//! A channel calls [`Gate::identify`] once for a connection, then [`Gate::admit`] for each action, and gets a
//! [`Permit`] or a refusal. People reach the gate through cards, which it publishes.

mod admit;
mod ask;
mod changes;
mod clock;
mod decide;
mod desk;
mod dial;
mod home;
mod identify;
mod keeper;
mod permit;
mod rate;
mod renew;
mod scrub;
mod session;
mod slot;
mod snapshot;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use garita_audit::{Event, Log, Note, PublicKeys};
use garita_caller::{Inspector, Process};
use garita_policy::file::Span;
use garita_policy::{PolicyError, Refusal};
use garita_vault::Vault;
use parking_lot::Mutex;
use tokio::sync::{Notify, broadcast, watch};

pub use admit::Exhibit;
pub use changes::{Change, Roots};
pub use clock::{BootClock, Clock};
pub use decide::Notice;
pub use dial::{Dialer, OwnPort};
pub use garita_audit::{ActivityRow, Happening, Head, Outcome, Reader, SessionRow};
pub use garita_vault::archive;
pub use home::Home;
pub use identify::{Client, Ending, Entrance, Launch};
pub use keeper::{Authority, check_new_passphrase, create};
pub use permit::{BodyDigest, Cancellation, Permit};
pub use renew::Minted;
pub use scrub::{Masks, Scrubber};
pub use session::{Holdings, SessionInfo};
pub use snapshot::{CredentialInfo, Snapshot};

/// Below this, a session that has logged much is refused, which leaves the rest of the disk to the others.
const LOW_DISK_BYTES: u64 = 1 << 30;

pub struct Gate {
    log: Arc<Log>,
    clock: Arc<dyn Clock>,
    keeper: Mutex<keeper::Keeper>,
    /// Read while a token endpoint is being asked.
    minting: tokio::sync::RwLock<()>,
    /// The wrong guesses in a row. It is held while a passphrase is checked, so that guesses come one at a time.
    guessing: Mutex<u32>,
    /// Absent while the vault is locked.
    snapshot: ArcSwapOption<Snapshot>,
    trees: Mutex<HashMap<Process, Arc<session::Tree>>>,
    inspector: Inspector,
    own_ports: dial::OwnPorts,
    desk: Mutex<desk::Desk>,
    rates: Mutex<rate::Rates>,
    /// Counts the events that can take authority away, so that a live stream checks again only after one.
    epoch: AtomicU64,
    epoch_passed: Arc<Notify>,
    /// Marks each change to the cards, the sessions or the vault.
    changes: watch::Sender<()>,
    notices: broadcast::Sender<Notice>,
    /// Paces the refusals of unidentified callers, as each tree does its own.
    strangers_refusals: tokio::sync::Mutex<Duration>,
    disk_is_low: AtomicBool,
    next_operation: AtomicU64,
    /// When the last request came, in seconds of the clock.
    last_request: AtomicU64,
    /// Lets the blocking calls start tasks, whichever thread they are on.
    runtime: tokio::runtime::Handle,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Vault(#[from] garita_vault::Error),
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error("cannot write the audit log: {0}")]
    Log(#[source] std::io::Error),
    #[error("the vault is locked; `garita unlock` opens it")]
    Locked,
    #[error("the vault was locked or its passphrase changed; give the passphrase again")]
    Lapsed,
    #[error("no card {0} is waiting; `garita pending` lists those that are")]
    NoCard(String),
    #[error("{0}")]
    Invalid(String),
}

impl Gate {
    /// Opens the vault, locked, and the log. Call it inside the runtime.
    pub fn open(home: &Home, clock: Arc<dyn Clock>) -> Result<Arc<Self>, Error> {
        let vault = Vault::open(&home.vault())?;
        let keys = PublicKeys::from_bytes(&vault.public()?);
        let keys = keys.ok_or_else(|| garita_vault::Error::Damaged("its public keys are malformed".into()))?;
        let gate = Arc::new(Self {
            log: Log::open(&home.audit(), keys).map_err(Error::Log)?,
            keeper: keeper::Keeper::new(vault).into(),
            minting: Default::default(),
            guessing: Mutex::default(),
            snapshot: ArcSwapOption::empty(),
            trees: Mutex::default(),
            inspector: Inspector::default(),
            own_ports: Arc::default(),
            desk: Mutex::default(),
            rates: Mutex::default(),
            epoch: AtomicU64::new(0),
            epoch_passed: Arc::default(),
            strangers_refusals: Default::default(),
            changes: watch::Sender::new(()),
            notices: broadcast::Sender::new(16),
            next_operation: AtomicU64::new(random() >> 1),
            last_request: AtomicU64::new(0),
            disk_is_low: AtomicBool::new(false),
            runtime: tokio::runtime::Handle::current(),
            clock,
        });
        gate.note(Note::new(Happening::DaemonStarted, format!("Garita {}", env!("CARGO_PKG_VERSION"))));
        tokio::spawn(keep_house(Arc::downgrade(&gate)));
        Ok(gate)
    }

    /// Ends every session, then signs and syncs the log. Blocks.
    pub fn close(&self) {
        let trees: Vec<_> = self.trees.lock().values().cloned().collect();
        trees.iter().for_each(|tree| self.end(tree, "the daemon stopped"));
        self.note(Note::new(Happening::DaemonStopped, ""));
        self.lock("the daemon stopped");
    }

    /// The policy and keys as they are now. A request reads one snapshot throughout.
    pub fn snapshot(&self) -> Result<Arc<Snapshot>, Refusal> {
        self.snapshot.load_full().ok_or_else(Refusal::locked)
    }

    /// Fires after each change to the cards, the sessions or the vault.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// How many records are on the disk.
    pub fn log_length(&self) -> u64 {
        self.log.synced_head().count
    }

    /// Blocks until the log is on the disk, and gives its head.
    pub fn sync_log(&self) -> Result<Head, Error> {
        self.log.sync().map_err(Error::Log)
    }

    fn note(&self, note: Note) {
        self.log.append(&Event::Note(note));
        self.changes.send_replace(());
    }

    /// Makes every waiting request and live stream climb the ladder again.
    fn reconsider_all(&self) {
        self.epoch.fetch_add(1, Ordering::SeqCst);
        self.epoch_passed.notify_waiters();
        self.void_stale_cards();
        self.changes.send_replace(());
    }

    /// Expires cards, anchors and prunes the log, and locks an idle vault. Blocks.
    fn tend(&self) {
        self.expire_cards();
        self.keep_head();
        let free = rustix::fs::statvfs(self.log.dir()).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        self.disk_is_low.store(free.is_ok_and(|free| free < LOW_DISK_BYTES), Ordering::Relaxed);
        if let Some(Span(keep)) = self.snapshot().ok().and_then(|snapshot| snapshot.policy.audit.keep) {
            self.log.retain(keep).unwrap_or_else(|error| tracing::debug!("cannot prune the log: {error}"));
        }
        let idle = self.clock.now().saturating_sub(Duration::from_secs(self.last_request.load(Ordering::Relaxed)));
        // The last request's time is rounded down, so a second is added back.
        if self.snapshot().is_ok_and(|snapshot| idle >= snapshot.policy.lock_after + Duration::from_secs(1)) {
            self.lock("no request came within `lock_after`");
        }
    }

    fn touch(&self) {
        self.last_request.store(self.clock.now().as_secs(), Ordering::Relaxed);
    }
}

async fn keep_house(gate: std::sync::Weak<Gate>) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let Some(gate) = gate.upgrade() else { return };
        let _ = tokio::task::spawn_blocking(move || gate.tend()).await;
    }
}

fn random() -> u64 {
    getrandom::u64().expect("the kernel has a random source")
}

/// An id that a person can type: 50 random bits, so that a slip names nothing and none comes twice.
fn new_id(prefix: char) -> String {
    const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    let bits = random();
    std::iter::once(prefix).chain((0..10).map(|at| DIGITS[(bits >> (5 * at)) as usize % 32] as char)).collect()
}

#[cfg(test)]
mod tests;
