//! `env`, `sessions` and `revoke`.

use anyhow::{Context, Result, ensure};
use garita_admin::protocol::{Prepared, Request, Status};
use garita_gate::SessionInfo;

use crate::cli::Format;
use crate::console::{self, say};
use crate::link::Link;

pub fn env(link: &Link) -> Result<()> {
    let mut control = link.unlocked()?;
    let (names, texts): (Vec<_>, _) = crate::run::inherited().unzip();
    let prepared: Prepared = control.call(&Request::Prepare { scope: None, texts })?;
    let proxy = control.call::<Status>(&Request::Status)?.proxy.context("the daemon has no address")?;
    let is_plain = |name: &String| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    for (name, _) in
        names.iter().zip(prepared.holds_secret).filter(|(name, holds_secret)| *holds_secret && is_plain(name))
    {
        say!("unset {name}")?;
    }
    for (name, value) in
        crate::exports::variables(&prepared.exports, proxy, &link.home.public().to_string_lossy(), |name| {
            std::env::var(name).ok()
        })
    {
        say!("export {name}={}", console::shell_quoted(&value))?;
    }
    Ok(())
}

pub fn list(link: &Link, format: Format) -> Result<()> {
    let sessions: Vec<SessionInfo> =
        link.running()?.map(|(mut control, _)| control.call(&Request::Sessions)).transpose()?.unwrap_or_default();
    let yes_or_no = |fact| String::from(if fact { "yes" } else { "NO" });
    match (format.json, sessions.is_empty()) {
        (true, _) => sessions.iter().try_for_each(console::json),
        (false, true) => say!("No session is live."),
        (false, false) => console::table(
            ["ID", "APPROVED", "CONFINED", "SIGNATURE", "CALLER"],
            sessions
                .into_iter()
                .map(|s| [s.id, yes_or_no(s.approved), yes_or_no(s.confined), s.signature.to_string(), s.caller]),
        ),
    }?;
    Ok(())
}

/// With no id, every session.
pub fn revoke(link: &Link, id: Option<String>) -> Result<()> {
    let daemon = link.running()?;
    ensure!(daemon.is_some() || id.is_none(), "there is no such session, since the daemon is not running");
    match daemon.map(|(mut control, _)| control.call(&Request::Revoke(id))).transpose()?.unwrap_or(0) {
        1 => say!("Revoked 1 session."),
        count => say!("Revoked {count} sessions."),
    }?;
    Ok(())
}
