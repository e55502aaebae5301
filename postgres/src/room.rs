//! The memory that one session's database connections may take up together, so that it cannot starve the others.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use garita_gate::{Client, HeldBytes};
use garita_policy::{Code, Refusal};

const SESSION_BYTES: u64 = 256 << 20;
/// About what it takes to keep a statement or a portal, beside its text or its values.
const OVERHEAD_BYTES: u64 = 1 << 10;

/// It is given back when this is dropped.
pub struct Room {
    held: Arc<HeldBytes>,
    bytes: u64,
}

impl Room {
    pub fn take(client: &Client, bytes: usize) -> Result<Self, Refusal> {
        let room = Self { held: client.held_bytes(), bytes: bytes as u64 + OVERHEAD_BYTES };
        if room.held.for_databases.fetch_add(room.bytes, Ordering::Relaxed) + room.bytes > SESSION_BYTES {
            let message = "This session's prepared statements, portals and long messages take up 256 MiB already.";
            return Err(Code::TooLarge.because(message));
        }
        Ok(room)
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.held.for_databases.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
