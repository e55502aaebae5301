//! The `ssh_exec` tool.

use anyhow::{Result, bail, ensure};
use garita_policy::{SshAccount, Target};
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;

use super::{credential, output};
use crate::proxy_client::{ProxyClient, ssh};

const SSH_PORT: u16 = 22;

#[derive(Deserialize, JsonSchema)]
pub struct SshExec {
    /// The name of an SSH credential
    credential: String,
    /// HOST, HOST:PORT or USER@HOST, among the credential's accounts
    host: String,
    /// The command line, which the user may be shown for approval
    command: String,
}

impl SshExec {
    pub async fn run(self) -> Result<String> {
        let proxy = ProxyClient::find()?;
        let offer = proxy.offer().await?;
        let accounts = &credential::find(&offer, &self.credential)?.hosts;
        let (user, target) = choose_account(accounts, &self.host)?;

        let stream = proxy.open_ssh(&target).await?;
        let result = ssh::run_command(stream, &user, &self.command, output::MAX_SAVED_BYTES).await?;
        if result.refusal_code().is_some() {
            bail!("{}", String::from_utf8_lossy(&result.stderr).trim());
        }
        let status = match result.status {
            Some(status) => format!("exit status {status}"),
            None => "ended by a signal".to_owned(),
        };
        let stdout = output::fit(&result.stdout)?;
        let stderr = output::fit(&result.stderr)?;
        Ok(format!("{status}\n\nstdout:\n{stdout}\n\nstderr:\n{stderr}"))
    }
}

/// The user and the server of the one account that `destination` matches. It may leave out the user and the port.
fn choose_account(accounts: &[String], destination: &str) -> Result<(String, Target)> {
    let (user, host) = match destination.rsplit_once('@') {
        Some((user, host)) => (Some(user), host),
        None => (None, destination),
    };
    let named = Target::parse(host, SSH_PORT).map_err(anyhow::Error::msg)?;
    let is_match = |account: &SshAccount| {
        let port_matches = named.port == SSH_PORT || account.host.port == Some(named.port);
        let user_matches = user.is_none_or(|user| user == account.user);
        account.host.matches_host(&named.host) && port_matches && user_matches
    };
    let mut matches: Vec<SshAccount> =
        accounts.iter().filter_map(|account| account.parse().ok()).filter(is_match).collect();
    ensure!(matches.len() == 1, "wrong_host: `host` must name exactly one of {}", accounts.join(", "));
    let account = matches.remove(0);
    let target = Target { host: named.host, port: account.host.port.unwrap_or(SSH_PORT) };
    Ok((account.user, target))
}
