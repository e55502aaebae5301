//! Writes the log, and tells the terminal, the desktop and the page that something has happened.

mod budget;
mod calls;
mod export;
mod notices;
mod viewers;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::task::Poll;

use garita_audit::{Event, Happening, Head, Log, Note};
use garita_policy::{Code, Refusal};
use parking_lot::Mutex;
use tokio::sync::{broadcast, watch};

pub(crate) use budget::{Charge, LogBudget};
pub(crate) use calls::logged_calls;
pub(crate) use export::ExportProgress;
pub use export::ExportStatus;
pub use notices::Notice;
use notices::Notices;
pub use viewers::Viewer;
use viewers::Viewers;

use crate::error::Error;
use crate::ids;

/// Below this, a session that has logged much is refused, which leaves the rest of the disk to the others.
const LOW_DISK_BYTES: u64 = 1 << 30;

pub struct Journal {
    pub(crate) log: Arc<Log>,
    /// It outlasts a lock, so that `status` can still tell it.
    pub(crate) export: Mutex<Option<ExportProgress>>,
    next_operation: AtomicU64,
    disk_is_low: AtomicBool,
    changes: watch::Sender<()>,
    pub(crate) notices: Notices,
    viewers: Viewers,
}

impl Journal {
    pub(crate) fn new(log: Arc<Log>) -> Self {
        Self {
            log,
            export: Mutex::new(None),
            next_operation: AtomicU64::new(ids::random() >> 1),
            disk_is_low: AtomicBool::new(false),
            changes: watch::Sender::new(()),
            notices: Notices::new(),
            viewers: Viewers::default(),
        }
    }

    /// Fires after each change to the cards, the sessions or the vault.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub fn notices(&self) -> broadcast::Receiver<Notice> {
        self.notices.subscribe()
    }

    /// Held by a terminal or a page while it waits for cards to show.
    pub fn viewer(&self) -> Viewer {
        self.viewers.add()
    }

    pub fn has_viewer(&self) -> bool {
        self.viewers.any()
    }

    /// How many records are on the disk.
    pub fn length(&self) -> u64 {
        self.log.synced_head().count
    }

    /// `None` where the policy exports nothing, or has not been read since the daemon started.
    pub fn export_status(&self) -> Option<ExportStatus> {
        let head = self.log.head();
        self.export.lock().as_ref().map(|progress| progress.status(head))
    }

    /// Blocks until the log is on the disk, and gives its head.
    pub fn sync(&self) -> Result<Head, Error> {
        self.log.sync().map_err(Error::Log)
    }

    /// Records a decision or a change, and announces it.
    pub fn note(&self, note: Note) {
        self.log.append(&Event::Note(note));
        self.announce_change();
    }

    pub(crate) fn announce_change(&self) {
        self.changes.send_replace(());
    }

    pub(crate) fn new_operation(&self) -> String {
        hex::encode(self.next_operation.fetch_add(1, Ordering::Relaxed).to_be_bytes())
    }

    /// Appends a record that must be written before anything is sent, and gives its number.
    pub(crate) fn append_intent(&self, intent: &Event) -> Result<u64, Refusal> {
        self.log.append_intent(intent).map_err(unavailable)
    }

    /// Hands the log to the kernel as far as this record, so that it survives a crash of the daemon.
    pub(crate) async fn write_through(&self, record: u64) -> Result<(), Refusal> {
        let_other_tasks_run().await;
        self.log.write_through(record).map_err(unavailable)
    }

    /// Waits until the log is on the disk, so that it survives a power cut too.
    pub(crate) async fn sync_intent(&self) -> Result<(), Refusal> {
        let log = self.log.clone();
        let synced = tokio::task::spawn_blocking(move || log.sync()).await;
        synced.map_err(io::Error::from).flatten().map_err(unavailable)?;
        Ok(())
    }

    pub(crate) fn disk_is_low(&self) -> bool {
        self.disk_is_low.load(Ordering::Relaxed)
    }

    pub(crate) fn measure_disk(&self) {
        let free = rustix::fs::statvfs(self.log.dir()).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        self.disk_is_low.store(free.is_ok_and(|free| free < LOW_DISK_BYTES), Ordering::Relaxed);
    }

    /// Records how many refusals of this budget have had no record of their own. `note` says whose they were.
    pub(crate) fn note_counted_refusals(&self, budget: &LogBudget, note: impl FnOnce(Happening, String) -> Note) {
        if let Some(counts) = budget.take_counts() {
            self.note(note(Happening::RefusalsCounted, format!("too many to record one by one: {counts}")));
        }
    }
}

fn unavailable(error: io::Error) -> Refusal {
    Code::AuditUnavailable.because(format!("Garita cannot write its audit log ({error}), so nothing was sent."))
}

/// Lets the requests that are ready add their intents, so that one write serves them all. Unlike tokio's
/// `yield_now` it does not wait for a poll of the sockets, so a lone request loses no time.
async fn let_other_tasks_run() {
    let mut has_yielded = false;
    std::future::poll_fn(|context| {
        if has_yielded {
            return Poll::Ready(());
        }
        has_yielded = true;
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
