//! How much of a reply a host may send ahead.
//!
//! A stream's window bounds its speed, and also what a client that stops reading leaves in memory here. So only some
//! exchanges at a time get a wide one, which allows 200 MB a second or more from 40 ms away.

use tokio::sync::{Semaphore, SemaphorePermit};

const WIDE_BYTES: u32 = 16 << 20;
const NARROW_BYTES: u32 = 1 << 20;
static WIDE_WINDOWS: Semaphore = Semaphore::const_new(48);

pub(crate) struct Window {
    wide: Option<SemaphorePermit<'static>>,
}

impl Window {
    /// A wide window if one is free, and otherwise a narrow one.
    pub fn reserve() -> Self {
        Self { wide: WIDE_WINDOWS.try_acquire().ok() }
    }

    pub fn bytes(&self) -> u32 {
        if self.wide.is_some() { WIDE_BYTES } else { NARROW_BYTES }
    }
}
