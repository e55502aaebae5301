//! The limits on the memory and disk that held bodies take.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use garita_gate::HeldBytes;
use garita_policy::{Code, Refusal};

const DISK_IN_ALL: u64 = 8 << 30;
/// Leaves the other sessions a quarter.
const DISK_PER_SESSION: u64 = 6 << 30;
const MEMORY_PER_SESSION: u64 = 64 << 20;

/// What one body counts against the limits. It is given back on drop.
#[derive(Default)]
pub(super) struct Reservation {
    session: Arc<HeldBytes>,
    disk_of_all_sessions: Arc<AtomicU64>,
    memory: u64,
    disk: u64,
}

impl Reservation {
    /// Refuses at once a body whose declared length could never fit.
    pub fn new(session: Arc<HeldBytes>, disk_of_all_sessions: Arc<AtomicU64>, length: u64) -> Result<Self, Refusal> {
        if length > DISK_PER_SESSION {
            return Err(too_large());
        }
        Ok(Self { session, disk_of_all_sessions, memory: 0, disk: 0 })
    }

    pub fn grow_memory_to(&mut self, bytes: u64) -> Result<(), Refusal> {
        let more = bytes.saturating_sub(self.memory);
        self.memory += more;
        let in_session = self.session.in_memory.fetch_add(more, Ordering::Relaxed) + more;
        if in_session > MEMORY_PER_SESSION {
            return Err(Code::RateLimited.because("This session has too many bodies waiting. Nothing was sent."));
        }
        Ok(())
    }

    pub fn add_disk(&mut self, bytes: u64) -> Result<(), Refusal> {
        self.disk += bytes;
        let in_session = self.session.on_disk.fetch_add(bytes, Ordering::Relaxed) + bytes;
        let in_all = self.disk_of_all_sessions.fetch_add(bytes, Ordering::Relaxed) + bytes;
        if in_session > DISK_PER_SESSION || in_all > DISK_IN_ALL {
            return Err(too_large());
        }
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.session.in_memory.fetch_sub(self.memory, Ordering::Relaxed);
        self.session.on_disk.fetch_sub(self.disk, Ordering::Relaxed);
        self.disk_of_all_sessions.fetch_sub(self.disk, Ordering::Relaxed);
    }
}

fn too_large() -> Refusal {
    Code::TooLarge
        .because("Bodies that wait for approval may take 6 GiB in a session and 8 GiB in all. Nothing was sent.")
}
