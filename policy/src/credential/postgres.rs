//! A database's password: the accounts that it logs in to, and the rules for statements there.

use std::sync::Arc;

use crate::error::Problem;
use crate::file::{CredentialEntry, RuleLists};
use crate::sql::{DatabaseAccount, SqlRule};
use crate::values::EnvName;

pub struct PostgresCredential {
    /// Never empty. The variables hold the URL of the first.
    pub accounts: Vec<Arc<DatabaseAccount>>,
    pub env: Vec<EnvName>,
    pub(crate) rules: RuleLists<SqlRule>,
}

impl PostgresCredential {
    pub const USUAL_VARIABLE: &str = "DATABASE_URL";

    pub(super) fn new(entry: CredentialEntry) -> Result<Self, Problem> {
        let has_other_keys = entry.service.is_some()
            || !entry.hosts.is_empty()
            || !entry.inject.is_empty()
            || entry.prefix.is_some()
            || !entry.deny_except.is_empty()
            || entry.mint.is_some()
            || !entry.ssh.is_empty()
            || entry.sign.is_some();
        if has_other_keys {
            return Err("a `postgres` credential takes only `env`, `approve`, `rate`, `from` and rules besides".into());
        }
        Ok(Self {
            rules: entry.parse_rules()?,
            accounts: entry.postgres.0.into_iter().map(Arc::new).collect(),
            env: if entry.env.is_empty() { vec![EnvName(Self::USUAL_VARIABLE.into())] } else { entry.env.0 },
        })
    }
}
