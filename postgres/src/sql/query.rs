//! Finds the tables that a query reads and changes, in one pass with a stack of its own.

use garita_policy::ObjectName;

use super::findings::Findings;
use super::lexer::{Kind, Token};
use super::reader::Reader;
use super::with;

const MAX_DEPTH: usize = 1000;
/// The reserved words that end a `FROM` list.
const AFTER_FROM: [&str; 12] = [
    "group",
    "having",
    "window",
    "order",
    "limit",
    "offset",
    "fetch",
    "union",
    "intersect",
    "except",
    "returning",
    "do",
];
const IN_CONSTANT_CONDITIONS: [&str; 9] = ["true", "false", "null", "not", "and", "or", "is", "between", "select"];

/// What is known of one level of parentheses.
#[derive(Default)]
struct Level {
    /// Only the whole statement and the parts of its `WITH` can change rows.
    may_change_rows: bool,
    /// One part of its `WITH` is open. Another part or the verb comes after that.
    is_in_with: bool,
    verb: Option<Verb>,
    /// The table that its `INSERT`, `UPDATE`, `DELETE` or `MERGE` changes.
    target: Option<ObjectName>,
    /// Its `WHERE`, or the `ON` of its `MERGE`, limits the rows.
    has_condition: bool,
    /// Its `MERGE` updates or deletes.
    merges_into_rows: bool,
    is_in_from: bool,
    expects_table: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Select,
    Insert,
    Update,
    Delete,
    Merge,
}

struct Scanner<'a, 'f> {
    tokens: &'a [Token<'a>],
    reader: Reader<'a>,
    level: Level,
    outer_levels: Vec<Level>,
    findings: &'f mut Findings,
    locks_rows: bool,
}

/// It gives `None` for what is no query.
pub fn scan(reader: Reader, findings: &mut Findings) -> Option<()> {
    let mut scanner = Scanner {
        tokens: reader.rest,
        reader,
        level: Level { may_change_rows: true, ..Level::default() },
        outer_levels: Vec::new(),
        findings,
        locks_rows: false,
    };
    while !scanner.reader.rest.is_empty() {
        scanner.step()?;
    }
    scanner.finish()
}

impl Scanner<'_, '_> {
    fn step(&mut self) -> Option<()> {
        let before = &self.tokens[..self.tokens.len() - self.reader.rest.len()];
        let at_token = self.reader;
        let token = self.reader.advance()?;
        let expects_verb = self.level.may_change_rows && self.level.verb.is_none();
        if token.is_any(&["(", "["]) {
            if expects_verb {
                self.level.verb = Some(Verb::Select);
            }
            self.open(false)
        } else if token.is_any(&[")", "]"]) {
            self.close()
        } else if expects_name(before) {
            Some(())
        } else if token.is("with") && self.begins_with_list() {
            self.set_in_from(false);
            self.open_part_of_with()
        } else if expects_verb {
            // Whatever is not known here could hide the real verb.
            let is_select = token.is_any(&["select", "values", "table"]);
            let is_known = if is_select { self.clause(token, before)? } else { self.change(token)? };
            is_known.then_some(())
        } else if token.is(",") {
            self.level.expects_table = self.level.is_in_from;
            Some(())
        } else if !self.clause(token, before)? && self.level.expects_table {
            self.reader = at_token;
            self.table_in_from()
        } else {
            Some(())
        }
    }

    fn open(&mut self, may_change_rows: bool) -> Option<()> {
        // `FROM (a JOIN b)`
        let is_in_from = std::mem::take(&mut self.level.expects_table);
        let inner = Level { may_change_rows, is_in_from, expects_table: is_in_from, ..Level::default() };
        self.outer_levels.push(std::mem::replace(&mut self.level, inner));
        (self.outer_levels.len() <= MAX_DEPTH).then_some(())
    }

    fn close(&mut self) -> Option<()> {
        self.check_condition();
        self.level = self.outer_levels.pop()?;
        if std::mem::take(&mut self.level.is_in_with) {
            with::pass_tail(&mut self.reader)?;
            if self.reader.accept(&[","]) {
                with::pass_head(&mut self.reader)?;
                return self.open_part_of_with();
            }
        }
        Some(())
    }

    /// If so, it reads up to the first part's query. After a table, the word begins `WITH ORDINALITY`.
    fn begins_with_list(&mut self) -> bool {
        !self.is_after_table() && with::pass_first_head(&mut self.reader)
    }

    fn open_part_of_with(&mut self) -> Option<()> {
        self.level.is_in_with = true;
        self.open(true)
    }

    fn is_after_table(&self) -> bool {
        self.level.is_in_from && !self.level.expects_table
    }

