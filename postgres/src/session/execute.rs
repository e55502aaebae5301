//! One execution of a statement: under a guard if it reads, and as it is if it has been permitted as a write.

use std::sync::Arc;

use bytes::Bytes;
use garita_gate::Outcome;
use garita_policy::Code;

use super::connection::{Held, Portal, Session, Source};
use super::extended::no_such_statement;
use super::new_data::NewData;
use super::transaction_step;
use crate::link::{Audience, Ended, Running, Transaction};
use crate::prepared::{Bound, Call, Prepared};
use crate::sql::{self, Handling, Statement};
use crate::wire::{Object, SqlError};

/// An execution that has been permitted.
struct Execution {
    call: Call,
    source: Source,
    /// The client's messages that led up to it, if they are still unanswered.
    held: Held,
    running: Running,
}

impl Session {
    pub(super) async fn execute_portal(&mut self, portal: Bytes, max_rows: u32) -> Result<(), Ended> {
        if let Some((_, bound)) = self.held.bind.as_ref().filter(|(name, _)| *name == portal) {
            return self
                .execute(Call { bound: bound.clone(), portal, max_rows, rest_of_query: None }, Source::Extended)
                .await;
        }
        self.release_held();
        match self.portals.get(&portal) {
            Some(Portal { bound, has_started: false }) => {
                self.execute(Call { bound: bound.clone(), portal, max_rows, rest_of_query: None }, Source::Extended)
                    .await
            }
            // More rows of a portal that has been permitted, or of a cursor that has.
            _ => {
                if self.unguarded_portal.as_ref() == Some(&portal) && !self.link.state.is_guarded {
                    self.has_unconfirmed_work = true;
                } else {
                    self.open_guard();
                }
                self.link.execute(&portal, max_rows, Running::default());
                Ok(())
            }
        }
    }

    pub(super) async fn execute(&mut self, call: Call, source: Source) -> Result<(), Ended> {
        self.unguarded_portal = None;
        let own = call.bound.prepared.statement.clone();
        // The cursor's text is replaced, so the client's own Parse cannot serve.
        if matches!(own.handling, Handling::HeldCursor(_) | Handling::Execute { .. }) {
            self.release_held();
        }
        let held = std::mem::take(&mut self.held);
        if !call.bound.names_only_harmless_settings() {
            let refusal = Code::Policy.because("Garita has to judge a change of this setting. Use SET for it.");
            return self.refuse(&own.text, refusal).await;
        }
        let Some(statement) = self.runnable(&own).await? else { return Ok(()) };
        let is_write = match statement.handling {
            Handling::Write => true,
            Handling::HeldCursor(_) => Box::pin(self.held_cursor_must_ask(&statement, &source)).await?,
            _ if matches!(source, Source::Retry(_)) => true,
            Handling::Read if statement.calls_functions => Box::pin(self.has_lasting_effect(&statement)).await?,
            _ => false,
        };
        let permit = if is_write {
            Box::pin(self.admit_write(&statement, &call.bound, &source)).await?
        } else {
            self.last_write = None;
            self.admit_read(&statement, &call.bound).await?
        };
        if permit.is_none() {
            return Ok(());
        }
        let characters_before = match source {
            Source::Simple { characters_before, .. } => characters_before,
            Source::Extended | Source::Retry(_) => 0,
        };
        let running = Running { permit, characters_before, ..Running::default() };
        let execution = Execution { call, source, held, running };
        match &statement.handling {
            _ if is_write => return Box::pin(self.run_write(execution, &statement)).await,
            Handling::Read => self.run_read(execution, &statement),
            Handling::Prepare { name, prepared } => {
                return Box::pin(self.run_prepare(execution, name.clone().into(), prepared.clone())).await;
            }
            Handling::Cursor => self.run_cursor(execution),
            Handling::HeldCursor(checked_text) => self.run_held_cursor(execution, checked_text),
            _ => return self.run_control(execution, &statement).await,
        }
        Ok(())
    }

