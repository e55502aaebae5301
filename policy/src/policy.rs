//! A whole policy, checked and indexed for lookups.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::caller::{CodeFile, Program, Signature};
use crate::credential::{Credential, CredentialKind};
use crate::error::{PolicyError, Problem};
use crate::export::Export;
use crate::file::{Approvals, Audit, Callers, Hosts, PolicyFile, Sandbox, Upstream};
use crate::host::{Host, HostPattern, Target};
use crate::host_map::HostMap;
use crate::keywords::{AgentLogins, Other};
use crate::placeholder::{self, Salt};
use crate::presets::{BUILT_IN_HOSTS, HostGroup};
use crate::sql::DatabaseAccount;
use crate::text;
use crate::values::{Inject, Name};

/// A working day, so that an unattended machine locks overnight.
const DEFAULT_LOCK_AFTER: Duration = Duration::from_secs(8 * 3600);

pub struct Policy {
    /// The text as it was applied.
    pub text: String,
    /// Names this text in grants and in the log.
    pub version: String,
    pub other: Other,
    pub agent_logins: AgentLogins,
    pub other_keys: Other,
    /// Whether `hosts.allow` has any host. Only a tunnel shows a client a public certificate.
    pub has_tunnels: bool,
    pub callers: Callers,
    pub approvals: Approvals,
    pub sandbox: Sandbox,
    pub upstream: Upstream,
    pub audit: Audit,
    pub lock_after: Duration,
    credentials: Credentials,
    /// The built-in credentials of agents' logins. They change no host's class.
    logins: Credentials,
    by_placeholder: HashMap<placeholder::Id, Arc<Credential>>,
    hosts: HostMap<Listing>,
}

type Credentials = BTreeMap<Name, Arc<Credential>>;

/// One place where the policy or a preset names a host.
enum Listing {
    Denied,
    Http(Arc<Credential>),
    Ssh(Arc<Credential>),
    Postgres(Arc<Credential>),
    Allowed,
    Read,
    BuiltIn(&'static HostGroup),
    /// Where this credential's service sends clients for downloads and uploads.
    Storage(Name),
}

/// How the policy treats HTTP to a host. Where several apply, the first of these counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HostClass {
    Denied,
    /// A credential is bound to it.
    Credentialed,
    /// It is in `hosts.allow`, and so tunnelled.
    Allowed,
    /// Reads pass: it is built in, in `hosts.read`, or a preset's storage host.
    Readable,
    Unlisted,
}

impl Policy {
    pub fn parse(text: &str, salt: &Salt) -> Result<Self, PolicyError> {
        let file = PolicyFile::parse(text)?;
        let mut credentials = Credentials::new();
        let mut owners_of_variables = HashMap::new();
        for (name, entry) in file.credentials.0 {
            let invalid = |problem: Problem| problem.in_credential(name.as_str(), text);
            let credential = Credential::new(name.clone(), entry, salt).map_err(invalid)?;
            check_variables(&credential, &mut owners_of_variables).map_err(invalid)?;
            credentials.insert(name, Arc::new(credential));
        }
        check_callers(&file.callers, text)?;
        if let Some(export) = &file.audit.export {
            let path = ["audit", "export", "credential"];
            check_export(export, &credentials).map_err(|problem| PolicyError::at(text, &path, problem))?;
        }
        let logins: Credentials =
            Credential::of_agents_logins(salt).into_iter().map(|login| (login.name.clone(), Arc::new(login))).collect();
        let all = credentials.values().chain(logins.values());
        let mut sandbox = file.sandbox;
        let database_ports = database_ports(&credentials);
        sandbox.host_ports.retain(|port| !database_ports.contains(port));
        let text = text::clean(text);
        Ok(Self {
            version: hex::encode(&Sha256::digest(&text)[..6]),
            text,
            other: file.hosts.other.unwrap_or(Other::Ask),
            agent_logins: file.agent_logins.unwrap_or(AgentLogins::Brokered),
            other_keys: file.hosts.other_keys.unwrap_or(Other::Ask),
            has_tunnels: !file.hosts.allow.is_empty(),
            callers: file.callers,
            approvals: file.approvals,
            sandbox,
            upstream: file.upstream,
            audit: file.audit,
            lock_after: file.lock_after.map_or(DEFAULT_LOCK_AFTER, |span| span.0),
            by_placeholder: all.map(|each| (each.placeholder.id, each.clone())).collect(),
            hosts: index_hosts(&credentials, &file.hosts),
            credentials,
            logins,
        })
    }

