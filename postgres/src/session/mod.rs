//! Serves a client that has logged in: each of its messages in turn, and each execution through the gate.
//!
//! The server only ever gets the extended protocol, in which it takes one statement at a time and skips the rest of
//! a batch after an error. So no statement can carry a `COMMIT` behind it, and none runs if its guard has failed.

mod new_data;

mod connection;

mod guard;

mod extended;
mod lasting_effects;
mod names;
mod transaction_step;

mod no_loss;

mod admission;
mod copy;

mod execute;

mod batch;
mod simple;

use garita_policy::Code;

use crate::link::Ended;
use crate::wire::{ClientMessage, SqlError};
pub use connection::Session;

/// The steps of a batch are remembered until they have been answered. Beyond these limits, the session waits.
const MAX_UNANSWERED_MESSAGES: usize = 16_384;
const MAX_UNANSWERED_BYTES: usize = 16 << 20;

impl Session {
    /// Serves the client until the connection ends.
    pub async fn run(&mut self) -> Ended {
        loop {
            if let Err(ended) = self.serve_next().await {
                return ended;
            }
        }
    }

    async fn serve_next(&mut self) -> Result<(), Ended> {
        if self.link.replies.len() > MAX_UNANSWERED_MESSAGES || self.history_bytes > MAX_UNANSWERED_BYTES {
            self.link.settle().await?;
        }
        if self.link.replies.wants_retry() {
            return Box::pin(self.retry_as_write()).await;
        }
        if self.link.replies.is_empty() && self.query.is_none() {
            self.forget_history();
        }
        self.link.step += 1;
        if let Some(rest) = self.query.take() {
            return self.continue_query(rest).await;
        }
        let Some(message) = self.next_message(|link| link.replies.wants_retry()).await? else { return Ok(()) };
        if self.link.replies.failure.as_ref().is_none_or(|failure| failure.retry.is_some()) {
            self.history.push((self.link.step, message.clone()));
        }
        self.take(message).await
    }

    async fn take(&mut self, message: ClientMessage) -> Result<(), Ended> {
        match message {
            ClientMessage::Terminate => {
                self.settle().await?;
                return Err(Ended::ClientLeft);
            }
            ClientMessage::Sync => self.sync().await?,
            // The server, too, ignores all else after an error.
            _ if self.link.replies.failure.is_some() => {}
            ClientMessage::Query(sql) => self.begin_query(sql).await?,
            ClientMessage::Parse { name, sql, types } => self.parse(name, sql, types).await?,
            ClientMessage::Bind { portal, statement, arguments } => self.bind(portal, statement, arguments).await?,
            ClientMessage::Describe(object) => self.describe(object).await?,
            ClientMessage::Close(object) => self.close(&object),
            ClientMessage::Execute { portal, max_rows } => self.execute_portal(portal, max_rows).await?,
            ClientMessage::Flush => {
                self.release_held();
                if self.link.replies.need_flush() {
                    self.link.flush();
                }
            }
            ClientMessage::FunctionCall { function, body } => Box::pin(self.call_function(function, &body)).await?,
            // What is left of a `COPY` that has failed.
            ClientMessage::CopyData(_) | ClientMessage::CopyDone | ClientMessage::CopyFail(_) => {}
        }
        Ok(())
    }

    /// This message calls a function by its number. libpq uses it for large objects, and so does pg_dump.
    async fn call_function(&mut self, function: u32, body: &[u8]) -> Result<(), Ended> {
        /// `lo_open`, `lo_close`, `loread`, `lo_lseek`, `lo_tell`, `lo_lseek64` and `lo_tell64`, none of which writes.
        const READING_FUNCTIONS: [u32; 7] = [952, 953, 954, 956, 958, 3170, 3171];
        self.release_held();
        if !READING_FUNCTIONS.contains(&function) {
            let refusal =
                Code::Policy.because("Garita lets a function be called by its number only to read a large object.");
            let refusal = self.gate.refuse(&self.client, &format!("call the function {function}"), refusal).await;
            self.link.fail(SqlError::from(&refusal));
            return self.sync().await;
        }
        // The server ends the batch with this message, so all that a Sync would do comes first.
        if self.end_batch().await? {
            self.link.call_function(body);
            self.link.settle().await?;
            self.link.replies.failure = None;
            self.report_ready();
        }
        Ok(())
    }
}