    /// The statement to judge, which for an `EXECUTE` includes the one that it names. It gives `None`, and fails the
    /// batch, for one that cannot run.
    async fn runnable(&mut self, statement: &Arc<Statement>) -> Result<Option<Arc<Statement>>, Ended> {
        if self.link.state.transaction == Transaction::Failed && !statement.handling.leaves_failure() {
            let message = "current transaction is aborted, commands ignored until end of transaction block";
            self.link.fail(SqlError::new("25P02", message));
            return Ok(None);
        }
        match &statement.handling {
            Handling::Refused(why) => {
                self.refuse(&statement.text, Code::Policy.because(*why)).await?;
                Ok(None)
            }
            Handling::Execute { name } => {
                let prepared = self.find_statement(&name.clone().into()).await?;
                let prepared = prepared.filter(|prepared| prepared.is_from_sql || prepared.is_kept_by_server());
                if prepared.is_none() {
                    self.link.fail(no_such_statement(name.as_bytes()));
                }
                Ok(prepared.map(|prepared| Arc::new(statement.executing(&prepared.statement))))
            }
            _ => Ok(Some(statement.clone())),
        }
    }

    /// Parsing can run the database's code, and a prepared statement outlasts the guard's rollback.
    async fn run_prepare(
        &mut self,
        mut execution: Execution,
        name: Bytes,
        statement: Arc<Statement>,
    ) -> Result<(), Ended> {
        let Some(room) = self.room_to_prepare(&name, 2 * statement.text.len()).await? else {
            if let Some(permit) = execution.running.permit {
                permit.finish(Outcome::FAILED, "It could not be kept under that name.".into());
            }
            return Ok(());
        };
        let prepared =
            Arc::new(Prepared { is_from_sql: true, ..Prepared::new(name, statement, Vec::new(), Some(room)) });
        self.statements.insert(prepared.name.clone(), prepared.clone());
        execution.running.prepares = Some(prepared);
        self.open_guard();
        self.send_portal(&execution, false);
        self.send_execute(execution);
        Ok(())
    }

    fn run_read(&mut self, mut execution: Execution, statement: &Statement) {
        // An error ends a cursor, so these two cannot be retried.
        if !matches!(statement.effect.verb.as_str(), "FETCH" | "MOVE") {
            execution.running.retry = Some(execution.call.clone());
            execution.running.holds_rows = statement.calls_functions;
            self.may_need_retry |= statement.calls_functions;
        }
        let Call { portal, max_rows, .. } = &execution.call;
        // Drivers ask the unnamed portal for one row when they want no more. Any other limit is that of a cursor.
        let is_cursor = *max_rows > 1 || (*max_rows == 1 && !portal.is_empty());
        if is_cursor && self.link.state.transaction != Transaction::None {
            self.open_kept_guard();
            self.send_portal(&execution, true);
            self.close_kept_guard();
            self.open_guard();
        } else {
            self.open_guard();
            self.send_portal(&execution, true);
        }
        self.send_execute(execution);
    }

    fn run_cursor(&mut self, execution: Execution) {
        if self.link.state.transaction == Transaction::None && !execution.source.is_one_of_several() {
            return self.link.fail(SqlError::new("25P01", "DECLARE CURSOR can only be used in transaction blocks"));
        }
        self.borrow_block();
        self.open_kept_guard();
        self.send_portal(&execution, false);
        self.send_execute(execution);
        self.close_kept_guard();
    }

    async fn held_cursor_must_ask(&mut self, statement: &Statement, source: &Source) -> Result<bool, Ended> {
        // Its query would run at the client's commit, where nothing could guard it.
        if self.link.state.transaction != Transaction::None || source.is_one_of_several() {
            return Ok(true);
        }
        // Garita's own commit would keep a notification or a setting, which its check for writes does not see.
        Ok(statement.calls_functions && self.look_up_names(statement).await?.is_none_or(|names| names.has_functions()))
    }

    /// The commit runs the cursor's query, and with it the check that has been put around that.
    fn run_held_cursor(&mut self, mut execution: Execution, checked_text: &str) {
        let bound = &execution.call.bound;
        let (checked, _) = sql::first_statement(checked_text);
        execution.call.bound = Bound::once(checked, bound.prepared.types.clone(), bound.arguments.clone());
        self.close_guard();
        self.open_guard();
        self.send_portal(&execution, false);
        self.send_execute(execution);
        self.link.run("COMMIT");
        self.link.state.is_guarded = false;
    }

