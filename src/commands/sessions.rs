//! `env`, `sessions` and `revoke`.

use anyhow::{Context, Result, bail};
use garita_admin::protocol::{Prepared, Request, Status};
use garita_gate::SessionInfo;

use crate::cli::Format;
use crate::client::Client;
use crate::console::{self, say};
use crate::{exports, run, signing};

/// Prints the shell commands that remove stored secrets from the environment and point it at the proxy.
pub fn env(client: &Client) -> Result<()> {
    let mut control = client.connect_unlocked()?;
    let (names, values): (Vec<String>, Vec<String>) = run::inherited().unzip();
    let mut prepared: Prepared = control.call(&Request::Prepare { scope: None, texts: values })?;
    let status: Status = control.call(&Request::Status)?;
    let proxy = status.proxy.context("the daemon has no address")?;
    run::lent_logins::adopt(&prepared, false)?;

    for (name, holds_secret) in names.iter().zip(prepared.holds_secret) {
        if holds_secret && is_safe_in_shell(name) {
            say!("unset {name}")?;
        }
    }
    let public = client.home.public();
    signing::add_git_settings_in_place(&mut prepared.exports, &public)?;
    let variables =
        exports::variables(&prepared.exports, proxy, &public.to_string_lossy(), exports::Network::Host, |name| {
            std::env::var(name).ok()
        });
    for (name, value) in variables {
        say!("export {name}={}", console::shell_quoted(&value))?;
    }
    Ok(())
}

/// The environment allows any name for a variable, and the output of `env` is run by a shell.
fn is_safe_in_shell(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

pub fn list(client: &Client, format: Format) -> Result<()> {
    let sessions: Vec<SessionInfo> = client.list(&Request::Sessions)?;
    if format.json {
        console::json_lines(&sessions)?;
    } else if sessions.is_empty() {
        say!("No session is live.")?;
    } else {
        console::table(
            ["ID", "APPROVED", "CONFINED", "SIGNATURE", "NAME", "CALLER"],
            sessions.into_iter().map(table_row),
        )?;
    }
    Ok(())
}

fn table_row(session: SessionInfo) -> [String; 6] {
    let yes_or_no = |value: bool| String::from(if value { "yes" } else { "NO" });
    [
        session.id,
        yes_or_no(session.approved),
        if session.machine.is_some() { "unverified".into() } else { yes_or_no(session.confined) },
        session.signature.to_string(),
        session.name,
        session.caller,
    ]
}

/// Revokes the session with this id, or every session if there is no id.
pub fn revoke(client: &Client, id: Option<String>) -> Result<()> {
    let count: usize = match client.find_daemon()? {
        Some(mut daemon) => daemon.control.call(&Request::Revoke(id))?,
        None if id.is_some() => bail!("there is no such session, since the daemon is not running"),
        None => 0,
    };
    let noun = if count == 1 { "session" } else { "sessions" };
    say!("Revoked {count} {noun}.")?;
    Ok(())
}
