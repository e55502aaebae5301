//! The functions that a statement names: those that a rollback does not undo, and those that it must not undo.

use garita_policy::{ObjectName, SqlConcern};

use super::findings::Findings;
use super::lexer::{Kind, Token};
use super::reader::Reader;

/// The server is asked about each. A table has at most 1,600 columns.
const MAX_NAMES: usize = 10_000;
/// These act outside the transaction, even a read-only one. A `*` stands for the rest of a name.
const IRREVERSIBLE: &str = "pg_terminate_backend pg_cancel_backend pg_reload_conf pg_rotate_logfile* pg_promote \
    pg_switch_wal pg_create_* pg_drop_replication_slot pg_copy_* pg_backup_* pg_start_backup pg_stop_backup \
    pg_wal_replay_* pg_replication_origin_* pg_replication_slot_advance pg_sync_replication_slots pg_logical_* \
    pg_stat_reset* pg_stat_statements_reset pg_read_file* pg_read_binary_file pg_ls_* pg_stat_file pg_file_* \
    pg_logdir_ls pg_log_* lo_import lo_export dblink* heap_force_* pg_truncate_visibility_map brin_summarize_* \
    brin_desummarize_range gin_clean_pending_list pg_background_* http http_get http_post http_put http_patch \
    http_delete http_head";
/// Views whose names begin as some of those do.
const VIEWS: &str = "pg_file_settings pg_replication_origin_status";
/// These take a query, or the name of a table or cursor, as text.
const RUNS_TEXT: &str = "query_to_xml* cursor_to_xml table_to_xml* schema_to_xml* database_to_xml* ts_stat \
    ts_rewrite crosstab* connectby xpath_table";
/// These write, or do what a rollback would silently take back.
const WRITES: &str = "nextval setval pg_notify lo_create lo_creat lo_unlink lo_put lo_from_bytea lowrite lo_truncate* \
    pg_advisory_xact_lock* pg_try_advisory_xact_lock* pg_export_snapshot";
/// What these do must outlast the statement, and changes no data.
const FOR_THE_SESSION: &str = "set_config pg_export_snapshot pg_advisory_xact_lock pg_advisory_xact_lock_shared \
    pg_try_advisory_xact_lock pg_try_advisory_xact_lock_shared";
/// Keywords that take parentheses, and the commonest built-in functions.
const USUAL: &str = "select from where and or not in as on by any all exists values join using over filter array \
    row cast coalesce nullif count sum min max avg lower upper length now";

fn is_listed(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed.strip_suffix('*').map_or(listed == name, |start| name.starts_with(start)))
}

/// Notes each function that the tokens may call.
pub fn scan(tokens: &[Token], findings: &mut Findings) {
    for (index, token) in tokens.iter().enumerate() {
        if token.kind == Kind::EscapedName {
            findings.not_understood("it has a name with Unicode escapes");
        }
        let has_arguments = tokens.get(index + 1).is_some_and(|next| next.is("("));
        // The server also reads `x.f` as `f(x)`.
        let is_after_dot = index > 0 && tokens[index - 1].is(".");
        if (has_arguments || is_after_dot)
            && let Some(name) = token.name()
        {
            findings.calls_functions |= has_arguments && !is_listed(USUAL, &name);
            let is_column_default = name == "nextval" && tokens[0].is_any(&["create", "alter"]);
            if !is_column_default && !findings.possible_functions.contains(&name) {
                note_built_in(&name, findings);
                findings.possible_functions.insert(name);
            }
        }
        if findings.possible_functions.len() > MAX_NAMES {
            return findings.not_understood("it has too many different names");
        }
    }
}

fn note_built_in(name: &str, findings: &mut Findings) {
    if is_listed(IRREVERSIBLE, name) && !is_listed(VIEWS, name) {
        findings.raise(SqlConcern::Irreversible(format!("{name} acts outside the transaction")));
    } else if is_listed(RUNS_TEXT, name) {
        findings.not_understood(format!("{name} runs SQL that is given to it as text"));
    } else if name == "set_config" {
        findings.not_understood("set_config may change any setting here");
    } else if !is_listed(WRITES, name) {
        return;
    }
    findings.add("CALL", Some(ObjectName { schema: None, name: name.into() }));
}

/// A `SELECT` of nothing but functions for the session, with constants and parameters for their arguments.
#[derive(Default)]
pub struct SessionCalls<'a> {
    /// Where `pg_catalog.` must be put in, so that no name can mean one of the database's own.
    pub unqualified: Vec<usize>,
    /// The name and, if it is a plain string, the value of each setting that is changed.
    pub settings: Vec<(&'a str, Option<&'a str>)>,
    /// The numbers of the parameters that name further settings.
    pub bound_settings: Vec<usize>,
}

/// The reader stands after `SELECT`.
pub fn session_calls(mut reader: Reader<'_>) -> Option<SessionCalls<'_>> {
    let mut calls = SessionCalls::default();
    let mut has_session_function = false;
    while !reader.rest.is_empty() {
        if reader.accept(&["as"]) {
            reader.name()?;
            continue;
        }
        let is_type = reader.accept(&[":", ":"]);
        let is_qualified = reader.accept(&["pg_catalog", "."]);
        let token = reader.advance()?;
        let is_constant = matches!(token.kind, Kind::String | Kind::Number | Kind::Parameter)
            || token.is_any(&["(", ")", ",", "true", "false", "null"])
            || (token.is("-") && reader.rest.first().is_some_and(|next| next.kind == Kind::Number));
        // The grammar itself binds these types to the built-in ones.
        let is_keyword_type = token.is_any(&["bigint", "integer", "int", "boolean", "varchar"]);
        if !is_qualified && (if is_type { is_keyword_type } else { is_constant }) {
            continue;
        }
        let name = token.name()?;
        let is_function = !is_type && reader.sees(&["("]);
        if is_function && is_listed(FOR_THE_SESSION, &name) {
            has_session_function = true;
        } else if !is_listed(if is_function { "hashtext hashtextextended" } else { "text int4 int8 bool" }, &name)
            || !(is_function || is_type)
        {
            return None;
        }
        if name == "set_config" {
            calls.add_setting(reader.rest)?;
        }
        if !is_qualified {
            calls.unqualified.push(token.start as usize);
        }
    }
    has_session_function.then_some(calls)
}

impl<'a> SessionCalls<'a> {
    fn add_setting(&mut self, arguments: &[Token<'a>]) -> Option<()> {
        let [_, name, comma, value, after, ..] = arguments else { return None };
        if !comma.is(",") {
            return None;
        }
        if name.kind == Kind::Parameter {
            self.bound_settings.push(name.text[1..].parse().ok()?);
        } else {
            self.settings.push((name.plain_string()?, value.plain_string().filter(|_| after.is(","))));
        }
        Some(())
    }
}
