//! The statements that define, remove and maintain tables and other objects. Each function's reader stands after the
//! statement's first word, and each gives `None` for what it cannot read.

use garita_policy::{ObjectName, SqlConcern};

use super::findings::Findings;
use super::query;
use super::reader::Reader;

const RELATIONS: [&str; 4] = ["TABLE", "VIEW", "SEQUENCE", "INDEX"];
/// These belong to the table that follows `ON`.
const PARTS_OF_TABLES: [&str; 3] = ["INDEX", "TRIGGER", "POLICY"];
/// These hold no code, and belong to no table.
const PLAIN_OBJECTS: [&str; 5] = ["TYPE", "DOMAIN", "SCHEMA", "STATISTICS", "COLLATION"];
const OPTIONS_OF_MAINTENANCE: [&str; 10] =
    ["full", "freeze", "verbose", "analyze", "analyse", "table", "index", "materialized", "view", "concurrently"];

pub fn create(mut reader: Reader, findings: &mut Findings) -> Option<()> {
    reader.accept(&["or", "replace"]);
    reader.skip_any(&["global", "local"]);
    let is_temporary = reader.sees_any(&["temp", "temporary"]);
    reader.skip_any(&["temp", "temporary", "unlogged", "unique", "recursive", "constraint"]);
    let object = object_type(&mut reader, findings)?;
    let kind = format!("CREATE {object}");
    if PARTS_OF_TABLES.contains(&object.as_str()) {
        reader.skip_past("on").then_some(())?;
        findings.add(&kind, Some(reader.table()?));
    } else if RELATIONS.contains(&object.as_str()) {
        reader.accept(&["if", "not", "exists"]);
        let name = reader.object_name()?;
        let schema = if is_temporary { Some("pg_temp".into()) } else { name.schema };
        findings.add(&kind, Some(ObjectName { schema, ..name }));
        if object != "SEQUENCE" && reader.skip_past("as") {
            reader.sees_any(&["select", "with", "values", "table", "("]).then_some(())?;
            query::scan(reader, findings)?;
        }
    } else {
        findings.add(&kind, None);
        // `CREATE SCHEMA` can have further statements inside it.
        if !PLAIN_OBJECTS.contains(&object.as_str()) || reader.has("create") || reader.has("grant") {
            findings.not_understood(format!("Garita does not read what a {kind} brings in"));
        }
    }
    Some(())
}

pub fn alter(mut reader: Reader, findings: &mut Findings) -> Option<()> {
    let object = object_type(&mut reader, findings)?;
    let kind = format!("ALTER {object}");
    if !RELATIONS.contains(&object.as_str()) {
        findings.add(&kind, None);
        if reader.has("drop") {
            findings.drastic(format!("{kind} with a DROP in it"));
        }
        return PLAIN_OBJECTS.contains(&object.as_str()).then_some(());
    }
    reader.accept(&["if", "exists"]);
    if reader.sees(&["all"]) {
        return None;
    }
    let table = reader.table()?;
    findings.add(&kind, Some(table.clone()));
    loop {
        if reader.accept(&["drop"]) && !reader.sees(&["constraint"]) {
            findings.add("DROP COLUMN", Some(table.clone()));
            findings.drastic(format!("DROP of a column of {table}, with all that it holds"));
        }
        if !reader.skip_past(",") {
            return Some(());
        }
    }
}

pub fn drop(mut reader: Reader, findings: &mut Findings) -> Option<()> {
    let object = object_type(&mut reader, findings)?;
    let kind = format!("DROP {object}");
    findings.drastic(with_cascade(&kind, reader));
    if RELATIONS.contains(&object.as_str()) {
        reader.accept(&["concurrently"]);
        reader.accept(&["if", "exists"]);
        findings.add_all(&kind, reader.tables()?);
    } else if PARTS_OF_TABLES.contains(&object.as_str()) && reader.skip_past("on") {
        findings.add(&kind, Some(reader.table()?));
    } else {
        findings.add(&kind, None);
    }
    Some(())
}

pub fn truncate(mut reader: Reader, findings: &mut Findings) -> Option<()> {
    findings.drastic(with_cascade("TRUNCATE of every row", reader));
    reader.accept(&["table"]);
    findings.add_all("TRUNCATE", reader.tables()?);
    Some(())
}

/// `GRANT` and `REVOKE`. With no `ON`, they change which roles a role is a member of.
pub fn privileges(verb: &str, mut reader: Reader, findings: &mut Findings) -> Option<()> {
    if !reader.skip_past("on") {
        findings.raise(SqlConcern::ChangesRole);
        return Some(());
    }
    reader.accept(&["table"]);
    match reader.tables() {
        Some(tables) if reader.sees_any(&["to", "from"]) => findings.add_all(verb, tables),
        _ => findings.add(verb, None),
    }
    Some(())
}

/// `VACUUM`, `ANALYZE`, `REINDEX`, `CLUSTER` and `REFRESH`.
pub fn maintenance(verb: &str, mut reader: Reader, findings: &mut Findings) -> Option<()> {
    reader.group();
    reader.skip_any(&OPTIONS_OF_MAINTENANCE);
    match reader.tables() {
        Some(tables) if reader.rest.is_empty() || reader.sees_any(&["using", "with"]) => findings.add_all(verb, tables),
        _ => findings.add(verb, None),
    }
    Some(())
}

pub fn copy(mut reader: Reader, findings: &mut Findings) -> Option<()> {
    if let Some(inner) = reader.group() {
        query::scan(inner, findings)?;
    } else {
        reader.accept(&["binary"]);
        let table = reader.object_name()?;
        reader.group();
        findings.add(if reader.sees(&["to"]) { "SELECT" } else { "INSERT" }, Some(table));
    }
    reader.advance().filter(|direction| direction.is_any(&["to", "from"]))?;
    if !reader.sees_any(&["stdin", "stdout"]) {
        findings.add("COPY", None);
        findings.raise(SqlConcern::Irreversible("COPY uses a file or runs a program on the server".into()));
    }
    Some(())
}

/// Such as `TABLE`, in capitals.
fn object_type(reader: &mut Reader, findings: &mut Findings) -> Option<String> {
    let is_mapping = reader.sees(&["user", "mapping", "for"]) || reader.sees(&["user", "mapping", "if"]);
    if reader.sees_any(&["role", "user", "group"]) && !is_mapping {
        findings.raise(SqlConcern::ChangesRole);
    }
    if reader.sees(&["materialized", "view"]) || reader.sees(&["foreign", "table"]) {
        reader.advance();
    }
    Some(reader.name()?.to_ascii_uppercase())
}

fn with_cascade(what: &str, reader: Reader) -> String {
    if reader.has("cascade") { format!("{what}, and by CASCADE of all that depends on it") } else { what.into() }
}
