//! The reply that is due for each message that the server has been sent.

use std::sync::Arc;

use bytes::Bytes;
use garita_gate::Permit;
use garita_policy::Refusal;

use super::state::{State, Transaction};
use crate::prepared::{Call, Prepared};

pub(super) struct Expected {
    pub reply: Reply,
    pub audience: Audience,
    /// The state in which the message runs.
    pub state: State,
    pub step: usize,
}

/// Who gets a reply. An error always goes to the client.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Client,
    Garita,
}

pub(super) enum Reply {
    /// With the statement that the client knows by this Parse, if any.
    Parsed(Option<Arc<Prepared>>),
    Bound,
    Closed,
    /// With the statement whose parameters' types it tells, if any.
    Description(Option<Arc<Prepared>>),
    /// The same for a simple query, whose client is told nothing if there are no rows.
    Columns,
    Execution(Box<Running>),
    /// One of Garita's own statements. Its rows are collected.
    OwnExecution,
    /// The number of transaction ids that the connection holds, before and after something that must not write.
    CountBefore,
    CountAfter,
    /// The server was sent something that must fail, and the client gets an error with this body in place of the server's.
    Failure(Bytes),
    FunctionResult,
    /// The end of a batch, which the session waits for.
    Ready,
    /// The end of a batch of reads that the session has not waited for.
    EarlyReady,
    /// The end of the rollback that follows such a batch.
    RolledBack,
}

/// The execution of a client's statement.
#[derive(Default)]
pub struct Running {
    /// `None` where it only fetches more rows.
    pub permit: Option<Permit>,
    /// The statement that it prepares, if it is a `PREPARE`.
    pub prepares: Option<Arc<Prepared>>,
    /// Present while it could still be run again as a write, unnoticed by the client.
    pub retry: Option<Call>,
    /// It may well be refused as a write, so its first rows are held back.
    pub holds_rows: bool,
    /// How much of a simple query comes before it.
    pub characters_before: usize,
    pub transaction_step: TransactionStep,
}

/// What a statement means for the writes of its transaction.
#[derive(Clone, Default, PartialEq)]
pub enum TransactionStep {
    #[default]
    Other,
    /// A write that a rollback undoes.
    Write,
    /// A write that may commit itself and those before it, as a procedure can outside a transaction block.
    MayCommit,
    /// It makes, releases or returns to a savepoint, whose name Garita may not be sure of.
    Savepoint(Option<String>),
    /// `COMMIT` or `ROLLBACK`.
    End,
}

/// What became of a message.
#[derive(Clone, Copy)]
pub(super) enum Outcome<'a> {
    /// With the server's tag, such as `INSERT 0 1`.
    Done(&'a str),
    /// With the SQLSTATE. The error's text may repeat a bound value, so the log does not get that.
    Failed(&'a str),
    /// The server passed over it, because something before it had failed.
    Skipped,
    Cut(&'a Refusal),
}

impl Expected {
    pub fn ends_batch(&self) -> bool {
        matches!(self.reply, Reply::Ready | Reply::EarlyReady | Reply::RolledBack)
    }

    /// Whether the server could commit anything in carrying this message out.
    pub fn may_commit(&self) -> bool {
        !matches!(self.state.transaction, Transaction::Open | Transaction::Failed)
            || matches!(&self.reply, Reply::Execution(running) if running.transaction_step == TransactionStep::End)
    }

    pub fn running(&mut self) -> Option<&mut Running> {
        match &mut self.reply {
            Reply::Execution(running) => Some(running),
            _ => None,
        }
    }

    /// Notes whether a statement now exists, and logs an execution's result.
    pub fn finish(self, outcome: Outcome) {
        let prepared = match self.reply {
            Reply::Parsed(prepared) => prepared,
            Reply::Execution(running) => {
                if let Some(permit) = running.permit {
                    log_result(permit, outcome);
                }
                running.prepares
            }
            _ => None,
        };
        if let Some(prepared) = prepared {
            let _ = prepared.is_accepted.set(matches!(outcome, Outcome::Done(_)));
        }
    }
}

fn log_result(mut permit: Permit, outcome: Outcome) {
    match outcome {
        Outcome::Done(tag) => permit.finish(garita_gate::Outcome::DONE, tag.into()),
        Outcome::Failed(code) => permit.finish(garita_gate::Outcome::FAILED, format!("SQLSTATE {code}")),
        Outcome::Skipped => permit.finish(garita_gate::Outcome::SKIPPED, "An earlier statement had failed.".into()),
        Outcome::Cut(refusal) => {
            permit.fail(refusal.clone());
        }
    }
}
