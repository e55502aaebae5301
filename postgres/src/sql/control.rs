//! The statements that change only the connection or its transaction, and so are not rolled back.

use super::findings::Findings;
use super::functions;
use super::lexer::Kind;
use super::reader::Reader;
use super::settings::{self, LEXER_REFUSAL, SettingChange};
use super::statement::{Handling, Statement};

/// pg_dump sets this through a query, which does nothing on a server that lacks the setting.
const PG_DUMP_SETTING: &str = "SELECT set_config(name, 'view, foreign-table', false) FROM pg_settings \
                               WHERE name = 'restrict_nonsystem_relation_kind'";
const PG_DUMP_SETTING_QUALIFIED: &str = "SELECT pg_catalog.set_config(name, 'view, foreign-table', false) \
    FROM pg_catalog.pg_settings WHERE name OPERATOR(pg_catalog.=) 'restrict_nonsystem_relation_kind'";

/// It gives `None` for any other statement.
pub fn control(verb: &str, mut reader: Reader, findings: &mut Findings) -> Option<Handling> {
    if reader.rest.iter().any(|token| token.kind == Kind::EscapedName) {
        return None;
    }
    reader.advance();
    let chains = reader.has("chain") && !reader.has("no");
    Some(match verb {
        "COMMIT" | "ROLLBACK" if reader.sees(&["prepared"]) => return None,
        "BEGIN" | "START" => Handling::Begin,
        "COMMIT" | "END" => Handling::Commit { chains },
        "ROLLBACK" if reader.has("to") => Handling::RollbackToSavepoint,
        "ROLLBACK" | "ABORT" => Handling::Rollback { chains },
        "DISCARD" if reader.sees(&["all"]) => Handling::Deallocate { name: None },
        "SAVEPOINT" | "RELEASE" | "RESET" | "SHOW" | "UNLISTEN" | "CLOSE" | "DISCARD" => Handling::Session,
        "LISTEN" => {
            findings.add("LISTEN", None);
            Handling::Session
        }
        "DEALLOCATE" => {
            let last = reader.rest.last()?;
            Handling::Deallocate { name: if last.is("all") { None } else { Some(last.name()?) } }
        }
        "SET" => set(reader, findings)?,
        "LOCK" => lock(reader, findings)?,
        _ => return None,
    })
}

fn set(mut reader: Reader, findings: &mut Findings) -> Option<Handling> {
    reader.skip_any(&["session", "local"]);
    let name = match reader.name()?.as_str() {
        "authorization" => "session_authorization".into(),
        "names" => "client_encoding".into(),
        prefix if reader.accept(&["."]) => format!("{prefix}.{}", reader.name()?),
        name => name.to_owned(),
    };
    reader.skip_any(&["to", "="]);
    let value = match reader.rest {
        [value] if value.kind == Kind::String => value.plain_string(),
        [value] => Some(value.text),
        _ => None,
    };
    Some(change_setting(&name, value, findings))
}

fn change_setting(name: &str, value: Option<&str>, findings: &mut Findings) -> Handling {
    let change = settings::judge(name, value);
    findings.add(if change == SettingChange::Role { "SET ROLE" } else { "SET" }, None);
    match change {
        SettingChange::Harmless => Handling::Session,
        SettingChange::Lexer => Handling::Refused(LEXER_REFUSAL),
        SettingChange::Role => Handling::Write,
        SettingChange::Safeguard => {
            findings.drastic(format!("a change of {name}, which is one of the server's safeguards"));
            Handling::Write
        }
    }
}

/// A `SELECT` that does what a `SET` or a `LOCK` does, and so must not be rolled back.
pub fn session_query(text: &str, mut reader: Reader) -> Option<Statement> {
    if text.trim_end_matches(';') == PG_DUMP_SETTING {
        return Some(Statement::new(PG_DUMP_SETTING_QUALIFIED, "SELECT", Handling::Session, Findings::default()));
    }
    let calls = if reader.accept(&["select"]) { functions::session_calls(reader)? } else { return None };
    let mut findings = Findings::default();
    let mut handling = Handling::Session;
    for (name, value) in calls.settings {
        let needed = change_setting(name, value, &mut findings);
        if matches!(handling, Handling::Session) || matches!(needed, Handling::Refused(_)) {
            handling = needed;
        }
    }
    let mut qualified = String::new();
    let mut copied = 0;
    for start in calls.unqualified {
        qualified.extend([&text[copied..start], "pg_catalog."]);
        copied = start;
    }
    if !calls.bound_settings.is_empty() {
        findings.add("SET", None);
    }
    let statement = Statement::new(&(qualified + &text[copied..]), "SELECT", handling, findings);
    Some(Statement { bound_settings: calls.bound_settings, ..statement })
}

/// The lock that any read takes is as harmless as a read, and pg_dump begins with it.
fn lock(mut reader: Reader, findings: &mut Findings) -> Option<Handling> {
    reader.accept(&["table"]);
    let tables = reader.tables()?;
    let is_shared = reader.sees(&["in", "access", "share", "mode"]);
    findings.add_all(if is_shared { "SELECT" } else { "LOCK" }, tables);
    Some(if is_shared { Handling::Session } else { Handling::Write })
}
