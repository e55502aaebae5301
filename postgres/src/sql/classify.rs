//! Finds where a statement ends, and tells by its first words what it is.

use std::sync::Arc;

use garita_policy::SqlConcern;

use super::control::{control, session_query};
use super::findings::Findings;
use super::lexer::{Kind, Lexer, Token};
use super::reader::Reader;
use super::statement::{Handling, Statement};
use super::{definitions, functions, query};

/// It bounds the memory that one statement's tokens take.
const MAX_TOKENS: usize = 2_000_000;
/// With this comment before it, a statement counts as a write whatever it looks like.
const WRITE_MARK: &str = "/* garita: write */";

/// Whether the text holds more than blanks, comments and semicolons.
pub fn has_statement(sql: &str) -> bool {
    Lexer::new(sql).any(|token| !token.is(";"))
}

/// The first statement of a text, and how many bytes of the text it takes up.
pub fn first_statement(sql: &str) -> (Statement, usize) {
    let mut tokens: Vec<Token> = Vec::new();
    let mut length = sql.len();
    let mut nesting = Nesting::default();
    for token in Lexer::new(sql).skip_while(|token| token.is(";")) {
        if token.is(";") && nesting.is_outside() {
            length = token.end();
            break;
        }
        if tokens.len() == MAX_TOKENS {
            let refused = Handling::Refused("The statement has more than the limit of 2 million tokens.");
            return (Statement::new(sql, "", refused, Findings::default()), length);
        }
        nesting.follow(&token, &tokens);
        tokens.push(token);
    }
    (classify(&sql[..length], &tokens), length)
}

/// The places in which a semicolon does not end a statement: parentheses, and a function's `BEGIN ATOMIC … END`.
#[derive(Default)]
struct Nesting {
    parentheses: usize,
    blocks: usize,
}

impl Nesting {
    fn is_outside(&self) -> bool {
        self.parentheses == 0 && self.blocks == 0
    }

    fn follow(&mut self, token: &Token, before: &[Token]) {
        let opens_body =
            token.is("atomic") && matches!(before, [first, .., last] if first.is("create") && last.is("begin"));
        if token.is("(") {
            self.parentheses += 1;
        } else if token.is(")") {
            self.parentheses = self.parentheses.saturating_sub(1);
        } else if opens_body || (self.blocks > 0 && token.is("case")) {
            self.blocks += 1;
        } else if token.is("end") {
            self.blocks = self.blocks.saturating_sub(1);
        }
    }
}

fn classify(text: &str, tokens: &[Token]) -> Statement {
    let mut findings = Findings::default();
    let Some(first) = tokens.first() else { return Statement::new(text, "", Handling::Empty, findings) };
    let verb = if first.kind == Kind::Word { first.name().unwrap_or_default() } else { "select".into() };
    let verb = verb.to_ascii_uppercase();
    let reader = Reader::new(tokens);
    if let Some(statement) = session_query(text, reader) {
        return statement;
    }
    let handling = match verb.as_str() {
        "PREPARE" => prepare(text, Reader::new(&tokens[1..])),
        _ => control(&verb, reader, &mut findings),
    };
    if let Some(handling) = handling {
        return Statement::new(text, &verb, handling, findings);
    }
    let handling = match verb.as_str() {
        "DECLARE" => declare(text, reader, &mut findings),
        "EXECUTE" => Reader::new(&tokens[1..]).name().map(|name| Handling::Execute { name }),
        "EXPLAIN" => explain(Reader::new(&tokens[1..]), &mut findings).map(|()| Handling::Read),
        _ => access(reader, &mut findings).map(|()| Handling::Read),
    };
    finish(text, &verb, handling, tokens, findings)
}

/// `handling` is `None` for a statement that could not be read.
fn finish(text: &str, verb: &str, handling: Option<Handling>, tokens: &[Token], mut findings: Findings) -> Statement {
    if handling.is_none() || tokens.last().is_some_and(|last| last.kind == Kind::Unterminated) {
        findings.not_understood("Garita cannot read this statement");
        findings.is_unreadable = true;
    }
    functions::scan(tokens, &mut findings);
    let may_hide_sql = matches!(findings.concern, Some(SqlConcern::NotUnderstood(_) | SqlConcern::Irreversible(_)));
    if may_hide_sql && mentions_role_change(text) {
        findings.raise(SqlConcern::ChangesRole);
    }
    let handling = match handling {
        Some(Handling::Read) if text.trim_start().starts_with(WRITE_MARK) => Handling::Write,
        handling => handling.unwrap_or(Handling::Write),
    };
    Statement::new(text, verb, handling, findings)
}

