//! `policy check`, `apply`, `show` and `edit`.

use std::io::{self, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use garita_admin::client::{Control, Error};
use garita_admin::protocol::{CredentialInfo, Failure, PolicyChange, PolicyText, Request};
use garita_gate::Roots;
use garita_policy::file::MAX_BYTES;
use garita_policy::{Policy, PolicyError, text};

use crate::client::Client;
use crate::console::{self, BAD, DIM, GOOD, say};
use crate::paths::expand_home;

const MAX_CA_FILE_BYTES: usize = 4 * 1024 * 1024;
const MAX_HINTS: usize = 20;

/// A valid policy that is not sealed yet, with the certificates of its `ca_files`.
struct Proposal {
    policy: Policy,
    roots: Roots,
}

pub fn check(file: &Path) -> Result<()> {
    let policy = Proposal::read(file)?.policy;
    for credential in policy.credentials() {
        let hosts = text::host_list(&credential.destinations());
        say!("{}: approve {}, for {hosts}", credential.name, credential.approve)?;
    }
    say!("The policy is valid.")?;
    Ok(())
}

pub fn apply(client: &Client, file: &Path, is_confirmed: bool) -> Result<()> {
    let proposal = Proposal::read(file)?;
    client.create_vault_if_missing()?;
    let mut control = client.authenticate()?;
    let current = control.call(&Request::Policy)?;
    review_and_seal(&mut control, current, proposal, is_confirmed)
}

pub fn show(client: &Client) -> Result<()> {
    let policy: PolicyText = client.connect_unlocked()?.call(&Request::Policy)?;
    io::stdout().write_all(policy.text.as_bytes())?;
    Ok(())
}

pub fn edit(client: &Client) -> Result<()> {
    ensure!(
        console::terminal().is_some(),
        "editing needs a terminal; use `garita policy show` and `garita policy apply`"
    );
    client.create_vault_if_missing()?;
    let mut control = client.authenticate()?;
    let current: PolicyText = control.call(&Request::Policy)?;

    // The draft is removed only on success, so that no edit is ever lost.
    let mut draft = tempfile::Builder::new()
        .prefix("policy-")
        .suffix(".yaml")
        .disable_cleanup(true)
        .tempfile_in(client.home.path())?;
    draft.write_all(current.text.as_bytes())?;
    edit_until_valid(draft.path(), &current.roots)
        .and_then(|proposal| review_and_seal(&mut control, current, proposal, false))
        .with_context(|| format!("your text is kept in {}", draft.path().display()))?;
    std::fs::remove_file(draft.path())?;
    Ok(())
}

fn edit_until_valid(draft: &Path, sealed_roots: &Roots) -> Result<Proposal> {
    loop {
        run_editor(draft)?;
        let text = console::read_text(draft, MAX_BYTES)?;
        match Proposal::parse(&text, Path::new("."), sealed_roots) {
            Ok(proposal) => return Ok(proposal),
            Err(error) => console::tell(format!("{error:#}")),
        }
        ensure!(console::confirm("Edit it again?")?, "nothing was applied");
    }
}

fn run_editor(file: &Path) -> Result<()> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let editor = variable("VISUAL").or_else(|| variable("EDITOR")).unwrap_or_else(|| "vi".into());
    // A shell runs it, since the variable may hold arguments too, as in `code --wait`.
    let status = Command::new("sh").args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(file).status()?;
    ensure!(status.success(), "the editor failed");
    Ok(())
}

impl Proposal {
    fn read(file: &Path) -> Result<Self> {
        let text = console::read_text(file, MAX_BYTES)?;
        let folder = file.parent().unwrap_or(file);
        Self::parse(&text, folder, &Roots::new()).with_context(|| file.display().to_string())
    }

    /// Each of the policy's `ca_files` is taken from `sealed_roots`, or else read relative to `folder`.
    fn parse(text: &str, folder: &Path, sealed_roots: &Roots) -> Result<Self> {
        let policy = Policy::parse(text, &Default::default())?;
        let mut roots = Roots::new();
        for (index, name) in policy.upstream.ca_files.iter().enumerate() {
            let at_its_line =
                || PolicyError::at(text, &["upstream", "ca_files", &index.to_string()], "upstream.ca_files");
            let pem = match sealed_roots.get(name) {
                Some(pem) => pem.clone(),
                None => read_ca_file(&folder.join(expand_home(Path::new(name)))).with_context(at_its_line)?,
            };
            roots.insert(name.clone(), pem);
        }
        Ok(Self { policy, roots })
    }
}

/// The file's certificates as PEM, without anything else that it holds.
fn read_ca_file(path: &Path) -> Result<String> {
    let text = console::read_text(path, MAX_CA_FILE_BYTES)?;
    let certificates = garita_certs::parse_roots(&text).with_context(|| path.display().to_string())?;
    Ok(garita_certs::bundle(&certificates))
}

/// Shows what would change, asks unless `is_confirmed`, and has the daemon seal the proposal.
fn review_and_seal(control: &mut Control, current: PolicyText, proposal: Proposal, is_confirmed: bool) -> Result<()> {
    if proposal.policy.text == current.text && proposal.roots == current.roots {
        say!("The policy is unchanged.")?;
        return Ok(());
    }
    print_difference(&current, &proposal)?;
    let credentials: Vec<CredentialInfo> = control.call(&Request::Credentials)?;
    for credential in &credentials {
        if let Some(warning) = credential.dropped_by(&proposal.policy) {
            say!("{BAD}{warning}{BAD:#}")?;
        }
    }
    if !is_confirmed {
        ensure!(console::terminal().is_some(), "nothing was applied; with no terminal, give --yes");
        ensure!(console::confirm("Apply this?")?, "nothing was applied");
    }
    control.call::<()>(&Request::Change {
        policy: Some(PolicyChange { text: proposal.policy.text, based_on: current.version }),
        roots: proposal.roots,
        secrets: Vec::new(),
    })?;
    say!("Applied.")?;
    print_missing_secrets(control)
}

fn print_difference(current: &PolicyText, proposal: &Proposal) -> io::Result<()> {
    let proposed = without_proxy_password(&proposal.policy);
    for line in garita_policy::edit::difference(&current.text, &proposed).lines() {
        let style = match line.chars().next() {
            Some('+') => GOOD,
            Some('-') => BAD,
            _ => DIM,
        };
        say!("{style}{}{style:#}", text::visible(line))?;
    }
    for (name, pem) in &proposal.roots {
        if current.roots.get(name) != Some(pem) {
            say!("{GOOD}+ trusts the certificates now in {}{GOOD:#}", text::visible(name))?;
        }
    }
    Ok(())
}

fn without_proxy_password(policy: &Policy) -> String {
    match policy.upstream.proxy.as_ref().and_then(|proxy| proxy.password.as_ref()) {
        Some(password) => policy.text.replace(&format!(":{password}@"), ":***@"),
        None => policy.text.clone(),
    }
}

fn print_missing_secrets(control: &mut Control) -> Result<()> {
    let credentials: Vec<CredentialInfo> = match control.call(&Request::Credentials) {
        // A shorter `lock_after` may have locked the vault by now.
        Err(Error::Refused(Failure::Locked)) => return Ok(()),
        result => result?,
    };
    for credential in credentials.iter().filter(|credential| !credential.has_secret).take(MAX_HINTS) {
        say!("{0} has no secret yet: garita secret set {0}", credential.name)?;
    }
    Ok(())
}
