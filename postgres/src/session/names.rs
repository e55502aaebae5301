//! Asks the server what a statement's names mean. `events` may be in any schema of the `search_path`, and `stamp()`
//! may be one of the database's own functions, which can do anything.

use garita_policy::{ObjectName, SqlEffect, SqlOperation};

use super::connection::Session;
use crate::link::{Ended, Transaction};
use crate::sql::Statement;

/// Every name in it is qualified, since the client chooses the `search_path`. Functions in C (12 and 13) come with
/// extensions, and are judged by their names, as the built-in ones are.
const LOOK_UP: &str = "\
    SELECT 'table', n.nspname, c.relname FROM pg_catalog.pg_class c, pg_catalog.pg_namespace n \
    WHERE n.oid OPERATOR(pg_catalog.=) c.relnamespace AND c.relname OPERATOR(pg_catalog.=) ANY ($1) \
    AND pg_catalog.pg_table_is_visible(c.oid) \
    UNION ALL SELECT 'function', n.nspname, p.proname FROM pg_catalog.pg_proc p, pg_catalog.pg_namespace n \
    WHERE n.oid OPERATOR(pg_catalog.=) p.pronamespace AND p.proname OPERATOR(pg_catalog.=) ANY ($2) \
    AND p.oid OPERATOR(pg_catalog.>=) '16384' AND p.prolang OPERATOR(pg_catalog.>) '13' \
    UNION ALL SELECT 'session', pg_catalog.current_schema(), \
    pg_catalog.current_setting('transaction_read_only')::pg_catalog.name";

#[derive(Default)]
pub(super) struct Names {
    tables: Vec<ObjectName>,
    functions: Vec<ObjectName>,
    /// Where a new table goes.
    current_schema: Option<String>,
    /// The client's own transaction is read-only, or the server is a standby.
    pub is_read_only: bool,
}

impl Session {
    /// It gives `None` if the batch has failed.
    pub(super) async fn look_up_names(&mut self, statement: &Statement) -> Result<Option<Names>, Ended> {
        let objects = statement.effect.operations.iter().filter_map(|operation| operation.object.as_ref());
        let tables = array_of(objects.filter(|object| object.schema.is_none()).map(|object| &object.name));
        self.close_guard();
        self.link.run_with(LOOK_UP, &[tables, array_of(statement.possible_functions.iter())]);
        // Otherwise this would begin a transaction, inside which `VACUUM` and the like cannot run.
        if self.link.state.transaction == Transaction::None && self.link.replies.failure.is_none() {
            self.link.sync();
        }
        let is_going = self.settle().await?;
        let rows = std::mem::take(&mut self.link.replies.own_rows);
        Ok(is_going.then(|| Names::of(rows)))
    }
}

impl Names {
    fn of(rows: Vec<Vec<String>>) -> Self {
        let mut names = Self::default();
        for row in rows {
            let Ok([what, schema, name]) = <[String; 3]>::try_from(row) else { continue };
            // Each connection's temporary schema has a number of its own.
            let schema = if schema.starts_with("pg_temp_") { "pg_temp".into() } else { schema };
            match what.as_str() {
                "table" => names.tables.push(ObjectName { schema: Some(schema), name }),
                "function" => names.functions.push(ObjectName { schema: Some(schema), name }),
                _ => {
                    names.current_schema = Some(schema).filter(|schema| !schema.is_empty());
                    names.is_read_only = name == "on";
                }
            }
        }
        names
    }

    /// The effect with a schema for each table.
    pub fn qualify(&self, effect: &SqlEffect) -> SqlEffect {
        let mut operations = Vec::new();
        for mut operation in effect.operations.iter().cloned() {
            let creates = matches!(operation.kind.as_str(), "CREATE TABLE" | "CREATE VIEW" | "CREATE SEQUENCE");
            let is_call = operation.kind == "CALL";
            if let Some(object) = operation.object.as_mut().filter(|object| object.schema.is_none() && !is_call) {
                let table = self.tables.iter().find(|table| table.name == object.name);
                object.schema =
                    if creates { self.current_schema.clone() } else { table.and_then(|t| t.schema.clone()) };
                // It names a part of the query's own `WITH`.
                if object.schema.is_none() && operation.is_select() {
                    operation.object = None;
                }
            }
            operations.push(operation);
        }
        SqlEffect { operations, ..effect.clone() }
    }

    /// Adds a `CALL` for each of the database's own functions that the statement may mean.
    pub fn add_calls(&self, effect: &mut SqlEffect) {
        for function in &self.functions {
            let unqualified = ObjectName { schema: None, name: function.name.clone() };
            let call_of = |object: &ObjectName| SqlOperation { kind: "CALL".into(), object: Some(object.clone()) };
            effect.operations.retain(|operation| ![call_of(&unqualified), call_of(function)].contains(operation));
            effect.operations.push(call_of(function));
        }
    }
}

fn array_of<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let quoted = names.map(|name| format!("\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\"")));
    format!("{{{}}}", quoted.collect::<Vec<_>>().join(","))
}
