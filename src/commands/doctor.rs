//! `doctor`: tries each thing that Garita depends on, and gives the fix for what fails.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Result, bail, ensure};
use garita_admin::protocol::{CredentialInfo, Prepared, Request};
use garita_sandbox::{Confined, Event, HomePlan, Plan, State};

use crate::client::{Client, daemon};
use crate::console::{self, BAD, BOLD, GOOD, say};
use crate::exports;
use crate::paths::find_program;

const BYTES_WORTH_CLEANING: u64 = 1_000_000;

const APPARMOR_PROFILE: &str = include_str!("../../packaging/apparmor-profile");

pub fn doctor(client: &Client) -> Result<ExitCode> {
    if client.is_far() {
        // The desktop, the vault and the log are on the other machine.
        let passed = [report("Relay", check_relay(client))?, report("Confinement", check_confinement())?];
        return Ok(if passed.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS });
    }
    let passed = [
        report("Daemon", check_daemon(client))?,
        report("Confinement", check_confinement())?,
        report("Sandbox", Ok(describe_sandbox(client)))?,
        report("Notifications", check_notifications())?,
        report("Pinentry", check_pinentry())?,
        report("Certificates", check_certificates(client))?,
        report("SSH", check_ssh(client))?,
        report("Log", check_log(client))?,
    ];
    Ok(if passed.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

pub fn apparmor_profile() -> Result<()> {
    let binary = fs::canonicalize(std::env::current_exe()?)?;
    say!("{}", APPARMOR_PROFILE.trim_end().replace("/usr/bin/garita", &binary.to_string_lossy()))?;
    Ok(())
}

/// Prints what a check has found, and returns whether it passed.
fn report(name: &str, result: Result<String>) -> Result<bool> {
    match &result {
        Ok(state) => say!("{GOOD}✓{GOOD:#} {BOLD}{name:14}{BOLD:#}{state}")?,
        Err(problem) => say!("{BAD}✗{BAD:#} {BOLD}{name:14}{BOLD:#}{problem:#}")?,
    }
    Ok(result.is_ok())
}

fn check_relay(client: &Client) -> Result<String> {
    let request = garita_admin::protocol::Request::Prepare { scope: None, texts: Vec::new() };
    client.connect_unlocked()?.call::<serde::de::IgnoredAny>(&request)?;
    Ok("attached to another machine, whose vault is unlocked".into())
}

fn check_daemon(client: &Client) -> Result<String> {
    ensure!(client.has_vault(), "there is no vault yet. Fix: garita setup");
    let daemon = daemon::find_or_start(&client.home)?;
    let state = if daemon.is_unlocked() { "unlocked" } else { "locked; `garita unlock` opens it" };
    Ok(format!("running, and {state}"))
}

/// Confines a real process, with a throwaway home and project.
fn check_confinement() -> Result<String> {
    let folder = tempfile::tempdir()?;
    let root = fs::canonicalize(folder.path())?;
    let project = root.join("home/project");
    fs::create_dir_all(&project)?;
    let mut plan = Plan {
        proxy_port: TcpListener::bind("127.0.0.1:0")?.local_addr()?.port(),
        command: vec!["true".into()],
        writable: vec![project.clone()],
        workdir: project,
        home: HomePlan { path: root.join("home"), ..HomePlan::default() },
        ..Plan::default()
    };
    plan.guard.store = root.join("review");
    let session = State::new(root.join("state")).begin(&mut plan, &mut |_| Ok(()))?;
    let ran = run_confined(&plan);
    session.finish(&mut |_| Ok(()));
    ran
}

fn run_confined(plan: &Plan) -> Result<String> {
    let mut warden = Command::new(std::env::current_exe()?);
    warden.arg("warden").stdin(Stdio::null());
    let mut confined = Confined::prepare(warden, plan)?;
    confined.start()?;
    ensure!(
        matches!(confined.next_event()?, Event::Exited(0)),
        "a confined `true` failed. Until that is fixed: garita run --unconfined"
    );
    Ok("works".into())
}

fn describe_sandbox(client: &Client) -> String {
    let state = crate::run::state::of(client);
    let total = format!("{} in {}", garita_policy::text::size(state.size()), state.path().display());
    match crate::run::state::size_to_clean(client) {
        Ok(bytes) if bytes >= BYTES_WORTH_CLEANING => {
            format!("{total}; `garita clean` frees about {} of that", garita_policy::text::size(bytes))
        }
        Ok(_) => format!("{total}, for agents' settings and running sessions"),
        Err(_) => total,
    }
}

fn check_notifications() -> Result<String> {
    let alternative = "answer cards with `garita watch` or `garita admin`";
    let Ok(service) = garita_notifier::probe() else {
        bail!("no notification service answers. Fix: start one, such as dunst, or {alternative}");
    };
    ensure!(service.has_buttons, "{} has no buttons. Fix: use another service, or {alternative}", service.name);
    let controls = if service.hides_buttons() { "Approve and Deny in its menu" } else { "buttons" };
    Ok(format!("{}, with {controls}", service.name))
}

fn check_pinentry() -> Result<String> {
    if let Some(program) = garita_notifier::find_pinentry()
        && let Ok(program) = fs::canonicalize(program)
        && is_graphical(&program)
    {
        return Ok(program.display().to_string());
    }
    let fix =
        if cfg!(target_os = "macos") { "brew install pinentry-mac" } else { "install pinentry-qt or pinentry-gtk2" };
    bail!("there is no graphical one, so Approve cannot ask for the passphrase. Fix: {fix}")
}

fn is_graphical(pinentry: &Path) -> bool {
    let name = pinentry.to_string_lossy();
    !name.ends_with("curses") && !name.ends_with("tty")
}

fn check_certificates(client: &Client) -> Result<String> {
    let count = garita_certs::system_roots().len();
    ensure!(count > 0, "the system has no trusted roots. Fix: install ca-certificates");
    let Some(mut daemon) = client.find_unlocked_daemon()? else {
        return Ok(format!("{count} system roots; Garita's own CA is checked once a vault is unlocked"));
    };
    // Preparing a session is what makes the daemon write the bundle.
    daemon.control.call::<Prepared>(&Request::Prepare { scope: None, texts: Vec::new() })?;
    let bundle = client.home.public().join(exports::BUNDLE);
    garita_certs::parse_roots(&fs::read_to_string(&bundle)?)?;
    Ok(format!("Garita's CA and {count} system roots, in {}", bundle.display()))
}

fn check_ssh(client: &Client) -> Result<String> {
    let mut credentials: Vec<CredentialInfo> = match client.find_unlocked_daemon()? {
        Some(mut daemon) => daemon.control.call(&Request::Credentials)?,
        None => Vec::new(),
    };
    credentials.retain(|credential| credential.inject.is_empty());
    if let Some(CredentialInfo { name, .. }) = credentials.iter().find(|credential| !credential.has_secret) {
        bail!("`{name}` has no key. Fix: garita secret set {name} --generate");
    }
    if find_program(Path::new("ssh"), &[]).is_none() {
        ensure!(credentials.is_empty(), "there is no ssh. Fix: install openssh-client");
        return Ok("not installed, and not needed".into());
    }
    // `ssh -G` prints the settings that would apply, here in a shell that ran `garita env`.
    let settings = Command::new("ssh")
        .args(["-G", "garita.invalid"])
        .env(exports::PROXY_VARIABLE, "probe")
        .stdin(Stdio::null())
        .output()?;
    if String::from_utf8_lossy(&settings.stdout).contains("ssh-proxy") {
        Ok("ready under `garita run` and `garita env`".into())
    } else {
        Ok("ready under `garita run`; for `garita env`, see `garita ssh-config --help`".into())
    }
}

fn check_log(client: &Client) -> Result<String> {
    let folder = client.home.audit();
    if !folder.exists() {
        return Ok("not started yet".into());
    }
    match console::working("Verifying", || garita_audit::verify(&folder, None)) {
        Ok(verdict) => Ok(format!("whole, with {} records", verdict.head.count - verdict.pruned)),
        Err(error) => bail!("{error}. Keep a copy as evidence; docs/audit.md says how to go on"),
    }
}
