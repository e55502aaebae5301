//! The time between a confined agent's exit and the end of the work that it has left in the background.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::console;

/// The work is stopped by a signal to end, whether that comes during this time or has made the agent exit.
pub struct Background {
    has_begun: AtomicBool,
    was_interrupted: AtomicBool,
    stop_work: Box<dyn Fn() + Send + Sync>,
}

impl Background {
    pub fn new(stop_work: Box<dyn Fn() + Send + Sync>) -> Self {
        Self { has_begun: AtomicBool::new(false), was_interrupted: AtomicBool::new(false), stop_work }
    }

    pub fn has_begun(&self) -> bool {
        self.has_begun.load(Ordering::SeqCst)
    }

    pub fn begin(&self) {
        self.has_begun.store(true, Ordering::SeqCst);
        if self.was_interrupted.load(Ordering::SeqCst) {
            self.stop();
        } else {
            // Without a terminal there is no Ctrl-C to hear.
            let _ = garita_sandbox::reclaim_terminal();
            console::tell(
                "the session stays open until the agent has finished its work in the background. Ctrl-C stops that work",
            );
        }
    }

    pub fn interrupt(&self) {
        self.was_interrupted.store(true, Ordering::SeqCst);
        if self.has_begun() {
            self.stop();
        }
    }

    fn stop(&self) {
        console::tell("stopping the agent's work in the background");
        (self.stop_work)();
    }
}
