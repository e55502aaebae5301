//! The messages of the extended protocol that execute nothing: Parse, Bind, Describe and Close.

use std::sync::Arc;

use bytes::Bytes;
use garita_policy::{Code, Refusal};

use super::connection::{Held, Portal, Session};
use crate::link::{Audience, Ended, OWN_PORTAL};
use crate::prepared::{Bound, Prepared};
use crate::room::Room;
use crate::sql::{self, Handling};
use crate::wire::{Object, SqlError, SqlText};

/// Types from here on are the database's own, and reading a value of one can run its code.
const FIRST_OWN_TYPE: u32 = 10_000;

impl Session {
    pub(super) async fn parse(&mut self, name: Bytes, sql: SqlText, types: Vec<u32>) -> Result<(), Ended> {
        self.release_held();
        let Some(sql) = sql else { return self.refuse("a statement", not_utf8()).await };
        let (statement, length) = sql::first_statement(&sql);
        if sql::has_statement(&sql[length..]) {
            self.link.fail(SqlError::new("42601", "cannot insert multiple commands into a prepared statement"));
        } else if let Handling::Refused(why) = statement.handling {
            return self.refuse(&sql, Code::Policy.because(why)).await;
        } else if !statement.handling.may_run_code() && types.iter().any(|oid| *oid >= FIRST_OWN_TYPE) {
            return self.refuse(&sql, Code::Policy.because("This statement takes only built-in types.")).await;
        } else if let Some(room) = self.room_to_prepare(&name, sql.len() + size_of_val(&types[..])).await? {
            self.held.parse = Some(Arc::new(Prepared::new(name, Arc::new(statement), types, Some(room))));
        }
        Ok(())
    }

    /// Fails the batch if the name is taken, or if there is no room.
    pub(super) async fn room_to_prepare(&mut self, name: &Bytes, bytes: usize) -> Result<Option<Room>, Ended> {
        if !name.is_empty() && self.find_statement(name).await?.is_some() {
            let message = format!("prepared statement \"{}\" already exists", name.escape_ascii());
            self.link.fail(SqlError::new("42P05", message));
            return Ok(None);
        }
        self.take_room(bytes).await
    }

    pub(super) async fn bind(&mut self, portal: Bytes, statement: Bytes, arguments: Bytes) -> Result<(), Ended> {
        let held = self.held.parse.clone().filter(|held| held.name == statement && self.held.bind.is_none());
        let prepared = match held {
            Some(held) => Some(held),
            None => self.statement_for_protocol(&statement).await?,
        };
        if let Some(prepared) = prepared
            && let Some(room) = self.take_room(arguments.len()).await?
        {
            self.unguarded_portal = None;
            self.held.bind = Some((portal, Arc::new(Bound { prepared, arguments, _room: Some(room) })));
        }
        Ok(())
    }

    pub(super) async fn describe(&mut self, object: Object) -> Result<(), Ended> {
        let held = &mut self.held;
        match object {
            Object::Statement(name) => {
                let is_held = held.parse.as_ref().is_some_and(|parse| parse.name == name);
                if is_held && !held.describes_statement && held.bind.is_none() {
                    held.describes_statement = true;
                } else if let Some(prepared) = self.statement_for_protocol(&name).await? {
                    self.guard_if_needed(&prepared);
                    let name = self.name_on_server(&prepared);
                    self.link.describe_statement(&name, prepared);
                }
            }
            Object::Portal(name) => {
                if held.bind.as_ref().is_some_and(|(portal, _)| *portal == name) && !held.describes_portal {
                    held.describes_portal = true;
                    return Ok(());
                }
                self.release_held();
                match self.portals.get(&name).filter(|portal| !portal.has_started).map(|portal| portal.bound.clone()) {
                    Some(bound) => {
                        self.guard_if_needed(&bound.prepared);
                        let statement = self.name_on_server(&bound.prepared);
                        self.try_binding(&statement, &bound, Audience::Garita, true);
                    }
                    None => self.link.describe_portal(&name, false),
                }
            }
        }
        Ok(())
    }

    pub(super) fn close(&mut self, object: &Object) {
        self.release_held();
        match object {
            Object::Statement(name) => {
                self.statements.remove(name);
            }
            Object::Portal(name) => {
                self.portals.remove(name);
            }
        }
        self.link.close(object, Audience::Client);
    }

