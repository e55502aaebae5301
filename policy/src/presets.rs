//! What Garita knows about services and agents. The facts are data, under `presets/`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::file::{List, Rule};
use crate::host::HostPattern;
use crate::words::{EnvName, Inject};

pub static SERVICES: LazyLock<BTreeMap<String, Service>> =
    LazyLock::new(|| load(include_str!("../presets/services.yaml")));
pub static AGENTS: LazyLock<Vec<Agent>> = LazyLock::new(|| load(include_str!("../presets/agents.yaml")));
/// Hosts that need no card and no credential: package registries and the agents' own APIs.
pub static ALLOWED_HOSTS: LazyLock<Vec<HostPattern>> = LazyLock::new(|| load(include_str!("../presets/hosts.yaml")));

fn load<T: DeserializeOwned>(yaml: &str) -> T {
    serde_yaml::from_str(yaml).expect("a test loads every preset")
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Service {
    pub title: String,
    /// The service's own pages that the entry was checked against.
    pub sources: List<String>,
    pub hosts: List<HostPattern>,
    /// Where the service sends clients for downloads and uploads that need no credential.
    pub storage_hosts: List<HostPattern>,
    pub inject: List<Inject>,
    pub env: List<EnvName>,
    /// Further variables that clients need. `{placeholder}` and `{host}` stand for the credential's.
    pub extra_env: BTreeMap<String, String>,
    /// The same for clients that read only a file: the variable that names it, and its text.
    pub files: BTreeMap<String, String>,
    pub shape: Shape,
    /// Beginnings that mark a real token as this service's.
    pub prefixes: List<String>,
    /// Calls that change nothing although their method says otherwise.
    pub harmless: List<Rule>,
    /// GraphQL endpoints whose path does not end in `/graphql`.
    pub graphql: List<Rule>,
    pub ask: List<Rule>,
    /// GraphQL fields that hold secrets, so that even a query for one asks.
    pub ask_fields: List<String>,
    pub deny: List<Rule>,
    /// API operations that change nothing. Here and below, a last `*` stands for any ending.
    pub harmless_calls: List<String>,
    /// GraphQL mutations and API operations that are refused.
    pub deny_calls: List<String>,
    pub git: Option<Git>,
}

/// What clients expect a token to look like.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Shape {
    pub prefix: String,
    pub length: usize,
}

impl Default for Shape {
    fn default() -> Self {
        Self { prefix: String::new(), length: 38 }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Git {
    /// Absent for a service that everyone hosts themselves.
    pub host: Option<HostPattern>,
    /// The user name that goes with a token in Basic authentication.
    pub user: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    pub name: String,
    /// Its executable's or script's file name.
    pub command: String,
    /// Parts of a path that mark an installation of it.
    pub installed_under: List<String>,
    /// Hosts that it reads from as it starts.
    pub side_hosts: List<HostPattern>,
    /// Hosts that it reports to, which are refused without a card.
    pub telemetry: List<HostPattern>,
}

/// The known agent that a program's path suggests. A name is no proof, so this never approves a session.
pub fn agent_at(path: &Path) -> Option<&'static Agent> {
    let text = path.to_string_lossy();
    AGENTS.iter().find(|agent| {
        path.file_name().is_some_and(|name| name == agent.command.as_str())
            || agent.installed_under.iter().any(|part| text.contains(part))
    })
}

/// The service whose tokens begin as this value does, by the longest such beginning.
pub fn service_of_token(value: &str) -> Option<&'static str> {
    let prefixes =
        SERVICES.iter().flat_map(|(name, service)| service.prefixes.iter().map(move |prefix| (name, prefix)));
    let matching = prefixes.filter(|(_, prefix)| value.strip_prefix(*prefix).is_some_and(|rest| rest.len() >= 16));
    matching.max_by_key(|(_, prefix)| prefix.len()).map(|(name, _)| name.as_str())
}
