//! Finds the database's own functions that notify, change a setting, take a lock or fill a temporary table.
//!
//! The server allows all that in read-only mode, and the guard's rollback would then undo it without a word. No query
//! shows that it has happened, so this goes by the functions' source. A mistake costs a card or the effect, and can
//! never let a write through.

use super::connection::Session;
use super::names::array_of;
use crate::link::Ended;
use crate::sql::Statement;

const MAX_KNOWN_NAMES: usize = 4096;
/// Gives those of the names whose function, or one that it calls at any depth, matches. Only a volatile function is
/// meant to have an effect. The numbers are explained at `LOOK_UP`.
const FIND: &str = "\
    WITH RECURSIVE reached (name, source) AS ( \
        SELECT n, pg_catalog.concat(pg_catalog.lower(n::pg_catalog.text), '(') COLLATE pg_catalog.default \
        FROM pg_catalog.unnest($1::pg_catalog.name[]) n \
    UNION SELECT r.name, pg_catalog.regexp_replace( \
            pg_catalog.lower(pg_catalog.pg_get_functiondef(p.oid)), $2::pg_catalog.text, ' ', 'g') \
        FROM reached r, pg_catalog.pg_proc p \
        WHERE p.oid OPERATOR(pg_catalog.>=) '16384' AND p.prolang OPERATOR(pg_catalog.>) '13' \
        AND p.provolatile OPERATOR(pg_catalog.=) 'v' \
        AND pg_catalog.lower(p.proname::pg_catalog.text) OPERATOR(pg_catalog.=) ANY (ARRAY( \
            SELECT m[1] FROM pg_catalog.regexp_matches(r.source, $3::pg_catalog.text, 'g') m))) \
    SELECT DISTINCT 'function', '', r.name FROM reached r \
    WHERE r.source OPERATOR(pg_catalog.~) $4::pg_catalog.text OR EXISTS ( \
        SELECT FROM pg_catalog.pg_class c, pg_catalog.regexp_matches(r.source, $5::pg_catalog.text, 'g') m \
        WHERE pg_catalog.pg_my_temp_schema() OPERATOR(pg_catalog.<>) '0' \
        AND c.relnamespace OPERATOR(pg_catalog.=) pg_catalog.pg_my_temp_schema() \
        AND pg_catalog.lower(c.relname::pg_catalog.text) OPERATOR(pg_catalog.=) m[1])";
const COMMENT: &str = r"--[^\n]*|/\*(?:[^*]|\*+[^*/])*\*+/";
const CALLED_NAME: &str = r#"([\w$]+)"?\s*\("#;
/// A call, or a statement at a place where one can begin. The `SET` of an `UPDATE` stands at no such place.
const EFFECT: &str = concat!(
    r"\m(pg_notify|set_config|pg_(try_)?advisory_xact_lock(_shared)?)\s*\(|",
    r"([;'$]|\m(begin|then|else|loop)\M)\s*(notify|listen|unlisten|set|reset|lock)\s",
);
const CHANGED_TABLE: &str = r#"\m(?:into|update|delete\s+from)\s+(?:pg_temp\.)?"?(\w+)"#;

impl Session {
    /// Whether this read has to run as a write. That is so too if the batch has failed, and then nothing runs.
    pub(super) async fn has_lasting_effect(&mut self, statement: &Statement) -> Result<bool, Ended> {
        if statement.effect.verb == "EXPLAIN" {
            return Ok(false);
        }
        let names = &statement.possible_functions;
        if !names.iter().all(|name| self.lasting_effects.contains_key(name)) {
            let mut values = vec![array_of(names.iter())];
            values.extend([COMMENT, CALLED_NAME, EFFECT, CHANGED_TABLE].map(String::from));
            let Some(found) = self.ask_server(FIND, &values).await? else { return Ok(true) };
            if self.lasting_effects.len() > MAX_KNOWN_NAMES {
                self.lasting_effects.clear();
            }
            self.lasting_effects.extend(names.iter().map(|name| (name.clone(), found.has_function(name))));
        }
        Ok(names.iter().any(|name| self.lasting_effects[name]))
    }
}
