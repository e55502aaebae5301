//! `policy apply`, `show`, `edit`, `check` and `explain`.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use garita_admin::client::Control;
use garita_admin::protocol::{CredentialInfo, PolicyText, Request};
use garita_gate::Roots;
use garita_policy::file::MAX_BYTES;
use garita_policy::{Action, Asker, Claim, Decision, Effect, Policy, Signature, Standing, text};

use crate::console::{self, BAD, DIM, GOOD, say};
use crate::link::Link;
use crate::paths::expand_home;

const CA_FILE_BYTES: usize = 4 << 20;

struct Proposal {
    policy: Policy,
    roots: Roots,
}

pub fn check(file: &Path) -> Result<()> {
    let policy = read(file)?.policy;
    for credential in policy.credentials() {
        say!(
            "{}: approve {}, for {}",
            credential.name,
            credential.approve,
            garita_policy::text::host_list(&credential.destinations())
        )?;
    }
    Ok(say!("The policy is valid.")?)
}

pub fn apply(link: &Link, file: &Path, yes: bool) -> Result<()> {
    let proposal = read(file)?;
    let mut control = link.authorised_or_new()?;
    let current = control.call(&Request::Policy)?;
    seal(&mut control, current, proposal, yes)
}

pub fn show(link: &Link) -> Result<()> {
    let policy: PolicyText = link.unlocked()?.call(&Request::Policy)?;
    Ok(std::io::stdout().write_all(policy.text.as_bytes())?)
}

pub fn edit(link: &Link) -> Result<()> {
    ensure!(
        console::terminal().is_some(),
        "editing needs a terminal; use `garita policy show` and `garita policy apply`"
    );
    let mut control = link.authorised_or_new()?;
    let current: PolicyText = control.call(&Request::Policy)?;
    let mut draft = tempfile::Builder::new()
        .prefix("policy-")
        .suffix(".yaml")
        .disable_cleanup(true)
        .tempfile_in(link.home.path())?;
    draft.write_all(current.text.as_bytes())?;
    let editor =
        ["VISUAL", "EDITOR"].iter().find_map(|name| std::env::var(name).ok().filter(|editor| !editor.is_empty()));
    let edit = || loop {
        let command = format!("{} \"$1\"", editor.as_deref().unwrap_or("vi"));
        ensure!(
            Command::new("sh").args(["-c", &command, "sh"]).arg(draft.path()).status()?.success(),
            "the editor failed"
        );
        match propose(&console::read_text(draft.path(), MAX_BYTES)?, ".".as_ref(), &current.roots) {
            Err(error) => console::tell(format!("{error:#}")),
            proposal => return proposal,
        }
        ensure!(console::confirm("Edit it again?")?, "nothing was applied");
    };
    let result = edit().and_then(|proposal| seal(&mut control, current, proposal, false));
    result.with_context(|| format!("your text is kept in {}", draft.path().display()))?;
    Ok(std::fs::remove_file(draft.path())?)
}

pub fn explain(link: &Link, method: &str, url: &str) -> Result<()> {
    let request = Action::of_request(method, url).map_err(anyhow::Error::msg)?;
    let target = &request.target;
    let current: PolicyText = link.unlocked()?.call(&Request::Policy)?;
    let policy = Policy::parse(&current.text, &Default::default())?;

    let names: std::collections::BTreeSet<_> =
        policy.credentials_of(&target.host).map(|credential| credential.name.clone()).collect();
    for claim in names.into_iter().map(Claim::Placed).chain([Claim::None]) {
        let with = claim.name().map_or("no credential".into(), ToString::to_string);
        let action = Action { claim, ..request.clone() };
        // Trust in the caller is left aside: it skips only the session's card.
        let verdict = match policy.judge(&action, Asker { signature: Signature::Pinned, agent: None, scope: None }) {
            Err(refusal) => format!("{BAD}refused{BAD:#} ({}): {}", refusal.code, text::visible(&refusal.message)),
            Ok(_) if policy.standing(target) == Standing::Allowed => {
                format!("{GOOD}passes{GOOD:#} untouched, since the host is allowed")
            }
            Ok(needs) => match needs.decision {
                None => format!("{GOOD}passes{GOOD:#} in an approved session"),
                Some(Decision::Call) => "asks, each time".into(),
                Some(Decision::HostReads) => "asks, once a session, for reads from this host".into(),
                Some(Decision::HostWrites) => "asks, once a session, for writes to this host".into(),
            },
        };
        say!("With {with}: {verdict}")?;
    }
    if request.effect == Effect::Write {
        say!("{DIM}A git fetch or a GraphQL query is known by its body, and counts as a read.{DIM:#}")?;
    }
    Ok(())
}

fn read(file: &Path) -> Result<Proposal> {
    let text = console::read_text(file, MAX_BYTES)?;
    propose(&text, file.parent().unwrap_or(file), &Roots::new()).with_context(|| file.display().to_string())
}

/// Checks the text, and reads those of its `ca_files` that are not `sealed` already.
fn propose(text: &str, folder: &Path, sealed: &Roots) -> Result<Proposal> {
    let policy = Policy::parse(text, &Default::default())?;
    let read = |name: &String| {
        let path = folder.join(expand_home(name.as_ref()));
        let roots = garita_certs::parse_roots(&console::read_text(&path, CA_FILE_BYTES)?)
            .with_context(|| path.display().to_string())?;
        anyhow::Ok(garita_certs::bundle(&roots))
    };
    let roots = policy
        .upstream
        .ca_files
        .iter()
        .map(|name| Ok((name.clone(), sealed.get(name).cloned().map_or_else(|| read(name), Ok)?)));
    let roots = roots.collect::<Result<_>>().context("upstream.ca_files")?;
    Ok(Proposal { policy, roots })
}

fn seal(control: &mut Control, current: PolicyText, Proposal { policy, roots }: Proposal, yes: bool) -> Result<()> {
    let password = policy.upstream.proxy.as_ref().and_then(|proxy| proxy.password.as_ref());
    if policy.text == current.text && roots == current.roots {
        return Ok(say!("The policy is unchanged.")?);
    }
    let shown = password.map_or(policy.text.clone(), |password| policy.text.replace(&format!(":{password}@"), ":***@"));
    for line in garita_policy::edit::difference(&current.text, &shown).lines() {
        let style = if line.starts_with('+') {
            GOOD
        } else if line.starts_with('-') {
            BAD
        } else {
            DIM
        };
        say!("{style}{}{style:#}", text::visible(line))?;
    }
    for name in roots.keys().filter(|name| current.roots.get(*name) != roots.get(*name)) {
        say!("{GOOD}+ trusts the certificates now in {}{GOOD:#}", text::visible(name))?;
    }
    let held: Vec<CredentialInfo> = control.call(&Request::Credentials)?;
    for line in held.iter().filter_map(|held| held.dropped_by(&policy)) {
        say!("{BAD}{line}{BAD:#}")?;
    }
    ensure!(yes || console::terminal().is_some(), "nothing was applied; with no terminal, give --yes");
    ensure!(yes || console::confirm("Apply this?")?, "nothing was applied");
    control.call::<()>(&Request::Change {
        policy: Some((policy.text, current.version)),
        roots,
        secrets: Vec::new(),
    })?;
    say!("Applied.")?;
    // A shorter `lock_after` may have locked the vault by now.
    let held: Vec<CredentialInfo> = control.call(&Request::Credentials).unwrap_or_default();
    for credential in held.iter().filter(|credential| !credential.has_secret).take(20) {
        say!("{0} has no secret yet: garita secret set {0}", credential.name)?;
    }
    Ok(())
}