    /// For an `EXECUTE`, `judged` includes the statement that it names.
    async fn run_write(&mut self, mut execution: Execution, judged: &Statement) -> Result<(), Ended> {
        self.leave_guard(&execution.source);
        execution.running.transaction_step = transaction_step::of_write(judged, self.link.state.transaction);
        if !judged.changes_only_rows() {
            self.lasting_effects.clear();
        }
        let statement = execution.call.bound.prepared.statement.clone();
        if let Handling::Execute { name } = &statement.handling {
            self.prepare_again(name);
        }
        self.unguarded_portal = Some(execution.call.portal.clone());
        self.send_portal(&execution, false);
        self.send_execute(execution);
        self.note_implicit_transaction();
        self.has_unconfirmed_work = true;
        if statement.effect.verb == "COPY" { self.copy_in().await } else { Ok(()) }
    }

    /// What was permitted is the text that Garita saw, whatever the name has come to mean on the server.
    fn prepare_again(&mut self, name: &str) {
        let Some(prepared) = self.statements.get(name.as_bytes()).cloned() else { return };
        self.link.close(&Object::Statement(prepared.name.clone()), Audience::Garita);
        if prepared.is_from_sql {
            self.link.run(&prepared.statement.text);
        } else {
            self.link.parse(&prepared.name, &prepared.statement.text, &prepared.types, None, Audience::Garita);
        }
    }

    async fn run_control(&mut self, mut execution: Execution, statement: &Statement) -> Result<(), Ended> {
        let handling = &statement.handling;
        execution.running.transaction_step = transaction_step::of_control(statement);
        let may_commit = matches!(handling, Handling::Commit { .. });
        if (may_commit && self.has_unconfirmed_work) || self.link.replies.has_early_batches() {
            self.settle().await?;
        }
        if matches!(handling, Handling::Session | Handling::Deallocate { .. }) {
            self.leave_guard(&execution.source);
        } else {
            self.close_guard();
        }
        self.send_portal(&execution, false);
        self.send_execute(execution);
        match handling {
            Handling::Begin => self.link.state.transaction = Transaction::Open,
            Handling::RollbackToSavepoint => {
                self.link.state.transaction = Transaction::Open;
                self.new_data = NewData::default();
            }
            Handling::Commit { chains } | Handling::Rollback { chains } => {
                self.link.state.transaction = if *chains { Transaction::Open } else { Transaction::None };
                self.forget_transaction();
            }
            Handling::Deallocate { name } => {
                self.statements.retain(|own, _| own.is_empty() || name.as_ref().is_some_and(|name| own != name));
                self.note_implicit_transaction();
            }
            _ => self.note_implicit_transaction(),
        }
        Ok(())
    }

    /// The server runs the statements of one simple query as a block, in which `LOCK` and `SET LOCAL` work.
    fn leave_guard(&mut self, source: &Source) {
        self.close_guard();
        if source.is_one_of_several() {
            self.borrow_block();
        }
    }

    fn note_implicit_transaction(&mut self) {
        if self.link.state.transaction == Transaction::None {
            self.link.state.transaction = Transaction::Implicit;
        }
    }

    /// Makes the portal on the server, and answers the held messages on the way.
    fn send_portal(&mut self, execution: &Execution, may_use_name: bool) {
        let Execution { call: Call { bound, portal, max_rows, .. }, held, .. } = execution;
        let statement = self.send_parse(held, &bound.prepared, may_use_name);
        if portal.is_empty() {
            self.link.keeps_unnamed_portal = *max_rows > 1;
        } else {
            self.link.close(&Object::Portal(portal.clone()), Audience::Garita);
        }
        let audience = if held.bind.is_some() { Audience::Client } else { Audience::Garita };
        self.link.bind(portal, &statement, &bound.arguments, audience);
        let is_simple = matches!(execution.source, Source::Simple { .. });
        if held.describes_portal || is_simple {
            self.link.describe_portal(portal, is_simple);
        }
        if !is_simple {
            self.portals.insert(portal.clone(), Portal { bound: bound.clone(), has_started: true });
        }
    }

    fn send_execute(&mut self, execution: Execution) {
        self.link.execute(&execution.call.portal, execution.call.max_rows, execution.running);
    }
}

impl Source {
    fn is_one_of_several(&self) -> bool {
        matches!(self, Self::Simple { is_one_of_several: true, .. })
    }
}
