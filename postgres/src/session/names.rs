//! Asks the server what a statement's names mean. `events` may be in any schema of the `search_path`, and `stamp()`
//! may be one of the database's own functions, which can do anything.

use garita_policy::{ObjectName, SqlEffect, SqlOperation};

use super::connection::Session;
use crate::link::{Ended, Transaction};
use crate::sql::{self, Statement};

/// Every name in these queries is qualified, since the client chooses the `search_path`. Objects from 16384 on are the
/// database's own. Of those in C (the languages 12 and 13), only the volatile functions can do anything.
const LOOK_UP: &str = "\
    SELECT CASE WHEN pg_catalog.pg_is_other_temp_schema(n.oid) THEN 'table of another connection' ELSE 'table' END, \
    n.nspname, c.relname FROM pg_catalog.pg_class c, pg_catalog.pg_namespace n \
    WHERE n.oid OPERATOR(pg_catalog.=) c.relnamespace AND c.relname OPERATOR(pg_catalog.=) ANY ($1) \
    AND pg_catalog.pg_table_is_visible(c.oid) \
    UNION ALL SELECT 'view', n.nspname, c.relname FROM pg_catalog.pg_class c, pg_catalog.pg_namespace n \
    WHERE n.oid OPERATOR(pg_catalog.=) c.relnamespace AND c.relname OPERATOR(pg_catalog.=) ANY ($1) \
    AND c.relkind OPERATOR(pg_catalog.=) 'v' \
    UNION ALL SELECT CASE WHEN p.prolang OPERATOR(pg_catalog.>) '13' THEN 'function' ELSE 'function in C' END, \
    n.nspname, p.proname FROM pg_catalog.pg_proc p, pg_catalog.pg_namespace n \
    WHERE n.oid OPERATOR(pg_catalog.=) p.pronamespace AND p.oid OPERATOR(pg_catalog.>=) '16384' \
    AND (p.prolang OPERATOR(pg_catalog.>) '13' OR p.provolatile OPERATOR(pg_catalog.=) 'v') \
    AND (p.proname OPERATOR(pg_catalog.=) ANY ($2) OR p.oid OPERATOR(pg_catalog.=) ANY (ARRAY( \
        SELECT d.refobjid FROM pg_catalog.pg_type t, pg_catalog.pg_constraint k, pg_catalog.pg_depend d \
        WHERE t.typname OPERATOR(pg_catalog.=) ANY ($3) AND k.contypid OPERATOR(pg_catalog.=) t.oid \
        AND d.classid OPERATOR(pg_catalog.=) k.tableoid AND d.objid OPERATOR(pg_catalog.=) k.oid))) \
    UNION ALL SELECT 'session', pg_catalog.current_schema(), \
    pg_catalog.current_setting('transaction_read_only')::pg_catalog.name";
/// The tables and views that one view is made of, at any depth. 1259 is the number of `pg_class`.
const UNDER_VIEW: &str = "\
    WITH RECURSIVE under (oid) AS (SELECT pg_catalog.to_regclass(pg_catalog.format('%I.%I', \
        $1::pg_catalog.text, $2::pg_catalog.text))::pg_catalog.oid \
    UNION SELECT d.refobjid FROM under u, pg_catalog.pg_rewrite r, pg_catalog.pg_depend d \
    WHERE r.ev_class OPERATOR(pg_catalog.=) u.oid AND d.classid OPERATOR(pg_catalog.=) r.tableoid \
    AND d.objid OPERATOR(pg_catalog.=) r.oid AND d.refclassid OPERATOR(pg_catalog.=) '1259') \
    SELECT 'table', n.nspname, c.relname FROM under u, pg_catalog.pg_class c, pg_catalog.pg_namespace n \
    WHERE c.oid OPERATOR(pg_catalog.=) u.oid AND n.oid OPERATOR(pg_catalog.=) c.relnamespace ORDER BY 2, 3";
/// How the volatile functions of uuid-ossp and pgcrypto begin. They only draw random numbers.
const HARMLESS_IN_C: [&str; 4] = ["uuid_generate_", "gen_random_", "gen_salt", "pgp_"];

#[derive(Default)]
pub(super) struct Names {
    /// Those that a name with no schema means.
    tables: Vec<ObjectName>,
    views: Vec<ObjectName>,
    /// Those that the statement may call, also through the check of a domain that it names.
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
        let tables = array_of(objects.map(|object| &object.name));
        let functions = array_of(statement.possible_functions.iter());
        let types = array_of(sql::names_in(&statement.text).iter());
        self.ask_server(LOOK_UP, &[tables, functions, types]).await
    }

    /// A change to a view's rows is one to those of its tables. It gives `false` if the batch has failed.
    pub(super) async fn add_tables_under_views(
        &mut self,
        names: &Names,
        effect: &mut SqlEffect,
    ) -> Result<bool, Ended> {
        for operation in effect.operations.clone() {
            let view = operation.object.as_ref().filter(|object| operation.changes_rows() && names.is_view(object));
            let Some(ObjectName { schema: Some(schema), name }) = view.cloned() else { continue };
            let Some(under) = self.ask_server(UNDER_VIEW, &[schema, name]).await? else { return Ok(false) };
            for table in under.tables {
                let reached = SqlOperation::new(&operation.kind, Some(table));
                if !effect.operations.contains(&reached) {
                    effect.operations.push(reached);
                }
            }
        }
        Ok(true)
    }

    pub(super) async fn ask_server(&mut self, query: &str, values: &[String]) -> Result<Option<Names>, Ended> {
        self.close_guard();
        self.link.run_with(query, values);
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
            let is_own_temporary = schema.starts_with("pg_temp_") && what != "table of another connection";
            let schema = if is_own_temporary { "pg_temp".into() } else { schema };
            let object = ObjectName { schema: Some(schema).filter(|schema| !schema.is_empty()), name };
            match what.as_str() {
                "table" | "table of another connection" => names.tables.push(object),
                "view" => names.views.push(object),
                "function in C" if HARMLESS_IN_C.iter().any(|start| object.name.starts_with(start)) => {}
                "function" | "function in C" => names.functions.push(object),
                _ => {
                    names.current_schema = object.schema;
                    names.is_read_only = object.name == "on";
                }
            }
        }
        names
    }

    /// The statement may give a temporary schema by its number.
    fn is_view(&self, object: &ObjectName) -> bool {
        let is_temporary = object.schema.as_ref().is_some_and(|schema| schema.starts_with("pg_temp"));
        self.views.iter().any(|view| view.name == object.name && (is_temporary || view.schema == object.schema))
    }

    pub fn has_tables(&self) -> bool {
        !self.tables.is_empty()
    }

    pub fn has_function(&self, name: &str) -> bool {
        self.functions.iter().any(|function| function.name == name)
    }

    pub fn has_functions(&self) -> bool {
        !self.functions.is_empty()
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
            let call_of = |object: &ObjectName| SqlOperation::new("CALL", Some(object.clone()));
            effect.operations.retain(|operation| ![call_of(&unqualified), call_of(function)].contains(operation));
            effect.operations.push(call_of(function));
        }
    }
}

pub(super) fn array_of<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let quoted = names.map(|name| format!("\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\"")));
    format!("{{{}}}", quoted.collect::<Vec<_>>().join(","))
}
