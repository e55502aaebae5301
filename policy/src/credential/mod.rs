//! One credential of a policy, merged with its preset and checked.

mod http;
mod login;
mod mint;
mod postgres;
mod secret_form;
#[cfg(test)]
mod tests;

use std::sync::{Arc, LazyLock};

use sha2::{Digest, Sha256};

pub use http::HttpCredential;
pub use login::{LoginPart, LoginSource};
pub use postgres::PostgresCredential;
pub use secret_form::{AwsKeys, SecretProblem};

use crate::command_rule::CommandRule;
use crate::error::Problem;
use crate::file::{CredentialEntry, Mint};
use crate::host::Target;
use crate::keywords::Approve;
use crate::placeholder::{Placeholder, Salt};
use crate::presets::{SERVICES, Service};
use crate::sql::DatabaseAccount;
use crate::values::{EnvName, Name, Rate, SshAccount};

pub struct Credential {
    pub name: Name,
    pub placeholder: Placeholder,
    pub approve: Approve,
    pub rate: Option<Rate>,
    /// A command that prints the secret.
    pub from: Option<Vec<String>>,
    /// Present where the secret is in an agent's own login file.
    pub login: Option<LoginSource>,
    pub kind: CredentialKind,
    /// A digest of its entry, less the `allow` rules. Its lasting grants end when this changes.
    pub terms: [u8; 32],
    /// The `allow` rules of an SSH key.
    pub(crate) allowed_commands: Vec<CommandRule>,
}

pub enum CredentialKind {
    /// A token that goes into HTTPS requests.
    Http(Box<HttpCredential>),
    /// A private key, with the accounts that it logs in to.
    Ssh(Vec<SshAccount>),
    /// A private key that signs git commits and tags.
    Signing,
    /// The password of a database's role.
    Postgres(Box<PostgresCredential>),
}

impl Credential {
    pub(crate) fn new(name: Name, mut entry: CredentialEntry, salt: &Salt) -> Result<Self, Problem> {
        let preset = preset_of(&entry)?;
        check(&entry)?;
        let placeholder = Placeholder::new(salt, &name, &preset.shape, entry.prefix.as_deref());
        let terms = terms_of(&mut entry);
        let mut allowed_commands = Vec::new();
        let approve = entry.approve;
        let rate = entry.rate;
        let from = entry.from.take();
        let (kind, usual_approve) = if !entry.postgres.is_empty() {
            (CredentialKind::Postgres(Box::new(PostgresCredential::new(entry)?)), Approve::Writes)
        } else if entry.sign.is_some() {
            if entry.has_http_keys() || !entry.ssh.is_empty() || !entry.allow.is_empty() {
                return Err("a `sign` credential takes only `approve`, `rate` and `from` besides".into());
            }
            // A rebase signs every commit, so a card for each would be unusable.
            (CredentialKind::Signing, Approve::Session)
        } else if entry.ssh.is_empty() {
            (CredentialKind::Http(Box::new(HttpCredential::new(entry, preset)?)), Approve::Writes)
        } else if entry.has_http_keys() {
            return Err("an `ssh` credential takes only `allow`, `approve`, `rate` and `from` besides".into());
        } else {
            allowed_commands = entry.parse_rules()?.allow;
            (CredentialKind::Ssh(entry.ssh.0), Approve::Writes)
        };
        let approve = approve.unwrap_or(usual_approve);
        Ok(Self { name, placeholder, approve, rate, from, login: None, kind, terms, allowed_commands })
    }

    pub fn http(&self) -> Option<&HttpCredential> {
        match &self.kind {
            CredentialKind::Http(http) => Some(http),
            _ => None,
        }
    }

    /// Empty for any other kind of credential.
    pub fn ssh_accounts(&self) -> &[SshAccount] {
        match &self.kind {
            CredentialKind::Ssh(accounts) => accounts,
            _ => &[],
        }
    }

    pub fn postgres(&self) -> Option<&PostgresCredential> {
        match &self.kind {
            CredentialKind::Postgres(postgres) => Some(postgres),
            _ => None,
        }
    }

    /// Empty for any other kind of credential.
    pub fn database_accounts(&self) -> &[Arc<DatabaseAccount>] {
        self.postgres().map_or(&[], |postgres| &postgres.accounts)
    }

    /// Whether some reads of a database pass only by a rule, which may name their tables' schema.
    pub fn limits_sql_reads(&self) -> bool {
        let allows_some =
            |postgres: &PostgresCredential| self.approve == Approve::Call && !postgres.rules.allow.is_empty();
        self.postgres().is_some_and(|postgres| postgres.rules.only.is_some() || allows_some(postgres))
    }

    /// The variables that carry its placeholder.
    pub fn variables(&self) -> &[EnvName] {
        match &self.kind {
            CredentialKind::Http(http) => &http.env,
            CredentialKind::Postgres(postgres) => &postgres.env,
            CredentialKind::Ssh(_) | CredentialKind::Signing => &[],
        }
    }

    /// Whether its secret is an SSH private key, and not a token.
    pub fn is_private_key(&self) -> bool {
        matches!(self.kind, CredentialKind::Ssh(_) | CredentialKind::Signing)
    }

    pub fn mint(&self) -> Option<&Mint> {
        self.http()?.mint.as_ref()
    }

    /// Whether an `allow` rule is what spares this SSH command its card.
    pub fn allows_command(&self, command: &str) -> bool {
        self.approve != Approve::Session && self.allowed_commands.iter().any(|rule| rule.matches(command))
    }

    pub fn logs_in_as(&self, user: &str, target: &Target) -> bool {
        self.ssh_accounts().iter().any(|account| account.user == user && account.host.matches(target, 22))
    }

    /// Its hosts, its accounts or what it signs, for a person to read.
    pub fn destinations(&self) -> Vec<String> {
        match &self.kind {
            CredentialKind::Http(http) => http.hosts.iter().map(ToString::to_string).collect(),
            CredentialKind::Ssh(accounts) => accounts.iter().map(ToString::to_string).collect(),
            CredentialKind::Signing => vec!["git commits and tags".into()],
            CredentialKind::Postgres(postgres) => postgres.accounts.iter().map(ToString::to_string).collect(),
        }
    }
}

fn terms_of(entry: &mut CredentialEntry) -> [u8; 32] {
    let allow = std::mem::take(&mut entry.allow);
    let terms = Sha256::digest(format!("{entry:?}")).into();
    entry.allow = allow;
    terms
}

/// An empty preset where the entry names no service.
fn preset_of(entry: &CredentialEntry) -> Result<&'static Service, Problem> {
    static NO_PRESET: LazyLock<Service> = LazyLock::new(Service::default);
    let Some(service) = &entry.service else { return Ok(&NO_PRESET) };
    let unknown = || Problem::at(&["service"], format!("there is no preset `{service}`; `garita presets` lists them"));
    SERVICES.get(service.as_str()).ok_or_else(unknown)
}

/// Checks the keys that are read before the credential's kind is known.
fn check(entry: &CredentialEntry) -> Result<(), Problem> {
    if entry.from.as_ref().is_some_and(Vec::is_empty) {
        return Err(Problem::at(&["from"], "`from` needs a command"));
    }
    let is_prefix_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if entry.prefix.as_ref().is_some_and(|prefix| prefix.len() > 32 || !prefix.bytes().all(is_prefix_byte)) {
        return Err(Problem::at(&["prefix"], "`prefix` takes up to 32 letters, digits, dots, dashes and underscores"));
    }
    Ok(())
}
