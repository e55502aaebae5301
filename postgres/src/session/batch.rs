//! The end of a batch, and the retry of a read that the server has refused as a write.

use super::connection::{Held, Session, Source};
use crate::link::{Ended, Failure, State, Transaction};
use crate::wire::{ClientMessage, to_client};

impl Session {
    pub(super) async fn sync(&mut self) -> Result<(), Ended> {
        self.release_held();
        let is_only_reads = self.link.state == State { transaction: Transaction::None, is_guarded: true };
        let next_batch_waits = ClientMessage::has_come(&self.link.client.input);
        if is_only_reads && next_batch_waits && !self.may_need_retry && self.link.replies.failure.is_none() {
            self.forget_transaction();
            self.link.sync_and_roll_back();
            self.link.state = State::default();
            self.forget_history();
        } else if self.end_batch().await? {
            self.report_ready();
        }
        Ok(())
    }

    /// Leaves the server with no guard and no block of Garita's own. It gives `false` if a retry has to come first.
    pub(super) async fn end_batch(&mut self) -> Result<bool, Ended> {
        let commits = matches!(self.link.state.transaction, Transaction::Implicit | Transaction::Borrowed);
        if commits && self.has_unconfirmed_work {
            self.settle().await?;
        }
        self.close_guard();
        if self.link.state.transaction == Transaction::Borrowed {
            self.link.run("COMMIT");
        }
        self.link.sync();
        self.settle().await?;
        if self.link.replies.wants_retry() {
            return Ok(false);
        }
        let failure = self.link.replies.failure.take();
        if failure.is_some_and(|failure| failure.state.is_in_own_block()) && self.link.replies.status != b'I' {
            self.link.state = State { transaction: Transaction::None, is_guarded: true };
            self.recover(b'I').await?;
        }
        Ok(true)
    }

    pub(super) fn report_ready(&mut self) {
        let status = self.link.replies.status;
        let transaction = match status {
            b'I' => Transaction::None,
            b'T' => Transaction::Open,
            _ => Transaction::Failed,
        };
        if transaction == Transaction::None {
            self.forget_transaction();
        }
        self.link.state = State { transaction, is_guarded: false };
        self.may_need_retry = false;
        self.forget_history();
        to_client::ready(&mut self.link.client.output, status);
    }

    /// Rolls the failed guard back, and runs the read again as a write. All that the server skipped comes next.
    pub(super) async fn retry_as_write(&mut self) -> Result<(), Ended> {
        self.link.sync();
        self.settle().await?;
        let Some(Failure { state, step, retry: Some((call, error)) }) = self.link.replies.failure.take() else {
            return Err(Ended::out_of_step());
        };
        self.link.state = state;
        self.recover(if state.transaction == Transaction::None { b'I' } else { b'T' }).await?;

        for (_, skipped) in self.history.drain(..).rev().take_while(|(later, _)| *later > step) {
            self.to_repeat.push_front(skipped);
        }
        self.held = Held::default();
        self.query = call.rest_of_query.clone();
        self.link.step += 1;
        self.execute(call, Source::Retry(error)).await
    }

    /// Closes a guard that has failed. The server must then be in this status.
    async fn recover(&mut self, status: u8) -> Result<(), Ended> {
        self.close_guard();
        self.link.sync();
        if self.settle().await? && self.link.replies.status == status { Ok(()) } else { Err(Ended::out_of_step()) }
    }
}
