//! What has been found in a statement so far.

use std::collections::BTreeSet;

use garita_policy::{ObjectName, SqlClass, SqlConcern, SqlEffect, SqlOperation};

/// Far more than a person could take in from a card.
const MAX_OPERATIONS: usize = 256;
const ROLE_CATALOGS: [&str; 5] = ["pg_authid", "pg_auth_members", "pg_shadow", "pg_roles", "pg_db_role_setting"];

#[derive(Default)]
pub struct Findings {
    pub operations: Vec<SqlOperation>,
    pub concern: Option<SqlConcern>,
    /// The names that may be those of the database's own functions. Only the server can tell.
    pub possible_functions: BTreeSet<String>,
    /// One of them has arguments after it, and is not among the commonest built-in ones.
    pub calls_functions: bool,
    pub is_unreadable: bool,
}

impl Findings {
    pub fn add(&mut self, kind: &str, object: Option<ObjectName>) {
        self.add_operation(SqlOperation::new(kind, object));
    }

    pub fn add_operation(&mut self, operation: SqlOperation) {
        let is_role_catalog = |object: &ObjectName| ROLE_CATALOGS.contains(&object.name.as_str());
        if !operation.is_select() && operation.object.as_ref().is_some_and(is_role_catalog) {
            self.raise(SqlConcern::ChangesRole);
        }
        if self.operations.contains(&operation) {
            return;
        }
        if self.operations.len() < MAX_OPERATIONS {
            self.operations.push(operation);
        } else {
            self.not_understood("it names too many tables");
        }
    }

    pub fn add_all(&mut self, kind: &str, objects: Vec<ObjectName>) {
        for object in objects {
            self.add(kind, Some(object));
        }
    }

    pub fn raise(&mut self, concern: SqlConcern) {
        self.concern = self.concern.take().max(Some(concern));
    }

    pub fn drastic(&mut self, why: impl Into<String>) {
        self.raise(SqlConcern::Drastic(why.into()));
    }

    pub fn not_understood(&mut self, why: impl Into<String>) {
        self.raise(SqlConcern::NotUnderstood(why.into()));
    }

    pub fn is_write(&self) -> bool {
        self.concern.is_some() || !self.operations.iter().all(SqlOperation::is_select)
    }

    pub fn effect(&self, verb: &str, class: SqlClass) -> SqlEffect {
        SqlEffect { class, verb: verb.into(), operations: self.operations.clone(), concern: self.concern.clone() }
    }
}