    /// Sends the held messages, for which no Execute has come.
    pub(super) fn release_held(&mut self) {
        let held = std::mem::take(&mut self.held);
        let bound = held.bind.as_ref().map(|(_, bound)| &bound.prepared);
        let Some(prepared) = held.parse.as_ref().or(bound) else { return };
        self.guard_if_needed(prepared);
        let statement = self.send_parse(&held, prepared, true);
        if let Some((portal, bound)) = held.bind {
            self.try_binding(&statement, &bound, Audience::Client, held.describes_portal);
            self.portals.insert(portal, Portal { bound, has_started: false });
        }
    }

    /// Sends the held Parse if there is one. Gives the name under which the statement can be bound next.
    pub(super) fn send_parse(&mut self, held: &Held, prepared: &Arc<Prepared>, may_use_name: bool) -> Bytes {
        let text = &prepared.statement.text;
        if held.parse.is_none() {
            if may_use_name {
                return self.name_on_server(prepared);
            }
            self.link.parse(b"", text, &prepared.types, None, Audience::Garita);
            return Bytes::new();
        }
        let name = if prepared.is_kept_by_server() { prepared.name.clone() } else { Bytes::new() };
        if name == prepared.name {
            self.link.parse(&name, text, &prepared.types, Some(prepared.clone()), Audience::Client);
        } else {
            // The name stands for an empty statement there, so that `DEALLOCATE` finds it.
            self.link.parse(b"", text, &prepared.types, None, Audience::Garita);
            self.link.parse(&prepared.name, "", &[], Some(prepared.clone()), Audience::Client);
        }
        if held.describes_statement {
            self.link.describe_statement(&name, prepared.clone());
        }
        self.statements.insert(prepared.name.clone(), prepared.clone());
        name
    }

    /// The statement of this name, unless the server has turned it down.
    pub(super) async fn find_statement(&mut self, name: &Bytes) -> Result<Option<Arc<Prepared>>, Ended> {
        let Some(prepared) = self.statements.get(name).cloned() else { return Ok(None) };
        // If it failed in this batch, all that follows is skipped. A failure in an earlier one must be waited for.
        if prepared.is_accepted.get().is_none() && self.link.replies.has_early_batches() {
            self.settle().await?;
        }
        if prepared.is_accepted.get() == Some(&false) {
            self.statements.remove(name);
            return Ok(None);
        }
        Ok(Some(prepared))
    }

    /// Logs the refusal of what did not get as far as the gate, and fails the batch with it.
    pub(super) async fn refuse(&mut self, what: &str, refusal: Refusal) -> Result<(), Ended> {
        let description = format!("sql {} {what}", self.login.account);
        let refusal = self.gate.refuse(&self.client, &description, refusal).await;
        self.link.fail(SqlError::from(&refusal));
        Ok(())
    }

    /// Fails the batch if there is none.
    async fn statement_for_protocol(&mut self, name: &Bytes) -> Result<Option<Arc<Prepared>>, Ended> {
        self.release_held();
        let prepared = self.find_statement(name).await?.filter(|prepared| !prepared.is_from_sql);
        if prepared.is_none() {
            self.link.fail(no_such_statement(name));
        }
        Ok(prepared)
    }

    /// Garita's own statements replace the unnamed one, so that is parsed again too.
    fn name_on_server(&mut self, prepared: &Prepared) -> Bytes {
        if prepared.is_kept_by_server() {
            return prepared.name.clone();
        }
        self.link.parse(b"", &prepared.statement.text, &prepared.types, None, Audience::Garita);
        Bytes::new()
    }

    /// Has the server check a Bind, and leaves no portal behind.
    fn try_binding(&mut self, statement: &[u8], bound: &Bound, audience: Audience, describes: bool) {
        self.link.close_own_portal();
        self.link.bind(OWN_PORTAL, statement, &bound.arguments, audience);
        if describes {
            self.link.describe_portal(OWN_PORTAL, false);
        }
        self.link.close_own_portal();
    }

    fn guard_if_needed(&mut self, prepared: &Prepared) {
        if prepared.statement.handling.may_run_code() {
            self.open_guard();
        }
    }

    async fn take_room(&mut self, bytes: usize) -> Result<Option<Room>, Ended> {
        match Room::take(&self.client, bytes) {
            Ok(room) => Ok(Some(room)),
            Err(refusal) => {
                self.refuse("a statement", refusal).await?;
                Ok(None)
            }
        }
    }
}

pub(super) fn not_utf8() -> Refusal {
    Code::BadRequest.because("Garita reads SQL only in UTF-8. Set client_encoding to UTF8.")
}

pub(super) fn no_such_statement(name: &[u8]) -> SqlError {
    SqlError::new("26000", format!("prepared statement \"{}\" does not exist", name.escape_ascii()))
}
