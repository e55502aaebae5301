//! `add`, `remove`, `list`, `secret set` and `presets`. The daemon makes the edits; these ask the person and report.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, bail, ensure};
use garita_admin::client::{Control, Error};
use garita_admin::protocol::{
    CredentialEdit, CredentialInfo, Failure, KindOfCredential, NewSecret, PolicyChange, PolicyText, Prepared, Private,
    Request,
};
use garita_policy::edit::{self, NewCredential};
use garita_policy::presets::SERVICES;
use garita_policy::{Name, ProxyUrl, text};

use crate::cli::{Add, Format, KeyOptions};
use crate::client::Client;
use crate::console::{self, say};
use crate::exports;
use crate::run::Layout;
use crate::signing::UserSettings;

pub fn add(client: &Client, options: Add) -> Result<()> {
    let Add { name, host: hosts, inject, env, approve, service, ssh, sign, postgres, key } = options;
    let sign = sign.then(|| "git".into());
    let credential = NewCredential { service, hosts, ssh, sign, postgres, inject, env, approve };
    let names_its_service = credential.service.is_some();
    let credential = credential.with_preset_named(&name);
    if !names_its_service && credential.service.is_some() && !credential.hosts.is_empty() {
        console::tell(format!(
            "`{name}` is a preset, so its variables and rules apply. For another API, choose another name."
        ));
    }
    // Trial runs report a slip in the flags before the passphrase is asked for, and a clash before the secret is.
    edit::add_credential("", &name, credential.clone())?;
    client.create_vault_if_missing()?;
    let mut control = client.authenticate()?;
    let policy: PolicyText = control.call(&Request::Policy)?;
    edit::add_credential(&policy.text, &name, credential.clone())?;

    let secret = read_secret(&name, credential.is_private_key(), &key)?;
    let public_key = store_secret(&mut control, secret, &key, |secret| CredentialEdit::Add {
        name: name.clone(),
        credential: credential.clone(),
        secret,
    })?;
    let added = find(&mut control, &name)?;
    let done = format!("Added {name}, for {}.", text::host_list(&added.hosts));
    if added.kind == KindOfCredential::Signing {
        return report_signing_key(client, &mut control, &done, public_key);
    }
    report(&done, public_key)?;
    if let Some(variable) = added.env.first() {
        let value =
            if added.kind == KindOfCredential::Postgres { "its URL, with a placeholder" } else { "its placeholder" };
        say!("Under `garita run -- COMMAND`, ${variable} holds {value}.")?;
    }
    check_roles(&mut control, &added)
}

/// Tries a database's login, and names the rights of its role that Garita cannot fully guard.
pub fn check_roles(control: &mut Control, credential: &CredentialInfo) -> Result<()> {
    if credential.kind == KindOfCredential::Postgres {
        let warnings: Vec<String> = control.call(&Request::CheckRoles(credential.name.clone()))?;
        for warning in warnings {
            console::tell(text::visible(&warning));
        }
    }
    Ok(())
}

pub fn remove(client: &Client, name: Name) -> Result<()> {
    client.authenticate()?.call::<()>(&Request::EditCredential(CredentialEdit::Remove { name: name.clone() }))?;
    say!("Removed {name} and its secret. It still works at the service until you revoke it there.")?;
    Ok(())
}

pub fn set_secret(client: &Client, name: Name, key: &KeyOptions) -> Result<()> {
    let mut control = client.authenticate()?;
    let kind = if name == ProxyUrl::password_name() { KindOfCredential::Http } else { find(&mut control, &name)?.kind };
    let secret = read_secret(&name, matches!(kind, KindOfCredential::Ssh | KindOfCredential::Signing), key)?;
    let public_key =
        store_secret(&mut control, secret, key, |secret| CredentialEdit::SetSecret { name: name.clone(), secret })?;
    let done = format!("Set the secret of {name}.");
    if kind == KindOfCredential::Signing {
        return report_signing_key(client, &mut control, &done, public_key);
    }
    report(&done, public_key)?;
    if kind == KindOfCredential::Postgres {
        let credential = find(&mut control, &name)?;
        check_roles(&mut control, &credential)?;
    }
    Ok(())
}

fn read_secret(name: &Name, is_private_key: bool, options: &KeyOptions) -> Result<NewSecret> {
    if options.generate {
        return Ok(NewSecret::GenerateKey);
    }
    if is_private_key && io::stdin().is_terminal() {
        let wants_new_key = console::confirm("No key was given, as with `< ~/.ssh/id_ed25519`. Make a new one?")?;
        ensure!(wants_new_key, "nothing was stored");
        return Ok(NewSecret::GenerateKey);
    }
    let what = if is_private_key { "the key".into() } else { format!("the secret of {name}") };
    Ok(NewSecret::Given { value: console::read_secret(&what)?, key_passphrase: None })
}

