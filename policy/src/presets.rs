//! What Garita knows about services and agents. The facts are data, under `presets/`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use crate::file::{List, Rule};
use crate::host::HostPattern;
use crate::rules::{Case, Rules};
use crate::values::{EnvName, Inject};

pub static SERVICES: LazyLock<BTreeMap<String, Service>> =
    LazyLock::new(|| load(include_str!("../presets/services.yaml")));
pub static AGENTS: LazyLock<Vec<Agent>> = LazyLock::new(|| load(include_str!("../presets/agents.yaml")));
/// Hosts whose reads need no card: package registries, documentation sites and the agents' own APIs.
pub static BUILT_IN_HOSTS: LazyLock<Vec<HostGroup>> = LazyLock::new(|| load(include_str!("../presets/hosts.yaml")));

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
    /// A field of a form that is a place for the secret too.
    pub body_field: Option<BodyField>,
    pub env: List<EnvName>,
    /// Further variables that clients need. `{name}`, `{placeholder}` and `{host}` stand for the credential's.
    pub extra_env: BTreeMap<String, String>,
    /// The same for clients that read only files: a variable that lists a file for each credential, and that file's text.
    pub files: BTreeMap<String, String>,
    /// A variable that can name only one file, and the line which that file has for each credential's hosts.
    pub lines: BTreeMap<String, String>,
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
    /// Secrets in the replies to calls that are too common to ask about.
    pub mask: Vec<MaskedFields>,
    /// API operations that change nothing. Here and below, a last `*` stands for any ending.
    pub harmless_calls: List<String>,
    /// GraphQL mutations and API operations that are refused.
    pub deny_calls: List<String>,
    pub git: Option<Git>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MaskedFields {
    /// Keys of a JSON reply, at any depth.
    pub fields: List<String>,
    /// The requests whose replies hold them.
    pub at: List<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BodyField {
    pub name: String,
    /// The requests whose forms may have it.
    #[serde(deserialize_with = "exact_rules")]
    pub(crate) at: Rules,
}

/// The built-in hosts of one service.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HostGroup {
    pub hosts: List<HostPattern>,
    /// The calls of a model's API that go by a key, and so pass with the agent's own. The service's websites go by
    /// cookies and ignore a key, so there it proves nothing.
    #[serde(default, deserialize_with = "exact_rules")]
    pub(crate) model_api: Rules,
    /// Query parameters that hold a key here, though their names do not say so.
    #[serde(default)]
    pub key_parameters: List<String>,
    /// Calls that count as reads although their method says otherwise.
    #[serde(default, deserialize_with = "exact_rules")]
    pub(crate) harmless: Rules,
    /// Where OAuth grants are traded for tokens.
    #[serde(default, deserialize_with = "exact_rules")]
    pub(crate) token_endpoints: Rules,
}

fn exact_rules<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Rules, D::Error> {
    Ok(Rules::new(List::<Rule>::deserialize(deserializer)?.iter(), Case::Exact))
}

/// What clients expect a token to look like.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Shape {
    pub prefix: String,
    pub length: usize,
    /// The placeholder never takes its token's prefix, because clients would then read more into it.
    pub fixed: bool,
    /// Clients take only hex digits after the prefix.
    pub hex: bool,
}

impl Default for Shape {
    fn default() -> Self {
        Self { prefix: String::new(), length: 38, fixed: false, hex: false }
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
    /// What it tries unasked as it starts, in the report's words. The summary of `run` leaves out refusals of these.
    #[serde(default)]
    pub tried_at_start: Vec<String>,
    pub login: Option<AgentLogin>,
}

/// How an agent logs in to a subscription, and what it does with that login.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AgentLogin {
    /// The OAuth client as which the agent logs in.
    pub client_id: String,
    pub token_url: String,
    pub revoke_url: Option<String>,
    /// The variable whose API key the agent prefers to the subscription.
    pub overridden_by: Option<String>,
    /// The preset of an API key that the agent may keep in its own files.
    pub key_service: Option<String>,
    /// Where the token goes. A call that is neither in `harmless` nor in `ask` is refused.
    pub api: Service,
    pub bookkeeping: Option<Bookkeeping>,
}

/// What an agent notes by itself, such as which banners it has shown, through a call that also changes real settings.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bookkeeping {
    #[serde(deserialize_with = "exact_rules")]
    pub(crate) at: Rules,
    /// The call needs no card if its JSON has only these keys at the top.
    pub fields: List<String>,
}

/// The known agent that a program's path suggests. A name is no proof, so this never approves a session.
pub fn agent_at(path: &Path) -> Option<&'static Agent> {
    let text = path.to_string_lossy();
    AGENTS.iter().find(|agent| {
        path.file_name().is_some_and(|name| name == agent.command.as_str())
            || agent.installed_under.iter().any(|part| text.contains(part))
    })
}

/// A beginning that marks a token as one service's.
pub struct TokenPrefix {
    pub text: &'static str,
    pub service: &'static str,
}

/// Longest first, so that the first match is the most exact.
pub static TOKEN_PREFIXES: LazyLock<Vec<TokenPrefix>> = LazyLock::new(|| {
    let mut prefixes = Vec::new();
    for (service, preset) in SERVICES.iter() {
        for text in preset.prefixes.iter() {
            prefixes.push(TokenPrefix { text, service });
        }
    }
    prefixes.sort_by_key(|prefix| Reverse(prefix.text.len()));
    prefixes
});

/// A shorter rest makes a word that only happens to begin like a token.
const SHORTEST_TOKEN_BODY: usize = 16;

pub fn prefix_of_token(token: &[u8]) -> Option<&'static TokenPrefix> {
    TOKEN_PREFIXES
        .iter()
        .find(|prefix| token.strip_prefix(prefix.text.as_bytes()).is_some_and(|body| body.len() >= SHORTEST_TOKEN_BODY))
}

/// The service whose tokens begin as this value does.
pub fn service_of_token(value: &str) -> Option<&'static str> {
    prefix_of_token(value.as_bytes()).map(|prefix| prefix.service)
}
