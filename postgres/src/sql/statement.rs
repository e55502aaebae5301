//! One statement, and how it is to be run.

use std::collections::BTreeSet;
use std::sync::Arc;

use garita_policy::{SqlClass, SqlEffect};

use super::findings::Findings;

pub struct Statement {
    /// As the server gets it.
    pub text: Arc<str>,
    pub handling: Handling,
    pub effect: Arc<SqlEffect>,
    /// The names in it that may be those of the database's own functions.
    pub possible_functions: BTreeSet<String>,
    /// It plainly calls a function that Garita does not know, so the server may refuse it as a write.
    pub calls_functions: bool,
    /// Garita could not follow its grammar, so it may well have a syntax error.
    pub is_unreadable: bool,
    /// The numbers of the parameters whose values name settings that it changes.
    pub bound_settings: Vec<usize>,
}

#[derive(Clone)]
pub enum Handling {
    /// It runs read-only, and is rolled back.
    Read,
    /// It runs as it is, once the gate has permitted it as a write.
    Write,
    /// `DECLARE`: it runs read-only, and is kept if the server shows that it wrote nothing.
    Cursor,
    /// `DECLARE … WITH HOLD`, whose query runs at the commit. This is the text that fails then if the query writes.
    HeldCursor(Arc<str>),
    /// `SET`, `LISTEN` and the like, which can run none of the database's code and must not be rolled back.
    Session,
    Begin,
    Commit {
        chains: bool,
    },
    Rollback {
        chains: bool,
    },
    RollbackToSavepoint,
    Prepare {
        name: String,
        prepared: Arc<Statement>,
    },
    Execute {
        name: String,
    },
    /// With no name, every prepared statement goes.
    Deallocate {
        name: Option<String>,
    },
    /// It has no tokens.
    Empty,
    /// It cannot be let through, for this reason.
    Refused(&'static str),
}

impl Handling {
    /// Whether the server could run any of the database's own code in parsing, planning or executing it.
    pub fn may_run_code(&self) -> bool {
        matches!(
            self,
            Self::Read
                | Self::Write
                | Self::Cursor
                | Self::HeldCursor(_)
                | Self::Prepare { .. }
                | Self::Execute { .. }
                | Self::Refused(_)
        )
    }

    /// Whether the server takes it in a transaction that has failed.
    pub fn leaves_failure(&self) -> bool {
        matches!(self, Self::Commit { .. } | Self::Rollback { .. } | Self::RollbackToSavepoint | Self::Empty)
    }
}

impl Statement {
    pub(super) fn new(text: &str, verb: &str, handling: Handling, findings: Findings) -> Self {
        // A cursor or a setting that needs an approval runs like any other write.
        let is_control = !handling.may_run_code() || matches!(handling, Handling::Prepare { .. });
        let is_write = matches!(handling, Handling::Write) || (!is_control && findings.is_write());
        let (class, handling) = match handling {
            Handling::Execute { .. } | Handling::Refused(_) if is_write => (SqlClass::Write, handling),
            _ if is_write => (SqlClass::Write, Handling::Write),
            _ if is_control => (SqlClass::Control, handling),
            _ => (SqlClass::Read, handling),
        };
        Self {
            text: text.into(),
            handling,
            effect: Arc::new(findings.effect(verb, class)),
            possible_functions: findings.possible_functions,
            calls_functions: findings.calls_functions,
            is_unreadable: findings.is_unreadable,
            bound_settings: Vec::new(),
        }
    }

    /// Other writes, such as those that make a table or a function, can change what a name means.
    pub fn changes_only_rows(&self) -> bool {
        matches!(self.effect.verb.as_str(), "INSERT" | "UPDATE" | "DELETE" | "MERGE")
    }

    /// What this `EXECUTE` amounts to, given the statement that it names. The text is only for people.
    pub fn executing(&self, prepared: &Self) -> Self {
        let mut findings = Findings::default();
        for part in [prepared, self] {
            for operation in &part.effect.operations {
                findings.add_operation(operation.clone());
            }
            if let Some(concern) = &part.effect.concern {
                findings.raise(concern.clone());
            }
            findings.possible_functions.extend(part.possible_functions.iter().cloned());
            findings.calls_functions |= part.calls_functions;
        }
        let text = format!("{};\n{}", prepared.text.trim().trim_end_matches(';'), self.text.trim());
        Self::new(&text, &prepared.effect.verb, Handling::Read, findings)
    }
}