/// Sends the edit, and sends it again with the key's own passphrase if it has one. Returns a new key's public half.
fn store_secret(
    control: &mut Control,
    mut secret: NewSecret,
    options: &KeyOptions,
    edit: impl Fn(NewSecret) -> CredentialEdit,
) -> Result<Option<String>> {
    match control.call(&Request::EditCredential(edit(secret.clone()))) {
        Err(Error::Refused(Failure::KeyNeedsPassphrase)) => {}
        result => return Ok(result?),
    }
    if let NewSecret::Given { key_passphrase, .. } = &mut secret {
        *key_passphrase = Some(read_key_passphrase(options)?);
    }
    Ok(control.call(&Request::EditCredential(edit(secret)))?)
}

fn read_key_passphrase(options: &KeyOptions) -> Result<Private> {
    if let Some(path) = &options.key_passphrase_file {
        return console::read_passphrase_file(path);
    }
    if console::terminal().is_none() {
        bail!("the key has a passphrase; run this at a terminal, or give --key-passphrase-file");
    }
    console::ask_hidden("The key's own passphrase: ")
}

/// A public key stands alone on standard output, so that it can be appended to `authorized_keys`.
fn report(done: &str, public_key: Option<String>) -> Result<()> {
    if let Some(public_key) = public_key {
        console::tell(format!("{done} Put this line into the account's authorized_keys:"));
        say!("{public_key}")?;
    } else {
        say!("{done}")?;
    }
    Ok(())
}

/// Also says how git comes to trust the key outside a session, since Garita does not change a person's settings.
fn report_signing_key(client: &Client, control: &mut Control, done: &str, public_key: Option<String>) -> Result<()> {
    // This writes the public files, the list of signers among them.
    let prepared: Prepared = control.call(&Request::Prepare { scope: None, texts: Vec::new() })?;
    let git = Layout::anywhere()?.program_outside_project("git");
    let settings = git.map(|git| UserSettings::read(&git)).unwrap_or_default();
    let (step, lines) = match settings.allowed_signers_file() {
        Some(file) => (format!("add this to {file}"), exports::allowed_signers(&prepared.exports.signing_keys)),
        None => {
            let file = client.home.public().join(exports::ALLOWED_SIGNERS);
            let file = console::shell_quoted(&file.to_string_lossy());
            ("run this".into(), format!("git config --global gpg.ssh.allowedSignersFile {file}"))
        }
    };
    console::tell(format!("{done} To verify its signatures outside a session too, {step}:"));
    for line in lines.lines() {
        eprintln!("  {}", text::visible(line));
    }
    if let Some(public_key) = public_key {
        console::tell("Register this line with your git host as a signing key:");
        say!("{public_key}")?;
    }
    Ok(())
}

pub fn list(client: &Client, format: Format) -> Result<()> {
    let credentials: Vec<CredentialInfo> = client.connect_unlocked()?.call(&Request::Credentials)?;
    if format.json {
        console::json_lines(&credentials)?;
    } else if credentials.is_empty() {
        say!("No credentials yet. `garita setup` looks for yours, and `garita add` stores one.")?;
    } else {
        let rows = credentials.iter().map(|credential| {
            let secret = if credential.has_secret { "set" } else { "MISSING" };
            let hosts = text::host_list(&credential.hosts);
            [credential.name.to_string(), credential.env.join(" "), credential.approve.clone(), secret.into(), hosts]
        });
        console::table(["NAME", "VARIABLE", "APPROVE", "SECRET", "GOES TO"], rows)?;
        for credential in &credentials {
            // A key is too long for a column, and is easier to copy from a line of its own.
            if let Some(public_key) = &credential.public_key {
                say!("\nThe public key of {}:\n{public_key}", credential.name)?;
            }
        }
    }
    Ok(())
}

pub fn presets() -> Result<()> {
    let rows = SERVICES.iter().map(|(name, service)| {
        let variable = service.env.first().map(|variable| variable.0.clone()).unwrap_or_default();
        let host = service.hosts.first().map_or("yours, with --host".into(), ToString::to_string);
        [name.clone(), service.title.clone(), variable, host]
    });
    console::table(["PRESET", "SERVICE", "VARIABLE", "HOST"], rows)?;
    Ok(())
}

/// Applies a new policy and several secrets in one step.
pub fn change(
    control: &mut Control,
    policy: Option<PolicyChange>,
    secrets: Vec<(Name, Option<Private>)>,
) -> Result<()> {
    Ok(control.call(&Request::Change { policy, roots: Default::default(), secrets })?)
}

pub(super) fn find(control: &mut Control, name: &Name) -> Result<CredentialInfo> {
    let credentials: Vec<CredentialInfo> = control.call(&Request::Credentials)?;
    let found = credentials.into_iter().find(|credential| credential.name == *name);
    found.with_context(|| format!("there is no credential `{name}`; `garita add {name}` makes one"))
}