    /// Gives whether the token began a clause.
    fn clause(&mut self, token: &Token, before: &[Token]) -> Option<bool> {
        let verb = self.level.verb;
        // After a table, `values (…)` is an alias with its columns.
        if token.is("select") || (token.is("values") && self.reader.sees(&["("]) && !self.is_after_table()) {
            self.level.verb.get_or_insert(Verb::Select);
            self.set_in_from(false);
        } else if token.is("table") && self.reader.rest.first().is_some_and(Token::is_name) && !self.sees_clause() {
            self.level.verb.get_or_insert(Verb::Select);
            self.set_in_from(false);
            self.findings.add("SELECT", Some(self.reader.table()?));
        } else if token.is("from") && verb.is_some() && !is_distinct_from(before) {
            self.set_in_from(true);
        } else if token.is("join") && self.level.is_in_from {
            self.level.expects_table = true;
        } else if token.is("using") && matches!(verb, Some(Verb::Delete | Verb::Merge)) && !self.level.is_in_from {
            self.set_in_from(true);
        } else if token.is("where") {
            self.level.has_condition |=
                matches!(verb, Some(Verb::Update | Verb::Delete)) && names_anything(self.reader);
            self.set_in_from(false);
        } else if token.is("for") && !self.reader.sees(&["("]) {
            self.locks_rows |= self.reader.sees_any(&["update", "share", "no", "key"]) && verb.is_some();
            self.set_in_from(false);
        } else if token.is("into") {
            self.reader.skip_any(&["global", "local", "temporary", "temp", "unlogged", "table"]);
            self.findings.add("CREATE TABLE", Some(self.reader.object_name()?));
        } else if token.is("do") && verb == Some(Verb::Insert) && self.reader.sees(&["update"]) {
            self.findings.add("UPDATE", self.level.target.clone());
            self.set_in_from(false);
        } else if token.is("then") && verb == Some(Verb::Merge) && self.reader.sees_any(&["insert", "update", "delete"])
        {
            let action = self.reader.advance()?;
            self.findings.add(&action.text.to_ascii_uppercase(), self.level.target.clone());
            self.level.merges_into_rows |= !action.is("insert");
            self.set_in_from(false);
        } else if token.is("on") && verb == Some(Verb::Merge) {
            self.level.has_condition = names_anything(self.reader);
        } else if token.is("matched") && verb == Some(Verb::Merge) && self.reader.sees(&["by", "source"]) {
            // These are all the rows that the condition leaves out.
            self.level.has_condition = false;
        } else if token.is_any(&AFTER_FROM) {
            self.set_in_from(false);
        } else {
            return Some(false);
        }
        Some(true)
    }

    /// Gives whether the token began an `INSERT`, `UPDATE`, `DELETE` or `MERGE`.
    fn change(&mut self, token: &Token) -> Option<bool> {
        let verb = if token.is("insert") && self.reader.accept(&["into"]) {
            Verb::Insert
        } else if token.is("merge") && self.reader.accept(&["into"]) {
            Verb::Merge
        } else if token.is("delete") && self.reader.accept(&["from"]) {
            Verb::Delete
        } else if token.is("update") {
            Verb::Update
        } else {
            return Some(false);
        };
        let target = self.reader.table()?;
        // A `MERGE` counts as what its `WHEN` clauses do, and may do nothing but read.
        let kind = if verb == Verb::Merge { "SELECT".into() } else { token.text.to_ascii_uppercase() };
        self.findings.add(&kind, Some(target.clone()));
        self.level.verb = Some(verb);
        self.level.target = Some(target);
        Some(true)
    }

    fn table_in_from(&mut self) -> Option<()> {
        if self.reader.accept(&["lateral"]) || self.reader.accept(&["rows", "from"]) {
            return Some(());
        }
        self.level.expects_table = false;
        let table = self.reader.table()?;
        let is_function = self.reader.sees(&["("]);
        if !is_function {
            self.findings.add("SELECT", Some(table));
        }
        Some(())
    }

    /// `table` may also be a column's label, as in `SELECT 1 table FROM t`.
    fn sees_clause(&self) -> bool {
        self.reader.sees_any(&["from", "where", "into", "for"]) || self.reader.sees_any(&AFTER_FROM)
    }

    fn set_in_from(&mut self, is_in_from: bool) {
        self.level.is_in_from = is_in_from;
        self.level.expects_table = is_in_from;
    }

    fn check_condition(&mut self) {
        let verb = match self.level.verb {
            Some(Verb::Update) => "UPDATE",
            Some(Verb::Delete) => "DELETE",
            Some(Verb::Merge) if self.level.merges_into_rows => "MERGE",
            _ => return,
        };
        if let Some(target) = self.level.target.as_ref().filter(|_| !self.level.has_condition) {
            self.findings.drastic(format!("{verb} of every row of {target}, since no condition limits it"));
        }
    }

    fn finish(mut self) -> Option<()> {
        self.check_condition();
        if !self.outer_levels.is_empty() {
            return None;
        }
        if self.locks_rows {
            let selected = self.findings.operations.iter().filter(|operation| operation.is_select());
            let tables = selected.filter_map(|operation| operation.object.clone()).collect();
            self.findings.add_all("LOCK", tables);
        }
        if self.findings.operations.is_empty() {
            self.findings.add("SELECT", None);
        }
        Some(())
    }
}

/// After a dot or `AS`, even a reserved word is a name. That holds for `AS` itself, as in `SELECT 1 AS as FROM t`.
fn expects_name(before: &[Token]) -> bool {
    match before {
        [.., earlier, last] if last.is("as") => !earlier.is_any(&[".", "as"]),
        [.., last] => last.is("."),
        [] => false,
    }
}

fn is_distinct_from(before: &[Token]) -> bool {
    match before {
        [earlier @ .., is, last] => last.is("distinct") && is.is_any(&["is", "not"]) && !expects_name(earlier),
        _ => false,
    }
}

/// Whether a condition may name a column, as `true` and `1::int = abs(1)` do not.
fn names_anything(mut condition: Reader) -> bool {
    let mut depth = 0_usize;
    while let Some(token) = condition.advance() {
        let is_function_or_type = condition.rest.first().is_some_and(|next| next.is("(") || next.kind == Kind::String);
        if token.is_any(&["returning", "when", "on", "where"]) || (token.is(")") && depth == 0) {
            break;
        } else if token.is("(") {
            depth += 1;
        } else if token.is(")") {
            depth -= 1;
        } else if token.is("as") || (token.is(":") && condition.accept(&[":"])) {
            condition.object_name();
        } else if token.is_name() && !is_function_or_type && !token.is_any(&IN_CONSTANT_CONDITIONS) {
            return true;
        }
    }
    false
}
