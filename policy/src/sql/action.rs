//! A login to a database, or one execution of a statement there.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use super::account::DatabaseAccount;
use crate::text;
use crate::values::Name;

#[derive(Clone, Debug)]
pub struct SqlAction {
    pub credential: Name,
    pub account: Arc<DatabaseAccount>,
    /// `None` for the login.
    pub statement: Option<SqlStatement>,
}

#[derive(Clone, Debug)]
pub struct SqlStatement {
    pub text: Arc<str>,
    pub effect: Arc<SqlEffect>,
    /// In hex. `None` where no value is bound.
    pub values_sha256: Option<String>,
}

/// What a statement does, as far as its text tells.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SqlEffect {
    pub class: SqlClass,
    /// The statement's first word, in capitals.
    pub verb: String,
    pub operations: Vec<SqlOperation>,
    /// The gravest one.
    pub concern: Option<SqlConcern>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum SqlClass {
    /// It steers the connection or its transaction, as `SET` and `COMMIT` do, and touches no data.
    Control,
    #[default]
    Read,
    Write,
}

/// One kind of access to one table, such as `INSERT public.events`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SqlOperation {
    /// A word or two in capitals, such as `UPDATE` or `CREATE INDEX`.
    pub kind: String,
    /// A table, or for `CALL` a function.
    pub object: Option<ObjectName>,
    /// The column, trigger or policy that is dropped from the table. No rule looks at it.
    pub part: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectName {
    /// `None` where the statement gives none and the server has not been asked, or knows no such name.
    pub schema: Option<String>,
    pub name: String,
}

/// Why no `allow` rule and no ordinary grant covers a statement. The graver ones come later.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SqlConcern {
    Drastic(String),
    /// It acts outside the transaction.
    Irreversible(String),
    NotUnderstood(String),
    ChangesRole,
}

impl SqlAction {
    pub fn effect(&self) -> Option<&SqlEffect> {
        self.statement.as_ref().map(|statement| &*statement.effect)
    }

    pub fn is_write(&self) -> bool {
        self.effect().is_some_and(|effect| effect.class == SqlClass::Write)
    }
}

impl SqlStatement {
    pub const SHOWN_CHARACTERS: usize = 200_000;

    /// The text as far as the log and a card show it.
    pub fn shown_text(&self) -> Cow<'_, str> {
        text::clipped(self.text.trim(), Self::SHOWN_CHARACTERS)
    }
}

impl SqlEffect {
    pub fn is_drastic(&self) -> bool {
        matches!(self.concern, Some(SqlConcern::Drastic(_) | SqlConcern::Irreversible(_)))
    }

    /// The operations that change something. Those of a read are all of them.
    pub fn main_operations(&self) -> impl Iterator<Item = &SqlOperation> {
        self.operations.iter().filter(|operation| self.class != SqlClass::Write || !operation.is_select())
    }

    /// Such as `INSERT public.events, CALL public.stamp`.
    pub fn summary(&self) -> String {
        let operations: Vec<String> = self.main_operations().map(ToString::to_string).collect();
        if operations.is_empty() { self.verb.clone() } else { operations.join(", ") }
    }

    /// The `allow` rule that covers such statements and no others, if one rule can.
    pub fn as_rule(&self) -> Option<String> {
        let mut operations = self.main_operations();
        let operation = operations.next().filter(|_| operations.next().is_none())?;
        let object = operation.object.as_ref()?;
        (is_plain(object.schema.as_ref()?) && is_plain(&object.name)).then(|| operation.as_rule())
    }
}

impl SqlOperation {
    pub fn new(kind: &str, object: Option<ObjectName>) -> Self {
        Self { kind: kind.into(), object, part: None }
    }

    pub fn as_rule(&self) -> String {
        match &self.object {
            Some(object) => format!("{} {object}", self.kind),
            None => self.kind.clone(),
        }
    }

    pub fn is_select(&self) -> bool {
        self.kind == "SELECT"
    }

    pub fn changes_rows(&self) -> bool {
        matches!(self.kind.as_str(), "INSERT" | "UPDATE" | "DELETE")
    }
}

impl fmt::Display for SqlAction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.statement {
            Some(statement) => {
                write!(f, "sql {} {}", self.account, statement.shown_text())
            }
            None => write!(f, "log in to the database {}", self.account),
        }
    }
}

impl fmt::Display for SqlOperation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.kind)?;
        let Some(object) = &self.object else { return Ok(()) };
        if let Some(part) = &self.part {
            f.write_str(" ")?;
            write_name(f, part)?;
            f.write_str(" of")?;
        } else if matches!(self.kind.as_str(), "CREATE INDEX" | "CREATE TRIGGER" | "CREATE POLICY") {
            f.write_str(" on")?;
        }
        write!(f, " {object}")
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(schema) = &self.schema {
            write_name(f, schema)?;
            f.write_str(".")?;
        }
        write_name(f, &self.name)
    }
}

/// Quotes a name that could pass for several.
fn write_name(f: &mut fmt::Formatter, name: &str) -> fmt::Result {
    if is_plain(name) { f.write_str(name) } else { write!(f, "\"{}\"", name.replace('"', "\"\"")) }
}

fn is_plain(name: &str) -> bool {
    name.chars().all(|character| character.is_alphanumeric() || character == '_' || character == '$')
}
