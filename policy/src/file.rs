//! The policy as it is written in YAML.

use std::str::FromStr;
use std::time::Duration;

use ipnet::IpNet;
use serde::Deserialize;

use crate::error::{PolicyError, Problem};
use crate::export::Export;
use crate::host::HostPattern;
pub use crate::keywords::MintKind;
use crate::keywords::{AgentLogins, Approve, Click, Other, Sign, Unsigned};
pub use crate::rules::Rule;
use crate::sql::DatabaseAccount;
use crate::text;
pub use crate::values::{Address, Span, SpanOrZero};
use crate::values::{EnvName, Inject, Name, ProxyUrl, Rate, Sha256Hex, SignerKey, SshAccount};
use crate::yaml::UniqueKeys;
pub use crate::yaml::{Entries, List};

pub const MAX_BYTES: usize = 4 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PolicyFile {
    pub credentials: Entries<Name, CredentialEntry>,
    pub hosts: Hosts,
    pub agent_logins: Option<AgentLogins>,
    pub callers: Callers,
    pub approvals: Approvals,
    pub sandbox: Sandbox,
    pub upstream: Upstream,
    pub audit: Audit,
    pub lock_after: Option<Span>,
}

impl PolicyFile {
    pub fn parse(text: &str) -> Result<Self, PolicyError> {
        if text.len() > MAX_BYTES {
            return Err(PolicyError::new("the policy is larger than the limit of 4 MiB"));
        }
        let text = text::clean(text);
        match serde_yaml::from_str::<Option<Self>>(&text) {
            Ok(file) => Ok(file.unwrap_or_default()),
            // serde places a repeated field at the start of its map. A walk over all keys finds the repeat itself.
            Err(error) => Err(serde_yaml::from_str::<UniqueKeys>(&text).err().unwrap_or(error).into()),
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CredentialEntry {
    pub service: Option<Name>,
    pub hosts: List<HostPattern>,
    pub inject: List<Inject>,
    pub env: List<EnvName>,
    /// How the placeholder begins, where that is not the preset's usual way.
    pub prefix: Option<String>,
    pub approve: Option<Approve>,
    /// Each kind of credential has its own form for the rules in these four lists.
    pub only: Option<List<String>>,
    pub ask: List<String>,
    pub allow: List<String>,
    pub deny: List<String>,
    pub deny_except: List<Rule>,
    pub rate: Option<Rate>,
    pub mint: Option<Mint>,
    pub from: Option<Vec<String>>,
    pub ssh: List<SshAccount>,
    pub sign: Option<Sign>,
    pub postgres: List<DatabaseAccount>,
}

impl CredentialEntry {
    pub(crate) fn parse_rules<R: FromStr<Err = String>>(&self) -> Result<RuleLists<R>, Problem> {
        Ok(RuleLists {
            only: self.only.as_ref().map(|rules| parse_list("only", rules)).transpose()?,
            ask: parse_list("ask", &self.ask)?,
            allow: parse_list("allow", &self.allow)?,
            deny: parse_list("deny", &self.deny)?,
        })
    }

    /// Whether it has a key that makes sense only for an HTTP credential.
    pub(crate) fn has_http_keys(&self) -> bool {
        self.service.is_some()
            || !self.hosts.is_empty()
            || !self.inject.is_empty()
            || !self.env.is_empty()
            || self.prefix.is_some()
            || self.mint.is_some()
            || self.only.is_some()
            || !self.ask.is_empty()
            || !self.deny.is_empty()
            || !self.deny_except.is_empty()
    }
}

/// An entry's rules, read as those of one kind of credential.
pub(crate) struct RuleLists<R> {
    pub only: Option<Vec<R>>,
    pub ask: Vec<R>,
    pub allow: Vec<R>,
    pub deny: Vec<R>,
}

fn parse_list<R: FromStr<Err = String>>(key: &str, texts: &[String]) -> Result<Vec<R>, Problem> {
    let mut rules = Vec::new();
    for (index, text) in texts.iter().enumerate() {
        rules.push(text.trim().parse().map_err(|problem| Problem::at(&[key, &index.to_string()], problem))?);
    }
    Ok(rules)
}

/// How a stored secret is traded for short-lived tokens.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mint {
    pub kind: MintKind,
    #[serde(default)]
    pub scopes: List<String>,
    pub token_url: Option<String>,
    pub client_id: Option<String>,
    pub audience: Option<String>,
    pub app_id: Option<u64>,
    pub installation_id: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hosts {
    pub allow: List<HostPattern>,
    pub read: List<HostPattern>,
    pub deny: List<HostPattern>,
    pub other: Option<Other>,
    pub other_keys: Option<Other>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Callers {
    pub trusted: Vec<Trusted>,
    pub unsigned: Option<Unsigned>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Trusted {
    pub sha256: Option<Sha256Hex>,
    pub script: Option<Sha256Hex>,
    pub signer: Option<SignerKey>,
    pub team_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Approvals {
    pub click: Click,
    pub hold: Span,
    /// How long a passphrase that was typed at a terminal is remembered for that shell.
    pub remember: SpanOrZero,
}

impl Default for Approvals {
    fn default() -> Self {
        Self {
            click: Click::Confined,
            // Claude Code's shell tool gives up at 120 s, and the refusal must reach it first.
            hold: Span(Duration::from_secs(90)),
            // A working day.
            remember: SpanOrZero(Duration::from_secs(8 * 60 * 60)),
        }
    }
}

#[derive(Clone, Default, Deserialize, serde::Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    pub readable: List<String>,
    pub writable: List<String>,
    pub hidden: List<String>,
    pub host_ports: Vec<u16>,
    /// Paths under `/dev`, such as `/dev/dri`.
    pub devices: List<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Upstream {
    pub proxy: Option<ProxyUrl>,
    /// Hosts that are reached without `proxy`.
    pub direct: List<HostPattern>,
    pub ca_files: List<String>,
    pub fake_ip_ranges: Vec<IpNet>,
    pub connect_to: Entries<Address, Address>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Audit {
    /// How long records stay. With none, they stay for ever.
    pub keep: Option<Span>,
    pub export: Option<Export>,
}
