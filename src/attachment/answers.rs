//! All that the daemon tells a relay, beside the replies to its clients. None of it is secret.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use garita_admin::protocol::{Exports, Prepared};
use garita_gate::{Gate, Lending, Snapshot};
use garita_logins::LoginFile;
use garita_policy::{LoginPart, Name, Policy};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::session_network::named_hosts;
use crate::{exports, public};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum News {
    Locked,
    /// With what the network of a confined session takes from the policy.
    Unlocked {
        named_hosts: Vec<String>,
        host_ports: BTreeSet<u16>,
        database_ports: BTreeSet<u16>,
    },
}

/// What a session over there starts from.
#[derive(Serialize, Deserialize)]
pub struct Supplies {
    pub prepared: Prepared,
    pub files_digest: String,
    /// The public folder's files in base64, by their names. It is empty if the relay has them already.
    pub files: BTreeMap<String, String>,
}

impl News {
    pub(super) fn of(gate: &Gate, lending: &Lending) -> Self {
        let Ok(snapshot) = gate.secrets.snapshot() else { return Self::Locked };
        let host_ports = snapshot.policy.sandbox.host_ports.iter().copied().collect();
        let mut named_hosts = named_hosts(&snapshot.policy);
        named_hosts.sort();
        // At any other port, `localhost` stays the far machine's own.
        let lent = lending.credentials.iter().filter_map(|name| snapshot.policy.credential(name.as_str()));
        let accounts = lent.flat_map(|credential| credential.database_accounts());
        let database_ports = accounts.filter(|account| account.is_on_loopback()).map(|account| account.target.port);
        Self::Unlocked { named_hosts, host_ports, database_ports: database_ports.collect() }
    }
}

impl Supplies {
    /// Blocks.
    pub(super) fn gather(
        gate: &Gate,
        lending: &Lending,
        wanted: Option<&[Name]>,
        known_files: Option<&str>,
    ) -> Result<Self> {
        let snapshot = gate.secrets.snapshot().ok();
        let snapshot = snapshot.context("the vault is locked; `garita unlock` opens it, on the machine that has it")?;
        let mut supplies = Self {
            prepared: prepare(&snapshot, lending, wanted)?,
            files_digest: String::new(),
            files: BTreeMap::new(),
        };

        let files = public::for_scope(&snapshot, &lending.credentials, &supplies.prepared.exports)?;
        let mut digest = Sha256::new();
        for (name, content) in &files {
            digest.update(name);
            digest.update(content);
        }
        supplies.files_digest = hex::encode(digest.finalize());
        if known_files != Some(&supplies.files_digest) {
            supplies.files = files.into_iter().map(|(name, content)| (name, BASE64_STANDARD.encode(content))).collect();
        }
        Ok(supplies)
    }
}

fn prepare(snapshot: &Snapshot, lending: &Lending, wanted: Option<&[Name]>) -> Result<Prepared> {
    let policy = &snapshot.policy;
    for name in wanted.unwrap_or_default() {
        if !lending.credentials.contains(name) && !lending.logins.iter().any(|file| file.agent == name.as_str()) {
            bail!("`{name}` has not been lent to this machine; `garita attach --with {name}` lends it");
        }
    }
    let mut scope = lending.credentials.clone();
    scope.retain(|name| wanted.is_none_or(|wanted| wanted.contains(name)));
    let mut exports = exports::from_policy(snapshot, Some(&scope));
    // Otherwise `localhost` stays the far machine's own.
    exports.proxied_loopback.retain(|name| {
        name.parse().is_ok_and(|host| policy.http_credentials_of(&host).any(|bound| scope.contains(&bound.name)))
    });

    let mut placeholders = garita_admin::login_placeholders(policy);
    let mut login_placeholders = BTreeMap::new();
    let mut lent_logins = BTreeMap::new();
    for file in &lending.logins {
        let Some(mut placeholders) = placeholders.remove(&file.agent) else { continue };
        if let Some(copy) = file.read().ok().and_then(|login| login.lent_copy(&placeholders)) {
            lent_logins.insert(file.agent.clone(), copy);
        }
        export_settings_key(&mut exports, policy, file);
        // A key that the agent has over there is not the one that would be sent for this placeholder.
        placeholders.key = None;
        login_placeholders.insert(file.agent.clone(), placeholders);
    }
    Ok(Prepared {
        // Cards are shown on this machine, and the far one need not learn whether anyone is watching.
        can_show_cards: true,
        exports,
        sandbox: policy.sandbox.clone(),
        own_ports: Vec::new(),
        shares_logins: false,
        login_placeholders,
        lent_logins,
        has_tunnels: policy.has_tunnels,
        // A relay must not be able to ask whether a text holds a secret.
        holds_secret: Vec::new(),
    })
}

/// An API key that the agent keeps among its settings is lent as a variable. That would override a subscription.
fn export_settings_key(exports: &mut Exports, policy: &Policy, file: &LoginFile) {
    if file.key_source.is_none() || file.secret(LoginPart::Subscription).is_ok() {
        return;
    }
    for login in policy.logins() {
        if login.login.is_some_and(|source| source.agent.command == file.agent && source.part == LoginPart::ApiKey)
            && let Some(variable) = login.http().and_then(|http| http.env.first())
        {
            exports.placeholders.entry(variable.0.clone()).or_insert(login.placeholder.to_string());
        }
    }
}
