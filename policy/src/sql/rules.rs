//! `KIND table` rules, such as `INSERT public.events`, `UPDATE|DELETE audit.*` or `DROP *`.

use std::fmt;
use std::str::FromStr;

use super::action::SqlOperation;

/// The first word of every kind of operation. A rule with any other could never match.
const KINDS: &str = "SELECT INSERT UPDATE DELETE MERGE COPY TRUNCATE CREATE ALTER DROP CALL DO LOCK DECLARE GRANT \
                     REVOKE COMMENT NOTIFY LISTEN SET VACUUM ANALYZE REINDEX CLUSTER REFRESH CHECKPOINT";

#[derive(Clone, Debug)]
pub(crate) struct SqlRule {
    text: String,
    /// Any kind, where it is empty.
    kinds: Vec<String>,
    /// Any schema, where there is none.
    schema: Option<String>,
    name: String,
}

impl SqlRule {
    /// For `allow` and `only`: the operation is surely one that the rule means.
    pub fn permits(&self, operation: &SqlOperation, verb: &str) -> bool {
        // `COPY events` lets rows be copied in, and does not let the functions of the same statement be called.
        let has_kind = self.has_kind(&operation.kind) || (operation.changes_rows() && self.is_for_bulk_verb(verb));
        has_kind && self.has_object(operation, |pattern, name| name.is_some_and(|name| glob_matches(pattern, name)))
    }

    /// For `deny` and `ask`: the operation may be one that the rule means.
    pub fn forbids(&self, operation: &SqlOperation, verb: &str) -> bool {
        let may_match = |pattern: &str, name: Option<&str>| {
            name.is_none_or(|name| glob_matches(&pattern.to_lowercase(), &name.to_lowercase()))
        };
        (self.has_kind(&operation.kind) || self.is_for_bulk_verb(verb)) && self.has_object(operation, may_match)
    }

    fn has_kind(&self, kind: &str) -> bool {
        let begins_kind =
            |own: &String| kind.strip_prefix(own.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '));
        self.kinds.is_empty() || self.kinds.iter().any(begins_kind)
    }

    /// These two statements count as the inserts, updates and deletes that they make, and under their own names too.
    fn is_for_bulk_verb(&self, verb: &str) -> bool {
        matches!(verb, "COPY" | "MERGE") && self.has_kind(verb)
    }

    fn has_object(&self, operation: &SqlOperation, matches: impl Fn(&str, Option<&str>) -> bool) -> bool {
        let Some(object) = &operation.object else { return self.schema.is_none() && self.name == "*" };
        self.schema.as_ref().is_none_or(|schema| matches(schema, object.schema.as_deref()))
            && matches(&self.name, Some(&object.name))
    }
}

fn glob_matches(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((before, after)) => name.strip_prefix(before).is_some_and(|rest| rest.ends_with(after)),
        None => name == pattern,
    }
}

impl FromStr for SqlRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || {
            format!("`{text}` is not a rule for SQL: write a kind or *, then a table, as in \"INSERT public.events\"")
        };
        let (kinds, object) = text.trim().rsplit_once(char::is_whitespace).ok_or_else(invalid)?;
        let mut kinds: Vec<String> = kinds
            .split('|')
            .map(|kind| kind.split_whitespace().collect::<Vec<_>>().join(" ").to_ascii_uppercase())
            .collect();
        if kinds == ["*"] {
            kinds.clear();
        }
        if let Some(unknown) = kinds.iter().find(|kind| !is_kind(kind)) {
            return Err(format!("`{unknown}` in `{text}` is no kind of statement; the kinds are {KINDS}"));
        }
        let object = object.replace('"', "");
        let (schema, name) = match object.split_once('.') {
            Some((schema, name)) => (Some(schema), name),
            None => (None, object.as_str()),
        };
        let is_pattern = |part: &str| !part.is_empty() && !part.contains(['.', '/']) && part.matches('*').count() < 2;
        if !is_pattern(name) || !schema.is_none_or(is_pattern) {
            return Err(invalid());
        }
        let schema = schema.filter(|schema| *schema != "*").map(Into::into);
        Ok(Self { text: text.into(), kinds, schema, name: name.into() })
    }
}

/// Only a few kinds have a second word. `DELETE FROM`, for one, would never match.
fn is_kind(kind: &str) -> bool {
    match kind.split_once(' ') {
        Some((first, _)) => matches!(first, "CREATE" | "ALTER" | "DROP" | "SET"),
        None => KINDS.split(' ').any(|known| known == kind),
    }
}

impl fmt::Display for SqlRule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::ObjectName;

    #[test]
    fn a_rule_permits_only_what_it_surely_means_and_forbids_what_it_may_mean() {
        for (rule, kind, schema, name, expected) in [
            ("insert public.events", "INSERT", Some("public"), "events", (true, true)),
            ("INSERT public.events", "INSERT", None, "events", (false, true)),
            ("INSERT public.events", "INSERT", Some("public"), "Events", (false, true)),
            ("INSERT public.events", "INSERT", Some("other"), "events", (false, false)),
            ("INSERT events", "UPDATE", Some("public"), "events", (false, false)),
            ("UPDATE|DELETE tmp_*", "DELETE", Some("other"), "tmp_1", (true, true)),
            ("DROP *", "DROP TABLE", None, "events", (true, true)),
            ("CREATE INDEX *", "CREATE TRIGGER", None, "events", (false, false)),
        ] {
            let object = ObjectName { schema: schema.map(Into::into), name: name.into() };
            let operation = SqlOperation::new(kind, Some(object));
            let rule: SqlRule = rule.parse().unwrap();
            assert_eq!((rule.permits(&operation, kind), rule.forbids(&operation, kind)), expected, "{rule}");
        }
        for never_matches in ["DROP", "POST /v1/x", "DELETE FROM events", "INSERT a.b.c", "DELETE /events"] {
            assert!(never_matches.parse::<SqlRule>().is_err(), "{never_matches}");
        }
    }
}
