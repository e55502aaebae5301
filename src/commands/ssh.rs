//! `ssh-config` and `ssh-trust`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use garita_admin::protocol::Request;

use crate::client::Client;
use crate::console::{self, say};
use crate::ssh_config;

const MAX_KNOWN_HOSTS_BYTES: usize = 16 * 1024 * 1024;

pub fn config(client: &Client) -> Result<()> {
    say!("{}", ssh_config::for_shells(&client.home.public(), &std::env::current_exe()?))?;
    Ok(())
}

pub fn trust(client: &Client, known_hosts: Option<PathBuf>, forget: Option<String>) -> Result<()> {
    let lines = match known_hosts {
        Some(file) => read_known_hosts(&file)?,
        None => String::new(),
    };
    client.create_vault_if_missing()?;
    let (pinned, forgotten): (usize, usize) = client.authenticate()?.call(&Request::TrustHosts { lines, forget })?;
    say!("Host keys: {pinned} newly pinned, {forgotten} forgotten.")?;
    Ok(())
}

pub(super) fn read_known_hosts(file: &Path) -> Result<String> {
    let text = console::read_text(file, MAX_KNOWN_HOSTS_BYTES)?;
    garita_sshkeys::check_known_hosts(&text).with_context(|| file.display().to_string())
}
