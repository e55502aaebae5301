//! Sends each kind of message to the server, and notes the reply that is due for it.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};

use super::Link;
use super::expected::{Audience, Expected, Outcome, Reply, Running};
use crate::prepared::Prepared;
use crate::wire::to_server::{self, NO_ARGUMENTS};
use crate::wire::{Object, Severity, SqlError};

/// The portal of Garita's own statements while the unnamed one is taken. It is closed again at once.
pub const OWN_PORTAL: &[u8] = b"garita";
/// A subtransaction gets an id when it first writes, and holds a lock on that id.
const COUNT_TRANSACTION_IDS: &str = "SELECT CASE WHEN pg_catalog.txid_current_if_assigned() IS NULL THEN 0 ELSE \
    (SELECT pg_catalog.count(*) FROM pg_catalog.pg_lock_status() l \
    WHERE l.pid OPERATOR(pg_catalog.=) pg_catalog.pg_backend_pid() AND l.transactionid IS NOT NULL) END";

impl Link {
    /// `defines` learns whether the server takes it.
    pub fn parse(&mut self, name: &[u8], sql: &str, types: &[u32], defines: Option<Arc<Prepared>>, audience: Audience) {
        self.send(Reply::Parsed(defines), audience, |output| to_server::parse(output, name, sql, types));
    }

    pub fn bind(&mut self, portal: &[u8], statement: &[u8], arguments: &[u8], audience: Audience) {
        self.send(Reply::Bound, audience, |output| to_server::bind(output, portal, statement, arguments));
    }

    pub fn describe_statement(&mut self, name: &[u8], prepared: Arc<Prepared>) {
        let reply = Reply::Description(Some(prepared));
        self.send(reply, Audience::Client, |output| to_server::about(output, b'D', b'S', name));
    }

    pub fn describe_portal(&mut self, name: &[u8], is_for_simple_query: bool) {
        let reply = if is_for_simple_query { Reply::Columns } else { Reply::Description(None) };
        self.send(reply, Audience::Client, |output| to_server::about(output, b'D', b'P', name));
    }

    pub fn close(&mut self, object: &Object, audience: Audience) {
        self.send(Reply::Closed, audience, |output| match object {
            Object::Statement(name) => to_server::about(output, b'C', b'S', name),
            Object::Portal(name) => to_server::about(output, b'C', b'P', name),
        });
    }

    pub fn close_own_portal(&mut self) {
        self.close(&Object::Portal(OWN_PORTAL.into()), Audience::Garita);
    }

    pub fn execute(&mut self, portal: &[u8], max_rows: u32, running: Running) {
        let reply = Reply::Execution(Box::new(running));
        self.send(reply, Audience::Client, |output| to_server::execute(output, portal, max_rows));
    }

    /// The server answers with the function's result, and then as it answers a Sync.
    pub fn call_function(&mut self, body: &[u8]) {
        self.send(Reply::FunctionResult, Audience::Client, |output| to_server::message(output, b'F', body));
        self.expect(Reply::Ready, Audience::Garita);
    }

    /// Gives the client an error that behaves as any other does: it comes in its turn, fails the transaction, and has
    /// the rest of the batch skipped. For that, the server is sent a syntax error.
    pub fn fail(&mut self, error: SqlError) {
        self.fail_with_body(error.body(Severity::Error));
    }

    pub fn fail_with_body(&mut self, error: Bytes) {
        let sql = "garita refused a statement";
        self.send(Reply::Failure(error), Audience::Client, |output| to_server::parse(output, b"", sql, &[]));
    }

    /// Runs a statement of Garita's own. It is parsed each time, since SQL could replace a named one.
    pub fn run(&mut self, sql: &str) {
        self.run_own(sql, NO_ARGUMENTS, Reply::OwnExecution);
    }

    pub fn run_with(&mut self, sql: &str, values: &[String]) {
        self.run_own(sql, &to_server::text_arguments(values), Reply::OwnExecution);
    }

    pub fn count_writes_before(&mut self) {
        self.run_own(COUNT_TRANSACTION_IDS, NO_ARGUMENTS, Reply::CountBefore);
    }

    /// The connection ends, with its transaction, if anything has written since the count before.
    pub fn count_writes_after(&mut self) {
        self.run_own(COUNT_TRANSACTION_IDS, NO_ARGUMENTS, Reply::CountAfter);
    }

    /// Ends the batch. The client is told nothing, and `replies.status` has the answer once it has come.
    pub fn sync(&mut self) {
        to_server::message(&mut self.server.output, b'S', &[]);
        self.expect(Reply::Ready, Audience::Garita);
    }

    /// Ends a batch that ran in a guard's own transaction, and rolls that back whether or not the batch has failed.
    /// Since the outcome is known, the next batch need not wait.
    pub fn sync_and_roll_back(&mut self) {
        to_server::message(&mut self.server.output, b'S', &[]);
        self.expect(Reply::EarlyReady, Audience::Garita);
        self.run("ROLLBACK");
        to_server::message(&mut self.server.output, b'S', &[]);
        self.expect(Reply::RolledBack, Audience::Garita);
    }

    fn run_own(&mut self, sql: &str, arguments: &[u8], reply: Reply) {
        let portal = if self.keeps_unnamed_portal { OWN_PORTAL } else { b"" };
        if self.keeps_unnamed_portal {
            self.close_own_portal();
        }
        self.parse(b"", sql, &[], None, Audience::Garita);
        self.bind(portal, b"", arguments, Audience::Garita);
        self.send(reply, Audience::Garita, |output| to_server::execute(output, portal, 0));
        if self.keeps_unnamed_portal {
            self.close_own_portal();
        }
    }

    /// After a failure the server would skip the message, so it is not sent.
    fn send(&mut self, reply: Reply, audience: Audience, write: impl FnOnce(&mut BytesMut)) {
        if self.replies.failure.is_some() {
            return Expected { reply, audience, state: self.state, step: self.step }.finish(Outcome::Skipped);
        }
        write(&mut self.server.output);
        self.expect(reply, audience);
    }

    fn expect(&mut self, reply: Reply, audience: Audience) {
        self.replies.expect(Expected { reply, audience, state: self.state, step: self.step });
    }
}
