//! Says what a statement means for its transaction, so that the log can tell which writes were kept.

use garita_policy::SqlConcern;

use crate::link::{Transaction, TransactionStep};
use crate::sql::{self, Handling, Statement};

/// Outside a transaction block, the server commits at once after some statements that have one of these words, such as
/// `CREATE DATABASE`. A procedure or a `DO` block may commit too.
const COMMITTING_WORDS: [&str; 11] = [
    "analyze",
    "call",
    "cluster",
    "concurrently",
    "database",
    "do",
    "reindex",
    "subscription",
    "system",
    "tablespace",
    "vacuum",
];

pub(super) fn of_write(statement: &Statement, transaction: Transaction) -> TransactionStep {
    let effect = &statement.effect;
    let is_in_block = !matches!(transaction, Transaction::None | Transaction::Implicit);
    let is_query =
        matches!(effect.verb.as_str(), "SELECT" | "WITH" | "INSERT" | "UPDATE" | "DELETE" | "MERGE" | "COPY");
    let may_commit = || {
        let names = sql::names_in(&statement.text);
        matches!(effect.concern, Some(SqlConcern::NotUnderstood(_)))
            || COMMITTING_WORDS.iter().any(|word| names.contains(*word))
    };
    if !is_in_block && !is_query && may_commit() {
        TransactionStep::MayCommit
    } else if matches!(effect.concern, Some(SqlConcern::Irreversible(_)))
        || statement.possible_functions.contains("setval")
    {
        TransactionStep::Other
    } else {
        TransactionStep::Write
    }
}

pub(super) fn of_control(statement: &Statement) -> TransactionStep {
    match (&statement.handling, statement.effect.verb.as_str()) {
        (Handling::Commit { .. } | Handling::Rollback { .. }, _) => TransactionStep::End,
        (Handling::RollbackToSavepoint, _) | (_, "SAVEPOINT" | "RELEASE") => {
            // The server's spelling of other letters depends on its encoding, and the guard has a savepoint of its own.
            let name = sql::last_name_in(&statement.text).filter(|name| name.is_ascii() && name != "garita_read");
            TransactionStep::Savepoint(name)
        }
        _ => TransactionStep::Other,
    }
}
