//! Offers the SSH keys with their hosts, the key that signs commits, and the host keys in known_hosts.

use std::path::Path;

use anyhow::{Context, Result};
use garita_admin::client::{Control, Error};
use garita_admin::protocol::{CredentialEdit, Failure, KindOfCredential, NewSecret, Request};
use garita_policy::edit::NewCredential;
use garita_policy::{Name, SshAccount, text};

use super::current;
use super::key_files::{KeyFile, without_comment};
use super::ssh_hosts::{self, ConfiguredHost};
use crate::commands::{import, scan, ssh};
use crate::console::{self, BOLD, say};
use crate::paths::expand_home;
use crate::run::Layout;
use crate::signing::UserSettings;

/// ssh offers the keys with these names to every host for which its settings name none.
const DEFAULT_KEY_NAMES: [&str; 3] = ["id_rsa", "id_ecdsa", "id_ed25519"];

pub(super) fn offer(control: &mut Control, layout: &Layout) -> Result<()> {
    let hosts = ssh_hosts::configured(layout);
    let git = layout.program_outside_project("git");
    let signing = git.map(|git| UserSettings::read_global(&git, &layout.home)).unwrap_or_default();
    let signing_key = signing.ssh_signing_key();

    let mut paths = scan::ssh_key_files(layout);
    paths.extend(hosts.iter().flat_map(|host| host.key_files.iter().cloned()));
    paths.extend(signing_key.map(|key| expand_home(Path::new(key))));
    let mut keys: Vec<KeyFile> = Vec::new();
    for path in paths {
        if !keys.iter().any(|key| key.is_named_by(&path)) {
            keys.extend(KeyFile::read(layout, &path));
        }
    }

    for key in &mut keys {
        let signs = signing_key.is_some_and(|setting| is_signing_key(key, setting));
        if !signs || is_offered_by_ssh(layout, key, &hosts) {
            offer_login_key(control, key, &hosts)?;
        }
    }
    if keys.is_empty() && scan::has_keys_in_agent(layout) {
        say!("\nGarita cannot take a key from ssh-agent. `garita add NAME --ssh USER@HOST --generate` makes one.")?;
    }
    if !current::has_key(control, KindOfCredential::Signing, None)? {
        match keys.iter_mut().find(|key| signing_key.is_some_and(|setting| is_signing_key(key, setting))) {
            Some(key) => offer_signing_key(control, key)?,
            None if signing.signs_commits() => {
                say!("\nYou sign commits with a key that Garita cannot take, so those of a session will be unsigned.")?;
                say!("`garita add signing --sign --generate` makes a key for them.")?;
            }
            None => {}
        }
    }
    if current::has_key(control, KindOfCredential::Ssh, None)? {
        offer_host_keys(control, layout)?;
    }
    Ok(())
}

fn is_offered_by_ssh(layout: &Layout, key: &KeyFile, hosts: &[ConfiguredHost]) -> bool {
    DEFAULT_KEY_NAMES.iter().any(|name| key.is_named_by(&layout.home.join(".ssh").join(name)))
        || hosts.iter().flat_map(|host| &host.key_files).any(|file| key.is_named_by(file))
}

fn offer_login_key(control: &mut Control, key: &mut KeyFile, hosts: &[ConfiguredHost]) -> Result<()> {
    let policy = current::policy(control)?;
    let own_hosts: Vec<&ConfiguredHost> =
        hosts.iter().filter(|host| host.key_files.iter().any(|file| key.is_named_by(file))).collect();
    let has_key = |host: &ConfiguredHost| policy.credentials().any(|own| own.logs_in_as(&host.user, &host.target));
    let open_hosts: Vec<&ConfiguredHost> = own_hosts.iter().copied().filter(|host| !has_key(host)).collect();
    let is_stored = match &key.public_key {
        Some(public_key) => {
            current::has_key(control, KindOfCredential::Ssh, Some(public_key))?
                || current::has_key(control, KindOfCredential::Signing, Some(public_key))?
        }
        None => false,
    };
    if open_hosts.is_empty() && (is_stored || !own_hosts.is_empty()) {
        return Ok(());
    }

    say!("\n{BOLD}{}{BOLD:#}", key.shown)?;
    let accounts = if open_hosts.is_empty() { ask_for_accounts()? } else { choose_accounts(&open_hosts)? };
    let stem = match (&open_hosts[..], &accounts[..]) {
        (_, []) => return Ok(()),
        ([host], _) => &host.alias,
        _ => "ssh",
    };
    store(control, key, stem, NewCredential { ssh: accounts, ..NewCredential::default() })
}

