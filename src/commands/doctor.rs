//! `doctor`: tries each thing that Garita depends on, and gives the fix for what fails.

use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, bail, ensure};
use garita_admin::protocol::{CredentialInfo, Prepared, Request, State};
use garita_sandbox::{Confined, Event, HomePlan, Plan};

use crate::console::{BAD, BOLD, GOOD, say};
use crate::exports;
use crate::link::Link;
use crate::paths::find_program;

pub fn doctor(link: &Link) -> Result<ExitCode> {
    let checks: [(&str, &dyn Fn() -> Result<String>); 7] = [
        ("Daemon", &|| daemon(link)),
        ("Confinement", &confinement),
        ("Notifications", &notifications),
        ("Pinentry", &pinentry),
        ("Certificates", &|| certificates(link)),
        ("SSH", &|| ssh(link)),
        ("Log", &|| log(link)),
    ];
    let mut code = ExitCode::SUCCESS;
    for (name, check) in checks {
        match check() {
            Ok(state) => say!("{GOOD}✓{GOOD:#} {BOLD}{name:14}{BOLD:#}{state}")?,
            Err(problem) => {
                code = ExitCode::FAILURE;
                say!("{BAD}✗{BAD:#} {BOLD}{name:14}{BOLD:#}{problem:#}")?;
            }
        }
    }
    Ok(code)
}

pub fn apparmor_profile() -> Result<()> {
    let own = std::fs::canonicalize(std::env::current_exe()?)?;
    Ok(say!(
        "{}",
        include_str!("../../packaging/apparmor-profile").trim_end().replace("/usr/bin/garita", &own.to_string_lossy())
    )?)
}

fn daemon(link: &Link) -> Result<String> {
    ensure!(link.home.vault().exists(), "there is no vault yet. Fix: garita add github");
    link.started()?;
    let status = link.running()?.context("it has stopped. Fix: garita serve shows why")?.1;
    let state = if status.state == State::Unlocked { "unlocked" } else { "locked; `garita unlock` opens it" };
    Ok(format!("running, and {state}"))
}

/// Confines a real process, with a home and a project made for that.
fn confinement() -> Result<String> {
    let folder = tempfile::tempdir()?;
    let [home, project, state] = ["home", "home/project", "state"]
        .map(|name| std::fs::canonicalize(folder.path()).unwrap_or_default().join(name));
    std::fs::create_dir_all(&project)?;
    let home = HomePlan { path: home, ..HomePlan::default() };
    let proxy_port = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let plan = Plan {
        proxy_port,
        command: vec!["true".into()],
        writable: vec![project.clone()],
        workdir: project,
        home,
        state,
        ..Plan::default()
    };
    let mut warden = Command::new(std::env::current_exe()?);
    warden.arg("warden").stdin(Stdio::null());
    let mut confined = Confined::prepare(warden, &plan)?;
    confined.start()?;
    ensure!(
        matches!(confined.next_event()?, Event::Exited(0)),
        "a confined `true` failed. Until that is fixed: garita run --unconfined"
    );
    Ok("works".into())
}

fn notifications() -> Result<String> {
    let elsewhere = "answer cards with `garita watch` or `garita admin`";
    let Ok(service) = garita_notifier::probe() else {
        bail!("no notification service answers. Fix: start one, such as dunst, or {elsewhere}");
    };
    ensure!(service.has_buttons, "{} has no buttons. Fix: use another service, or {elsewhere}", service.name);
    Ok(format!(
        "{}, with {}",
        service.name,
        if service.hides_buttons() { "Approve and Deny in its menu" } else { "buttons" }
    ))
}

fn pinentry() -> Result<String> {
    let fix =
        if cfg!(target_os = "macos") { "brew install pinentry-mac" } else { "install pinentry-qt or pinentry-gtk2" };
    let program = garita_notifier::find_pinentry().and_then(|program| std::fs::canonicalize(program).ok());
    let is_graphical =
        |program: &std::path::PathBuf| !["curses", "tty"].iter().any(|kind| program.to_string_lossy().ends_with(kind));
    let program = program
        .filter(is_graphical)
        .with_context(|| format!("there is no graphical one, so Approve cannot ask for the passphrase. Fix: {fix}"))?;
    Ok(program.display().to_string())
}

fn certificates(link: &Link) -> Result<String> {
    let count = garita_certs::system_roots().len();
    ensure!(count > 0, "the system has no trusted roots. Fix: install ca-certificates");
    let Some((mut control, _)) = link.running()?.filter(|(_, status)| status.state == State::Unlocked) else {
        return Ok(format!("{count} system roots; Garita's own CA is checked once a vault is unlocked"));
    };
    control.call::<Prepared>(&Request::Prepare { scope: None, texts: Vec::new() })?;
    let bundle = link.home.public().join(exports::BUNDLE);
    garita_certs::parse_roots(&std::fs::read_to_string(&bundle)?)?;
    Ok(format!("Garita's CA and {count} system roots, in {}", bundle.display()))
}

fn ssh(link: &Link) -> Result<String> {
    let unlocked = link.running()?.filter(|(_, status)| status.state == State::Unlocked);
    let all: Vec<CredentialInfo> =
        unlocked.map(|(mut control, _)| control.call(&Request::Credentials)).transpose()?.unwrap_or_default();
    if let Some(CredentialInfo { name, .. }) =
        all.iter().find(|credential| credential.inject.is_empty() && !credential.has_secret)
    {
        bail!("`{name}` has no key. Fix: garita secret set {name} --generate");
    }
    if find_program("ssh".as_ref(), &[]).is_none() {
        ensure!(
            all.iter().all(|credential| !credential.inject.is_empty()),
            "there is no ssh. Fix: install openssh-client"
        );
        return Ok("not installed, and not needed".into());
    }
    let settings = Command::new("ssh")
        .args(["-G", "garita.invalid"])
        .env(exports::PROXY_VARIABLE, "probe")
        .stdin(Stdio::null())
        .output()?;
    let is_included = String::from_utf8_lossy(&settings.stdout).contains("ssh-proxy");
    Ok(format!(
        "ready under `garita run`{}",
        if is_included { " and `garita env`" } else { "; for `garita env`, see `garita ssh-config --help`" }
    ))
}

fn log(link: &Link) -> Result<String> {
    if !link.home.audit().exists() {
        return Ok("not started yet".into());
    }
    let verdict = crate::console::working("Verifying", || garita_audit::verify(&link.home.audit(), None));
    let verdict = verdict
        .map_err(|broken| anyhow::anyhow!("{broken}. Keep a copy as evidence; docs/audit.md says how to go on"))?;
    Ok(format!("whole, with {} records", verdict.head.count - verdict.pruned))
}
