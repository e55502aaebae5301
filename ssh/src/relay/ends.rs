//! What the two directions of a relay need to know of each other.

use std::sync::atomic::{AtomicBool, Ordering};

use garita_policy::{Code, Refusal};

/// Which directions the client knows to have ended.
#[derive(Default)]
pub(super) struct Ends {
    input: AtomicBool,
    output: AtomicBool,
}

impl Ends {
    pub fn input(&self) -> bool {
        self.input.load(Ordering::Relaxed)
    }

    pub fn output(&self) -> bool {
        self.output.load(Ordering::Relaxed)
    }

    pub fn end_input(&self) {
        self.input.store(true, Ordering::Relaxed);
    }

    pub fn end_output(&self) {
        self.output.store(true, Ordering::Relaxed);
    }
}

pub(super) fn connection_lost(error: russh::Error) -> Refusal {
    Code::Upstream.because(format!("The connection to the server was lost ({error}). The command may have run."))
}