fn choose_accounts(hosts: &[&ConfiguredHost]) -> Result<Vec<String>> {
    say!("According to ~/.ssh/config, ssh offers this key to:")?;
    for host in hosts {
        say!("  {}", text::visible(&format!("{} ({})", host.account(), host.alias)))?;
    }
    let question = if hosts.len() == 1 { "Store it for that account?" } else { "Store it for all of these?" };
    if console::confirm(question)? {
        return Ok(hosts.iter().map(|host| host.account()).collect());
    }
    if hosts.len() == 1 { Ok(Vec::new()) } else { ask_for_accounts() }
}

fn ask_for_accounts() -> Result<Vec<String>> {
    loop {
        let answer = console::ask("The accounts to store it for, as USER@HOST (or Enter to leave it):")?;
        let accounts: Vec<String> =
            answer.split([' ', ',']).filter(|account| !account.is_empty()).map(Into::into).collect();
        match accounts.iter().find_map(|account| account.parse::<SshAccount>().err()) {
            Some(problem) => console::tell(problem),
            None => return Ok(accounts),
        }
    }
}

/// git's `user.signingKey` is a file, or a public key written out.
fn is_signing_key(key: &KeyFile, setting: &str) -> bool {
    let written_out = without_comment(setting.trim_start_matches("key::"));
    key.is_named_by(&expand_home(Path::new(setting))) || key.public_key == Some(written_out)
}

fn offer_signing_key(control: &mut Control, key: &mut KeyFile) -> Result<()> {
    say!("\n{BOLD}Signed commits{BOLD:#}")?;
    if !console::confirm(&format!("git signs with {}. Store it to sign a session's commits and tags?", key.shown))? {
        return Ok(());
    }
    store(control, key, "signing", NewCredential { sign: Some("git".into()), ..NewCredential::default() })
}

fn offer_host_keys(control: &mut Control, layout: &Layout) -> Result<()> {
    let file = layout.home.join(".ssh/known_hosts");
    if !file.exists() {
        return Ok(());
    }
    let lines = match ssh::read_known_hosts(&file) {
        Ok(lines) => lines,
        Err(error) => {
            console::tell(format!("no host keys were pinned: {error:#}"));
            return Ok(());
        }
    };
    let new_keys: usize = control.call(&Request::CountNewHostKeys(lines.clone()))?;
    if new_keys == 0 {
        return Ok(());
    }
    say!("\n{BOLD}~/.ssh/known_hosts{BOLD:#}")?;
    let keys = text::count(new_keys, "host key");
    if console::confirm(&format!("Trust the {keys} that ssh knows? Otherwise each new host raises a card."))? {
        control.call::<(usize, usize)>(&Request::TrustHosts { lines, forget: None })?;
        say!("Pinned {keys}.")?;
    }
    Ok(())
}

fn store(control: &mut Control, key: &mut KeyFile, stem: &str, credential: NewCredential) -> Result<()> {
    let Some(secret) = key.open()? else { return Ok(()) };
    let secret = NewSecret::Given { value: secret.expose().to_vec().into(), key_passphrase: None };
    let stem = if stem.parse::<Name>().is_ok() { stem } else { "ssh" };
    let name = import::free_name(&current::policy(control)?, stem).context("no name is free for the key")?;
    let edit = CredentialEdit::Add { name: name.clone(), credential, secret };
    match control.call::<Option<String>>(&Request::EditCredential(edit)) {
        Ok(_) => say!("{} is the credential {name}.", key.shown)?,
        Err(Error::Refused(Failure::Other(reason))) => console::tell(format!("{} was not stored: {reason}", key.shown)),
        Err(error) => return Err(error.into()),
    }
    Ok(())
}
