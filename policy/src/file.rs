//! The policy as it is written in YAML.

use std::time::Duration;

use ipnet::IpNet;
use serde::Deserialize;

use crate::host::{HostPattern, Target};
use crate::policy::PolicyError;
pub use crate::rules::Rule;
pub use crate::words::{Address, MintKind, Span};
use crate::words::{
    Approve, Click, EnvName, Inject, Name, Other, ProxyUrl, Rate, Sha256Hex, SignerKey, SshAccount, Unsigned,
};
use crate::yaml::UniqueKeys;
pub use crate::yaml::{Entries, List};

pub const MAX_BYTES: usize = 4 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PolicyFile {
    pub credentials: Entries<Name, CredentialEntry>,
    pub hosts: Hosts,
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
            return Err(PolicyError("the policy is larger than the limit of 4 MiB".into()));
        }
        let text = crate::text::clean(text);
        // serde reports a repeated field at the start of its map, and a walk over all keys finds the repeat itself.
        let placed = |error: serde_yaml::Error| match error.to_string().contains("duplicate field") {
            true => serde_yaml::from_str::<UniqueKeys>(&text).err().unwrap_or(error),
            false => error,
        };
        Ok(serde_yaml::from_str::<Option<Self>>(&text).map_err(placed)?.unwrap_or_default())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CredentialEntry {
    pub service: Option<Name>,
    pub hosts: List<HostPattern>,
    pub inject: List<Inject>,
    pub env: List<EnvName>,
    /// How the placeholder begins, where that is not the preset's usual way.
    pub prefix: Option<String>,
    pub approve: Option<Approve>,
    pub only: Option<List<Rule>>,
    pub ask: List<Rule>,
    pub deny: List<Rule>,
    pub rate: Option<Rate>,
    pub mint: Option<Mint>,
    pub from: Option<Vec<String>>,
    pub ssh: List<SshAccount>,
}

/// How a stored secret is traded for short-lived tokens.
#[derive(Clone, Deserialize)]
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

impl Mint {
    pub(crate) fn token_target(&self) -> Option<Target> {
        Target::parse(self.token_url.as_ref()?.strip_prefix("https://")?.split('/').next()?, 443).ok()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hosts {
    pub allow: List<HostPattern>,
    pub deny: List<HostPattern>,
    pub other: Option<Other>,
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
}

impl Default for Approvals {
    fn default() -> Self {
        // Claude Code's shell tool gives up at 120 s, and the refusal must reach it first.
        Self { click: Click::Confined, hold: Span(Duration::from_secs(90)) }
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
}