/// The statements that read or change data or definitions.
fn access(mut reader: Reader, findings: &mut Findings) -> Option<()> {
    if reader.sees_any(&["select", "with", "values", "table", "(", "insert", "update", "delete", "merge"]) {
        return query::scan(reader, findings);
    }
    let verb = reader.advance().filter(|first| first.kind == Kind::Word)?.name()?.to_ascii_uppercase();
    match verb.as_str() {
        "CREATE" => definitions::create(reader, findings)?,
        "ALTER" => definitions::alter(reader, findings)?,
        "DROP" => definitions::drop(reader, findings)?,
        "TRUNCATE" => definitions::truncate(reader, findings)?,
        "COPY" => definitions::copy(reader, findings)?,
        "GRANT" | "REVOKE" => definitions::privileges(&verb, reader, findings)?,
        "VACUUM" | "ANALYZE" | "REINDEX" | "CLUSTER" | "REFRESH" => definitions::maintenance(&verb, reader, findings)?,
        "FETCH" | "MOVE" => findings.add("SELECT", None),
        "CALL" => findings.add("CALL", Some(reader.object_name()?)),
        "NOTIFY" | "COMMENT" | "CHECKPOINT" => findings.add(&verb, None),
        "DO" => {
            findings.add("DO", None);
            findings.not_understood("Garita does not read the code of a DO block");
        }
        _ => return None,
    }
    Some(())
}

fn prepare(text: &str, mut reader: Reader) -> Option<Handling> {
    let name = reader.name()?;
    reader.group();
    if !reader.accept(&["as"]) {
        return None;
    }
    let mut findings = Findings::default();
    let verb = reader.rest.first()?.name().unwrap_or("select".into()).to_ascii_uppercase();
    let handling = query::scan(reader, &mut findings).map(|()| Handling::Read);
    let prepared = finish(text, &verb, handling, reader.rest, findings);
    // Behind a pooler another connection could execute it by its name, as a read that a rollback does not undo.
    if matches!(prepared.effect.concern, Some(SqlConcern::Irreversible(_) | SqlConcern::NotUnderstood(_))) {
        return Some(Handling::Refused("Garita cannot ask about this statement once it is prepared. Run it directly."));
    }
    Some(Handling::Prepare { name, prepared: Arc::new(prepared) })
}

fn declare(text: &str, mut reader: Reader, findings: &mut Findings) -> Option<Handling> {
    let tokens = reader.rest;
    if !reader.skip_past("for") {
        return None;
    }
    query::scan(reader, findings)?;
    let options = &tokens[..tokens.len() - reader.rest.len()];
    if !options.windows(2).any(|pair| pair[0].is("with") && pair[1].is("hold")) {
        return Some(Handling::Cursor);
    }
    // The subquery reads every row first, and then fails the cast if the transaction has written by then.
    let head = &text[..options.last()?.end()];
    let query = &text[head.len()..tokens.last()?.end()];
    let checked = format!(
        "{head} WITH garita_rows AS MATERIALIZED ({query}) SELECT * FROM garita_rows WHERE (SELECT (CASE \
         WHEN pg_catalog.count(*) IS NOT NULL AND pg_catalog.txid_current_if_assigned() IS NULL THEN 'true' \
         ELSE 'garita: the query of this cursor writes' END)::boolean FROM garita_rows)"
    );
    Some(Handling::HeldCursor(checked.into()))
}

/// Without `ANALYZE`, the statement is only planned.
fn explain(mut reader: Reader, findings: &mut Findings) -> Option<()> {
    let is_analyze = |token: &Token| token.name().is_some_and(|name| name == "analyze" || name == "analyse");
    let mut executes = reader.rest.first().is_some_and(is_analyze);
    reader.skip_any(&["analyze", "analyse", "verbose"]);
    let mut after_options = reader;
    if let Some(options) = after_options.group()
        && !options.sees_any(&["select", "with", "values", "table", "("])
    {
        executes |= options.rest.iter().any(is_analyze);
        reader = after_options;
    }
    if executes {
        return access(reader, findings);
    }
    let mut planned = Findings::default();
    if !reader.sees(&["execute"]) {
        access(reader, &mut planned)?;
    }
    findings.add("SELECT", None);
    for operation in planned.operations {
        findings.add("SELECT", operation.object);
    }
    Some(())
}

/// For code and for SQL inside strings, where only the plainest spelling can be found. The words must stand where a
/// statement could begin, since a comment or a message may well say "create user".
fn mentions_role_change(text: &str) -> bool {
    let is_one_of = |word: &str, list: &[&str]| list.iter().any(|listed| word.eq_ignore_ascii_case(listed));
    let mut follows_verb = false;
    for part in text.split([';', '\'', '$', '\n']) {
        let mut may_begin = true;
        for word in part.split_whitespace() {
            if follows_verb && is_one_of(word, &["role", "user", "group"]) {
                return true;
            }
            follows_verb = may_begin && is_one_of(word, &["create", "alter", "drop"]);
            may_begin = is_one_of(word, &["begin", "then", "else", "loop"]);
        }
    }
    false
}
