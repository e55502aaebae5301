//! A statement that a client has prepared, and one that it has bound to values.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use crate::room::Room;
use crate::sql::{Handling, Statement, settings};
use crate::wire::values_of;

pub struct Prepared {
    /// Empty for the unnamed statement.
    pub name: Bytes,
    pub statement: Arc<Statement>,
    /// The types that the client gave its parameters. Zero leaves one to the server.
    pub types: Vec<u32>,
    /// The types that the server gave them, if the client has asked.
    pub described_types: OnceLock<Vec<u32>>,
    /// Whether the server took it. It is empty until the server has answered.
    pub is_accepted: OnceLock<bool>,
    /// SQL's `PREPARE` made it, and not the protocol's Parse.
    pub is_from_sql: bool,
    /// `None` for what lasts no longer than its message.
    pub _room: Option<Room>,
}

pub struct Bound {
    pub prepared: Arc<Prepared>,
    /// The formats and values of the client's Bind.
    pub arguments: Bytes,
    pub _room: Option<Room>,
}

/// The statements of a simple query that have yet to run.
#[derive(Clone)]
pub struct RestOfQuery {
    pub sql: Arc<str>,
    /// `None` once only the query's end is left.
    pub start: Option<usize>,
    pub characters_before: usize,
}

/// What it takes to execute a statement.
#[derive(Clone)]
pub struct Call {
    pub bound: Arc<Bound>,
    pub portal: Bytes,
    pub max_rows: u32,
    /// What follows it, if it is part of a simple query.
    pub rest_of_query: Option<RestOfQuery>,
}

impl Prepared {
    pub fn new(name: Bytes, statement: Arc<Statement>, types: Vec<u32>, room: Option<Room>) -> Self {
        Self {
            name,
            statement,
            types,
            described_types: OnceLock::new(),
            is_accepted: OnceLock::new(),
            is_from_sql: false,
            _room: room,
        }
    }

    /// Whether the server keeps it under its name. Only reads are kept, so that nothing else can be run by a name
    /// that has come to mean another statement. Every other statement is parsed afresh each time.
    pub fn is_kept_by_server(&self) -> bool {
        !self.name.is_empty() && matches!(self.statement.handling, Handling::Read)
    }
}

impl Bound {
    /// A statement that is run once, and not kept.
    pub fn once(statement: Statement, types: Vec<u32>, arguments: Bytes) -> Arc<Self> {
        let prepared = Arc::new(Prepared::new(Bytes::new(), Arc::new(statement), types, None));
        Arc::new(Self { prepared, arguments, _room: None })
    }

    /// Whether each setting that a bound value names is one that a session may change freely.
    pub fn names_only_harmless_settings(&self) -> bool {
        let numbers = &self.prepared.statement.bound_settings;
        if numbers.is_empty() {
            return true;
        }
        let values = values_of(&self.arguments).unwrap_or_default();
        let name_in = |number: &usize| values.get(number.checked_sub(1)?)?.bytes.as_deref();
        numbers.iter().all(|number| name_in(number).is_some_and(settings::is_harmless_name))
    }

    pub fn has_values(&self) -> bool {
        values_of(&self.arguments).is_some_and(|values| !values.is_empty())
    }
}
