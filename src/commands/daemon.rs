//! `status`, `stop` and `admin`.

use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use garita_admin::protocol::{State, Status};
use garita_gate::ExportStatus;
use garita_policy::text::{self, visible};

use crate::cli::Format;
use crate::client::{Client, daemon};
use crate::console::{self, say};

pub fn status(client: &Client, format: Format) -> Result<()> {
    let status = match daemon::find_any_version(&client.home)? {
        Some(daemon) => daemon.status,
        None => Status {
            state: State::Stopped,
            pid: None,
            proxy: None,
            admin: None,
            version: None,
            is_relay: false,
            export: None,
        },
    };
    if format.json {
        console::json(&status)?;
    } else if let Status { is_relay: true, state, pid: Some(pid), proxy: Some(proxy), .. } = status {
        let state = if state == State::Unlocked { "attached" } else { "the link is down, or the vault is locked" };
        say!("{state}\nrelay  {pid}\nproxy  http://{proxy}")?;
    } else if let Status { state, pid: Some(pid), proxy: Some(proxy), admin: Some(admin), .. } = status {
        let state = if state == State::Unlocked { "unlocked" } else { "locked" };
        say!("{state}\npid    {pid}\nproxy  http://{proxy}\nadmin  http://localhost:{}", admin.port())?;
        if let Some(export) = &status.export {
            say!("export {}", visible(&export_line(export, status.state)))?;
        }
    } else {
        say!("stopped")?;
    }
    Ok(())
}

fn export_line(export: &ExportStatus, state: State) -> String {
    let progress = match export.behind {
        0 => "up to date".into(),
        records => format!("{} behind", text::count(records as usize, "record")),
    };
    match &export.problem {
        _ if state == State::Locked => format!("{}, {progress}, until the vault is unlocked", export.collector),
        Some(problem) => format!("{}, {progress}: {problem}", export.collector),
        None => format!("{}, {progress}", export.collector),
    }
}

pub fn stop(client: &Client) -> Result<()> {
    daemon::stop(&client.home)?;
    say!("Stopped.")?;
    Ok(())
}

pub fn admin(client: &Client) -> Result<()> {
    client.create_vault_if_missing()?;
    let address = daemon::find_or_start(&client.home)?.status.admin.context("the daemon has no address")?;
    let url = format!("http://localhost:{}", address.port());
    say!("{url}")?;
    if !open_in_browser(&url) {
        console::tell("open that in a browser. From another machine, forward the same port with `ssh -L`");
    }
    Ok(())
}

/// Returns whether there is a desktop, and its program for opening URLs could be started.
fn open_in_browser(url: &str) -> bool {
    let program = if cfg!(target_os = "macos") {
        "open"
    } else if std::env::var_os("DISPLAY").is_some() || std::env::var_os("WAYLAND_DISPLAY").is_some() {
        "xdg-open"
    } else {
        return false;
    };
    Command::new(program).arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().is_ok()
}
