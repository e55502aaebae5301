//! Tells when a statement that looks drastic can destroy nothing that was there before its transaction.

use garita_policy::{SqlConcern, SqlEffect};

use super::connection::Session;
use super::names::array_of;
use super::new_data::plain_change;
use crate::link::Ended;
use crate::sql::{Statement, TableChange};

/// Finds the table `$1.$2` if no other connection can touch it until this transaction ends, and a change to it reaches
/// no further. `$3` has the columns that are set, or none if rows go. `$4` has the trigger that is dropped, if that is
/// all. At a stricter level of isolation, the catalogs may be read as they were before the lock.
const STANDS_ALONE: &str = "\
    SELECT 'table', n.nspname, c.relname FROM pg_catalog.pg_class c, pg_catalog.pg_namespace n \
    WHERE n.oid OPERATOR(pg_catalog.=) c.relnamespace AND n.nspname OPERATOR(pg_catalog.=) $1 \
    AND c.relname OPERATOR(pg_catalog.=) $2 AND c.relkind OPERATOR(pg_catalog.=) 'r' \
    AND NOT c.relhassubclass AND NOT c.relhasrules \
    AND pg_catalog.current_setting('transaction_isolation') OPERATOR(pg_catalog.=) 'read committed' \
    AND EXISTS (SELECT FROM pg_catalog.pg_locks l WHERE l.relation OPERATOR(pg_catalog.=) c.oid AND l.granted \
        AND l.pid OPERATOR(pg_catalog.=) pg_catalog.pg_backend_pid() \
        AND l.mode OPERATOR(pg_catalog.=) 'AccessExclusiveLock') \
    AND NOT EXISTS (SELECT FROM pg_catalog.pg_trigger t WHERE t.tgrelid OPERATOR(pg_catalog.=) c.oid \
        AND (t.tgname OPERATOR(pg_catalog.=) ANY ($4::pg_catalog.name[]) \
            OR ($4 OPERATOR(pg_catalog.=) '{}' AND NOT t.tgisinternal))) \
    AND NOT EXISTS (SELECT FROM pg_catalog.pg_constraint k, pg_catalog.pg_attribute a \
        WHERE $4 OPERATOR(pg_catalog.=) '{}' AND k.confrelid OPERATOR(pg_catalog.=) c.oid \
        AND a.attrelid OPERATOR(pg_catalog.=) c.oid AND a.attnum OPERATOR(pg_catalog.=) ANY (k.confkey) \
        AND (a.attname OPERATOR(pg_catalog.=) ANY ($3::pg_catalog.name[]) OR $3 OPERATOR(pg_catalog.=) '{}'))";

impl Session {
    /// It gives `None` if the batch has failed.
    pub(super) async fn loses_only_new_data(
        &mut self,
        statement: &Statement,
        effect: &SqlEffect,
    ) -> Result<Option<bool>, Ended> {
        if !matches!(effect.concern, Some(SqlConcern::Drastic(_))) {
            return Ok(Some(false));
        }
        let Some((table, change)) = plain_change(statement, effect) else { return Ok(Some(false)) };
        let Some(schema) = table.schema.clone() else { return Ok(Some(false)) };
        let new = &self.new_data;
        let (columns, trigger) = match change {
            TableChange::SetsColumns(columns) if columns.iter().all(|it| new.has_column(table, it)) => (columns, None),
            TableChange::RemovesRows if new.has_table(table) => (Vec::new(), None),
            TableChange::DropsTriggerIfExists(trigger) => (Vec::new(), Some(trigger)),
            _ => return Ok(Some(false)),
        };
        let values = [schema, table.name.clone(), array_of(columns.iter()), array_of(trigger.iter())];
        Ok(self.ask_server(STANDS_ALONE, &values).await?.map(|names| names.has_tables()))
    }
}
