//! Remembers which tables and columns the open transaction has made.

use garita_policy::{ObjectName, SqlEffect};

use crate::sql::{self, Statement, TableChange};

/// Past this many, a transaction's further tables and columns count as old.
const MAX_REMEMBERED: usize = 4096;

#[derive(Default)]
pub struct NewData {
    tables: Vec<ObjectName>,
    columns: Vec<(ObjectName, String)>,
}

impl NewData {
    /// For each write that is about to run. If it fails, so does the transaction.
    pub fn follow(&mut self, statement: &Statement, effect: &SqlEffect) {
        // Most writes make nothing, and need not be read again.
        if self.tables.is_empty() && self.columns.is_empty() && statement.changes_only_rows() {
            return;
        }
        let Some((table, change)) = plain_change(statement, effect).filter(|_| effect.concern.is_none()) else {
            // It may give a new name to old data.
            *self = Self::default();
            return;
        };
        let has_room = self.tables.len() + self.columns.len() < MAX_REMEMBERED;
        match change {
            TableChange::Creates if has_room => self.tables.push(table.clone()),
            TableChange::AddsColumns(columns) if has_room => {
                self.columns.extend(columns.into_iter().map(|column| (table.clone(), column)));
            }
            // What was copied to a new place may now be the only copy.
            TableChange::RemovesRows if !self.tables.contains(table) => *self = Self::default(),
            TableChange::RemovesRows if effect.verb == "DROP" => self.tables.retain(|new| new != table),
            _ => {}
        }
    }

    pub fn has_table(&self, table: &ObjectName) -> bool {
        self.tables.contains(table)
    }

    pub fn has_column(&self, table: &ObjectName, column: &str) -> bool {
        self.has_table(table) || self.columns.iter().any(|new| new.0 == *table && new.1 == column)
    }
}

/// Only for a statement that writes one table, and calls none of the database's own functions.
pub fn plain_change<'a>(statement: &Statement, effect: &'a SqlEffect) -> Option<(&'a ObjectName, TableChange)> {
    let mut operations = effect.main_operations();
    let only = operations.next().filter(|only| only.kind != "CALL" && operations.next().is_none())?;
    Some((only.object.as_ref()?, sql::table_change(&statement.text)?))
}
