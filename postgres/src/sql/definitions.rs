//! The statements that define, remove and maintain tables and other objects. Each function's reader stands after the
//! statement's first word, and each gives `None` for what it cannot read.

use garita_policy::{ObjectName, SqlConcern, SqlOperation};

use super::findings::Findings;
use super::query;
use super::reader::Reader;

const RELATIONS: [&str; 4] = ["TABLE", "VIEW", "SEQUENCE", "INDEX"];
/// These belong to the table that follows `ON`.
const PARTS_OF_TABLES: [&str; 3] = ["INDEX", "TRIGGER", "POLICY"];
/// These hold no code, and belong to no table.
const PLAIN_OBJECTS: [&str; 5] = ["TYPE", "DOMAIN", "SCHEMA", "STATISTICS", "COLLATION"];
/// Dropping one of these takes something from the whole server, or from another one.
const OBJECTS_OF_SERVER: [&str; 3] = ["DATABASE", "TABLESPACE", "SUBSCRIPTION"];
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
        add_parents(reader, findings)?;
        if object == "SEQUENCE" {
            add_owner(reader, findings)?;
        } else if reader.skip_past("as") {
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
    if object == "SEQUENCE" {
        add_owner(reader, findings)?;
    }
    loop {
        let from_action = reader.rest;
        let has_more = reader.skip_past(",");
        let length = from_action.len() - if has_more { reader.rest.len() + 1 } else { 0 };
        alter_action(Reader::new(&from_action[..length]), &object, &table, findings)?;
        if !has_more {
            return Some(());
        }
    }
}

/// One of the changes that an `ALTER TABLE` lists.
fn alter_action(mut reader: Reader, object: &str, table: &ObjectName, findings: &mut Findings) -> Option<()> {
    let links = [&["attach", "partition"][..], &["detach", "partition"], &["inherit"], &["no", "inherit"]];
    if reader.accept(&["drop"]) && !reader.sees(&["constraint"]) {
        reader.accept(&["column"]);
        findings.add_operation(drop_of_part("DROP COLUMN", reader, table.clone()));
        findings.drastic(format!("DROP of a column of {table}, with all that it holds"));
    } else if links.iter().any(|words| reader.accept(words)) {
        findings.add(&format!("ALTER {object}"), Some(reader.object_name()?));
    } else if reader.accept(&["set", "schema"]) {
        findings.add(&format!("CREATE {object}"), Some(ObjectName { schema: Some(reader.name()?), ..table.clone() }));
    } else if reader.accept(&["rename", "to"]) {
        findings.add(&format!("ALTER {object}"), Some(ObjectName { name: reader.name()?, ..table.clone() }));
    } else if reader.accept(&["alter"]) {
        reader.accept(&["column"]);
        let column = reader.advance()?.name();
        if reader.skip_past("using") && !reader.rest.iter().any(|token| token.name() == column) {
            findings.drastic(format!("a change of type that replaces all that a column of {table} holds"));
        }
    }
    Some(())
}

/// The rows of a partition or a child are rows of its parent too. The reader stands after the new table's name.
fn add_parents(mut reader: Reader, findings: &mut Findings) -> Option<()> {
    if reader.accept(&["partition", "of"]) {
        findings.add("ALTER TABLE", Some(reader.object_name()?));
    } else if reader.group().is_some() && reader.accept(&["inherits"]) {
        findings.add_all("ALTER TABLE", reader.group()?.tables()?);
    }
    Some(())
}

/// A sequence's `OWNED BY schema.table.column`.
fn add_owner(mut reader: Reader, findings: &mut Findings) -> Option<()> {
    while reader.skip_past("owned") {
        if !reader.accept(&["by"]) {
            continue;
        }
        let mut parts = vec![reader.name()?];
        while reader.accept(&["."]) {
            parts.push(reader.name()?);
        }
        let _column = parts.pop();
        if let Some(name) = parts.pop() {
            findings.add("ALTER TABLE", Some(ObjectName { schema: parts.pop(), name }));
        }
    }
    Some(())
}

pub fn drop(mut reader: Reader, findings: &mut Findings) -> Option<()> {
    let object = object_type(&mut reader, findings)?;
    let kind = format!("DROP {object}");
    findings.drastic(with_cascade(&kind, reader));
    if OBJECTS_OF_SERVER.contains(&object.as_str()) {
        findings.raise(SqlConcern::Irreversible(format!("{kind} acts outside this database")));
    }
    let at_name = reader;
    if RELATIONS.contains(&object.as_str()) {
        reader.accept(&["concurrently"]);
        reader.accept(&["if", "exists"]);
        findings.add_all(&kind, reader.tables()?);
    } else if PARTS_OF_TABLES.contains(&object.as_str()) && reader.skip_past("on") {
        findings.add_operation(drop_of_part(&kind, at_name, reader.table()?));
    } else {
        findings.add(&kind, None);
    }
    Some(())
}

/// The reader stands before the part's name, or before its `IF EXISTS`.
fn drop_of_part(kind: &str, mut reader: Reader, table: ObjectName) -> SqlOperation {
    reader.accept(&["if", "exists"]);
    SqlOperation { part: reader.name(), ..SqlOperation::new(kind, Some(table)) }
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
