//! Reads the plainest forms of the statements that make a table or a column, and of those that may change only that.

use garita_policy::ObjectName;

use super::lexer::{Lexer, Token};
use super::reader::Reader;

/// What may follow `ADD` in place of a column's name. With `IF NOT EXISTS`, the column may be an old one.
const NOT_COLUMNS: [&str; 8] = ["if", "constraint", "primary", "unique", "check", "foreign", "exclude", "not"];

/// What a statement does to the one table that it writes.
pub enum TableChange {
    Creates,
    /// It may add constraints too, and does nothing else.
    AddsColumns(Vec<String>),
    SetsColumns(Vec<String>),
    /// `DELETE`, `TRUNCATE` or `DROP TABLE`, with no `CASCADE`.
    RemovesRows,
    DropsTriggerIfExists(String),
    /// `INSERT`, `CREATE INDEX` or `COMMENT`.
    LeavesData,
}

/// It gives `None` for every other statement.
pub fn table_change(sql: &str) -> Option<TableChange> {
    let tokens: Vec<Token> = Lexer::new(sql).collect();
    let mut statements = tokens.split(|token| token.is(";")).filter(|tokens| !tokens.is_empty());
    let mut reader = Reader::new(statements.next()?);
    if statements.next().is_some() || reader.has("set_config") {
        return None;
    }
    if reader.accept(&["create", "table"]) {
        (!reader.sees(&["if"])).then_some(TableChange::Creates)
    } else if reader.accept(&["alter", "table"]) {
        target(&mut reader)?;
        added_columns(reader).map(TableChange::AddsColumns)
    } else if reader.accept(&["update"]) {
        target(&mut reader)?;
        set_columns(reader).map(TableChange::SetsColumns)
    } else if reader.accept(&["drop", "trigger", "if", "exists"]) {
        reader.name().map(TableChange::DropsTriggerIfExists)
    } else if reader.sees_any(&["delete", "truncate"]) || reader.sees(&["drop", "table"]) {
        (!reader.has("cascade")).then_some(TableChange::RemovesRows)
    } else {
        let starts = [&["insert"][..], &["comment"], &["create", "index"], &["create", "unique", "index"]];
        starts.iter().any(|words| reader.sees(words)).then_some(TableChange::LeavesData)
    }
}

fn target(reader: &mut Reader) -> Option<ObjectName> {
    reader.accept(&["if", "exists"]);
    reader.table()
}

fn added_columns(mut reader: Reader) -> Option<Vec<String>> {
    let mut columns = Vec::new();
    loop {
        reader.expect(&["add"])?;
        reader.accept(&["column"]);
        if !reader.sees_any(&NOT_COLUMNS) {
            columns.push(reader.name()?);
        }
        if !reader.skip_past(",") {
            return Some(columns);
        }
    }
}

/// Every comma outside parentheses must begin an assignment, so a list after `FROM` or `RETURNING` gives `None`.
fn set_columns(mut reader: Reader) -> Option<Vec<String>> {
    if reader.accept(&["as"]) || !reader.sees(&["set"]) {
        reader.name()?;
    }
    reader.expect(&["set"])?;
    let mut columns = Vec::new();
    loop {
        columns.push(reader.name()?);
        reader.expect(&["="])?;
        if !reader.skip_past(",") {
            return Some(columns);
        }
    }
}