    pub fn credential(&self, name: &str) -> Option<&Arc<Credential>> {
        self.credentials.get(name)
    }

    pub fn credentials(&self) -> impl Iterator<Item = &Arc<Credential>> {
        self.credentials.values()
    }

    /// Whether the log goes to its collector with this credential. No session may use that, or it could send records
    /// that pass for Garita's.
    pub fn is_for_export(&self, name: &Name) -> bool {
        self.audit.export.as_ref().is_some_and(|export| export.credential.as_ref() == Some(name))
    }

    /// Like `credential`, but it finds the built-in ones of agents' logins too.
    pub fn credential_or_login(&self, name: &str) -> Option<&Arc<Credential>> {
        self.credentials.get(name).or_else(|| self.logins.get(name))
    }

    pub fn logins(&self) -> impl Iterator<Item = &Arc<Credential>> {
        self.logins.values()
    }

    /// The logins whose tokens go to this target.
    pub fn logins_at<'a>(&'a self, target: &'a Target) -> impl Iterator<Item = &'a Arc<Credential>> {
        self.logins().filter(|login| login.http().is_some_and(|http| http.is_bound_to(target)))
    }

    /// The credential of each placeholder that stands in the text, whole or in part.
    pub fn placeholders_in<'a>(&'a self, text: &[u8]) -> impl Iterator<Item = &'a Arc<Credential>> {
        placeholder::ids(text).filter_map(|id| self.by_placeholder.get(id))
    }

    /// The HTTP credentials that are bound to this host, at any port.
    pub fn http_credentials_of<'a>(&'a self, host: &Host) -> impl Iterator<Item = &'a Arc<Credential>> {
        self.hosts.get(host).filter_map(|entry| match &entry.value {
            Listing::Http(credential) => Some(credential),
            _ => None,
        })
    }

    /// The SSH credentials that have an account at this host and port.
    pub fn ssh_credentials_at<'a>(&'a self, target: &Target) -> impl Iterator<Item = &'a Arc<Credential>> {
        self.listings(target).filter_map(|listing| match listing {
            Listing::Ssh(credential) => Some(credential),
            _ => None,
        })
    }

    /// The credentials of every kind whose secrets this target may know.
    pub fn credentials_at<'a>(&'a self, target: &Target) -> impl Iterator<Item = &'a Arc<Credential>> {
        let of_databases = self.listings(target).filter_map(|listing| match listing {
            Listing::Postgres(credential) => Some(credential),
            _ => None,
        });
        self.http_credentials_of(&target.host).chain(self.ssh_credentials_at(target)).chain(of_databases)
    }

    /// The loopback ports at which a credential has a database. A session reaches these only through the gate.
    pub fn database_ports(&self) -> BTreeSet<u16> {
        database_ports(&self.credentials)
    }

    /// The stored accounts at a server on loopback, by any of that address's names.
    pub fn local_databases_at(&self, server: &Target) -> impl Iterator<Item = &Arc<DatabaseAccount>> {
        let accounts = self.credentials.values().flat_map(|credential| credential.database_accounts());
        accounts.filter(|account| account.is_on_loopback() && account.is_at(server))
    }

    pub fn host_class(&self, target: &Target) -> HostClass {
        let classes = self.listings(target).map(|listing| match listing {
            Listing::Denied => HostClass::Denied,
            Listing::Http(_) => HostClass::Credentialed,
            Listing::Allowed => HostClass::Allowed,
            Listing::Read | Listing::BuiltIn(_) | Listing::Storage(_) => HostClass::Readable,
            Listing::Ssh(_) | Listing::Postgres(_) => HostClass::Unlisted,
        });
        classes.min().unwrap_or(HostClass::Unlisted)
    }

    /// Every pattern of the policy and the presets, in no order.
    pub fn host_patterns(&self) -> impl Iterator<Item = HostPattern> {
        self.hosts.patterns()
    }

    pub fn signature_of(&self, program: &Program) -> Signature {
        let trusted = &self.callers.trusted;
        let script_digest = program.script.as_ref().map(|script| script.sha256.as_ref());
        let is_pinned = trusted.iter().any(|entry| {
            entry.sha256.as_ref().is_some_and(|pin| Some(&pin.0) == program.executable.sha256.as_ref())
                && entry.script.as_ref().map(|pin| Some(&pin.0)) == script_digest
        });
        let has_signer = |file: &CodeFile| {
            trusted.iter().filter_map(|entry| entry.signer.as_ref()).any(|key| Some(&key.0) == file.signer.as_ref())
        };
        let has_team = program.team_id.is_some() && trusted.iter().any(|entry| entry.team_id == program.team_id);
        if is_pinned {
            Signature::Pinned
        } else if (has_team || has_signer(&program.executable)) && program.script.iter().all(has_signer) {
            Signature::Signed
        } else {
            Signature::Unsigned
        }
    }

    /// Whether the person's own text names the target, and not only a built-in list.
    pub(crate) fn names(&self, target: &Target) -> bool {
        let token_urls = self.credentials().filter_map(|credential| credential.mint()?.token_url.as_deref());
        self.listings(target).any(|listing| match listing {
            Listing::Http(_) | Listing::Ssh(_) | Listing::Postgres(_) | Listing::Allowed => true,
            // One answer to a card puts a site here, and its owner chooses its address. Only TLS shows who is there.
            Listing::Read => target.port == 443 || target.host.evident_ip().is_some(),
            _ => false,
        }) || token_urls.filter_map(Target::of_https_url).any(|endpoint| endpoint == *target)
    }

    /// Whether a list lets every session read from the target, even if a credential is bound there too.
    pub(crate) fn is_open_to_reads(&self, target: &Target) -> bool {
        self.listings(target).any(|listing| {
            matches!(listing, Listing::Allowed | Listing::Read | Listing::BuiltIn(_) | Listing::Storage(_))
        })
    }

    pub fn built_in_group(&self, target: &Target) -> Option<&'static HostGroup> {
        self.listings(target).find_map(|listing| match listing {
            Listing::BuiltIn(group) => Some(*group),
            _ => None,
        })
    }

    /// The credentials whose presets have the target among their storage hosts.
    pub(crate) fn credentials_storing_at<'a>(&'a self, target: &Target) -> impl Iterator<Item = &'a Name> {
        self.listings(target).filter_map(|listing| match listing {
            Listing::Storage(name) => Some(name),
            _ => None,
        })
    }

    fn listings<'a>(&'a self, target: &Target) -> impl Iterator<Item = &'a Listing> {
        let port = target.port;
        let covering = self.hosts.get(&target.host).filter(move |entry| match (entry.port, &entry.value) {
            (Some(given), _) => port == given,
            (None, Listing::Denied) => true,
            (None, Listing::Ssh(_)) => port == 22,
            (None, Listing::Postgres(_)) => port == DatabaseAccount::DEFAULT_PORT,
            (None, Listing::Http(_)) => port == 443,
            (None, Listing::Allowed | Listing::Read | Listing::BuiltIn(_) | Listing::Storage(_)) => {
                matches!(port, 443 | 80)
            }
        });
        covering.map(|entry| &entry.value)
    }
}

