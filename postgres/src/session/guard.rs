//! The guard around whatever has not been permitted as a write.
//!
//! Read-only mode makes the server refuse a write, so that a person can be asked. It can be switched off from inside
//! a query, though, so what keeps a write from being committed is the rollback.

use super::connection::Session;
use crate::link::Transaction;

impl Session {
    pub(super) fn open_guard(&mut self) {
        if self.link.state.is_guarded {
            return;
        }
        if self.link.state.transaction == Transaction::Implicit {
            self.borrow_block();
        }
        self.link.state.is_guarded = true;
        if self.link.state.transaction == Transaction::None {
            self.link.run("BEGIN READ ONLY");
        } else {
            self.link.run("SAVEPOINT garita_read");
            self.link.run("SET TRANSACTION READ ONLY");
        }
    }

    /// If a step of this fails, the transaction has failed with it, and what the guard holds is lost all the same.
    pub(super) fn close_guard(&mut self) {
        if !self.link.state.is_guarded {
            return;
        }
        if self.link.state.transaction == Transaction::None {
            self.link.run("ROLLBACK");
        } else {
            self.link.run("ROLLBACK TO garita_read");
            self.link.run("RELEASE garita_read");
        }
        self.link.state.is_guarded = false;
    }

    /// Opens a guard for making a cursor or a portal, which a rollback would close. It needs a transaction around it.
    pub(super) fn open_kept_guard(&mut self) {
        self.close_guard();
        self.link.count_writes_before();
        self.open_guard();
    }

    /// Keeps what the guard holds. The connection ends before anything is committed if that includes a write.
    pub(super) fn close_kept_guard(&mut self) {
        self.link.count_writes_after();
        self.link.run("RELEASE garita_read");
        self.link.state.is_guarded = false;
        self.has_unconfirmed_work = true;
    }

    /// Makes a transaction block of what would have been an implicit transaction.
    pub(super) fn borrow_block(&mut self) {
        if matches!(self.link.state.transaction, Transaction::None | Transaction::Implicit) {
            self.close_guard();
            self.link.state.transaction = Transaction::Borrowed;
            self.link.run("BEGIN");
        }
    }
}
