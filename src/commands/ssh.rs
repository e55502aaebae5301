//! `ssh-config` and `ssh-trust`, and getting an SSH key for `add` and `secret set`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use garita_admin::protocol::{Private, Request};
use garita_policy::Name;
use garita_ssh::KeyProblem;

use crate::cli::KeyOptions;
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

fn read_known_hosts(file: &Path) -> Result<String> {
    let text = console::read_text(file, MAX_KNOWN_HOSTS_BYTES)?;
    garita_ssh::check_known_hosts(&text).map_err(anyhow::Error::msg).with_context(|| file.display().to_string())
}

/// The private key to store, from standard input or newly made. A new one comes with its public half.
pub fn key(name: &Name, options: &KeyOptions) -> Result<(Private, Option<String>)> {
    if !options.generate {
        if !io::stdin().is_terminal() {
            return Ok((import_key(options.key_passphrase_file.as_deref())?, None));
        }
        let wants_new = console::confirm("No key was given, as with `< ~/.ssh/id_ed25519`. Make a new one?")?;
        ensure!(wants_new, "nothing was stored");
    }
    let (private_key, public_key) = garita_ssh::generate_key(&format!("garita-{name}"));
    Ok((private_key.expose().to_vec().into(), Some(public_key)))
}

/// Reads a key from standard input, and decrypts it if it has a passphrase of its own.
fn import_key(passphrase_file: Option<&Path>) -> Result<Private> {
    let content = console::read_secret("the key")?;
    let mut imported = garita_ssh::import_key(&content, None);
    if matches!(imported, Err(KeyProblem::NeedsPassphrase)) {
        if let Some(file) = passphrase_file {
            imported = garita_ssh::import_key(&content, Some(&console::read_passphrase_file(file)?));
        } else if console::terminal().is_some() {
            imported = garita_ssh::import_key(&content, Some(&console::ask_hidden("The key's own passphrase: ")?));
        }
    }
    match imported {
        Ok(key) => Ok(key.expose().to_vec().into()),
        Err(KeyProblem::NeedsPassphrase) => {
            bail!("the key has a passphrase; run this at a terminal, or give --key-passphrase-file")
        }
        Err(KeyProblem::Unusable(reason)) => bail!("{reason}"),
    }
}