fn index_hosts(credentials: &Credentials, hosts: &Hosts) -> HostMap<Listing> {
    let mut index = HostMap::new();
    for credential in credentials.values() {
        match &credential.kind {
            CredentialKind::Http(http) => {
                index.insert_all(&http.hosts, || Listing::Http(credential.clone()));
                index.insert_all(http.preset.storage_hosts.iter(), || Listing::Storage(credential.name.clone()));
            }
            CredentialKind::Ssh(accounts) => {
                index.insert_all(accounts.iter().map(|account| &account.host), || Listing::Ssh(credential.clone()));
            }
            CredentialKind::Postgres(postgres) => {
                let hosts: Vec<_> =
                    postgres.accounts.iter().map(|account| HostPattern::from(&account.target)).collect();
                index.insert_all(&hosts, || Listing::Postgres(credential.clone()));
            }
            CredentialKind::Signing => {}
        }
    }
    index.insert_all(hosts.deny.iter(), || Listing::Denied);
    index.insert_all(hosts.allow.iter(), || Listing::Allowed);
    index.insert_all(hosts.read.iter(), || Listing::Read);
    for group in BUILT_IN_HOSTS.iter() {
        index.insert_all(group.hosts.iter(), || Listing::BuiltIn(group));
    }
    index
}

