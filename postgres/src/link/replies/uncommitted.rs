//! The writes of the open transaction. Their results are logged when it ends, so that the log says which were kept.
//!
//! This follows the server's replies alone. Where it is in doubt, it never says that a write was rolled back.

use garita_gate::{Outcome, PendingResult};

use crate::link::expected::{Running, TransactionStep};

/// The results of a transaction's further writes are logged as unknown.
const MAX_WRITES: usize = 100_000;
const MAX_SAVEPOINTS: usize = 10_000;

#[derive(Default)]
pub(super) struct Uncommitted {
    writes: Vec<PendingResult>,
    /// Each name, with the number of writes before it.
    savepoints: Vec<(String, usize)>,
    /// The server has given an error, and no savepoint has undone that.
    has_failed: bool,
}

impl Uncommitted {
    /// Takes a statement that has succeeded with this tag, and its permit if it is a write.
    pub fn add(&mut self, running: &mut Running, tag: &str) {
        match (&running.transaction_step, tag) {
            (_, "COMMIT" | "PREPARE TRANSACTION") => self.end(&Outcome::DONE),
            (TransactionStep::End, "ROLLBACK") => self.roll_back(),
            (TransactionStep::Savepoint(Some(name)), "SAVEPOINT") if self.savepoints.len() < MAX_SAVEPOINTS => {
                self.savepoints.push((name.clone(), self.writes.len()));
            }
            // It may hide an earlier one of the same name.
            (_, "SAVEPOINT") => self.savepoints.clear(),
            (step, "RELEASE") => self.savepoints.truncate(self.place_of_savepoint(step).unwrap_or(0)),
            (step, "ROLLBACK") => self.roll_back_to(self.place_of_savepoint(step)),
            (TransactionStep::Write, _) => {
                let result = running.permit.take().map(|permit| permit.finish_for_now(tag.into()));
                if self.writes.len() < MAX_WRITES {
                    self.writes.extend(result);
                }
            }
            (TransactionStep::MayCommit, _) => self.end(&Outcome::DONE),
            _ => {}
        }
    }

    pub fn note_error(&mut self, may_have_committed: bool) {
        if may_have_committed {
            self.end(&Outcome::UNKNOWN);
        }
        self.has_failed = true;
    }

    /// Takes the transaction's status at the end of a batch.
    pub fn note_status(&mut self, status: &[u8]) {
        match status {
            b"I" if self.has_failed => self.roll_back(),
            b"I" => self.end(&Outcome::DONE),
            _ => self.has_failed = status == b"E",
        }
    }

    pub fn roll_back(&mut self) {
        self.end(&Outcome::ROLLED_BACK);
    }

    fn roll_back_to(&mut self, place: Option<usize>) {
        self.has_failed = false;
        let Some(place) = place else { return self.savepoints.clear() };
        self.savepoints.truncate(place + 1);
        for write in self.writes.drain(self.savepoints[place].1..) {
            write.finish(Outcome::ROLLED_BACK);
        }
    }

    fn place_of_savepoint(&self, step: &TransactionStep) -> Option<usize> {
        let TransactionStep::Savepoint(Some(name)) = step else { return None };
        self.savepoints.iter().rposition(|(known, _)| known == name)
    }

    fn end(&mut self, result: &Outcome) {
        for write in std::mem::take(self).writes {
            write.finish(result.clone());
        }
    }
}