/// `owners` has the variables of the credentials that stand before this one.
fn database_ports(credentials: &Credentials) -> BTreeSet<u16> {
    let accounts = credentials.values().flat_map(|credential| credential.database_accounts());
    accounts.filter(|account| account.is_on_loopback()).map(|account| account.target.port).collect()
}

fn check_variables(credential: &Credential, owners: &mut HashMap<String, Name>) -> Result<(), Problem> {
    let name = &credential.name;
    for variable in credential.variables() {
        if let Some(other) = owners.insert(variable.0.clone(), name.clone()).filter(|other| other != name) {
            let problem = format!("`{other}` and `{name}` both use {}; give one of them another `env`", variable.0);
            return Err(Problem::at(&["env"], problem));
        }
    }
    Ok(())
}

fn check_export(export: &Export, credentials: &Credentials) -> Result<(), String> {
    let Some(name) = &export.credential else { return Ok(()) };
    let target = &export.otlp.target;
    let credential = credentials.get(name).ok_or_else(|| format!("there is no credential `{name}`"))?;
    if !export.otlp.is_tls {
        return Err(format!("the credential `{name}` is never sent over plain HTTP"));
    }
    let Some(http) = credential.http().filter(|http| http.is_bound_to(target)) else {
        return Err(format!("the credential `{name}` does not have {} among its hosts", export.otlp.authority()));
    };
    if !matches!(http.inject[0], Inject::Bearer | Inject::Basic(_) | Inject::Header(_)) {
        return Err(format!("the credential `{name}` must be injected as bearer, basic:USER or header:NAME"));
    }
    if http.mint.is_some() || credential.from.is_some() {
        return Err(format!("the credential `{name}` must have a stored secret, with no `mint` and no `from`"));
    }
    Ok(())
}

fn check_callers(callers: &Callers, text: &str) -> Result<(), PolicyError> {
    for (index, entry) in callers.trusted.iter().enumerate() {
        let kinds = [entry.sha256.is_some(), entry.signer.is_some(), entry.team_id.is_some()];
        let has_one_kind = kinds.iter().filter(|is_given| **is_given).count() == 1;
        if !has_one_kind || (entry.script.is_some() && entry.sha256.is_none()) {
            return Err(PolicyError::at(
                text,
                &["callers", "trusted", &index.to_string()],
                "callers.trusted: an entry is one of `sha256` (with `script` for an interpreter), `signer`, `team_id`",
            ));
        }
    }
    Ok(())
}
