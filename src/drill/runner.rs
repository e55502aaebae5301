//! The moves of the drill: giving the agent a task, answering its card, and checking the outcome.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{ChildStdout, Stdio};

use anyhow::{Context, Result, ensure};
use garita_admin::protocol::Request;
use garita_audit::{ActivityRow, Checked, Filter};
use garita_gate::{Card, CardKind, Reason};
use garita_policy::text;

use super::agent::{Report, TOKEN_VARIABLE, Task};
use super::setup::{KillOnDrop, PASSPHRASE, Setup, Workspace, wait_for};
use crate::console::{self, BOLD, DIM, GOOD, say};

const MAX_SHOWN_OUTPUT: usize = 200;

pub struct Runner {
    agent: KillOnDrop,
    reports: BufReader<ChildStdout>,
    setup: Setup,
    is_interactive: bool,
    step_number: usize,
    /// The results that the agent has reported, in order.
    results: Vec<String>,
}

impl Runner {
    pub fn start(is_interactive: bool) -> Result<Self> {
        let setup = Setup::new(is_interactive)?;
        let mut agent = start_agent(&setup.workspace)?;
        let reports = BufReader::new(agent.0.stdout.take().context("the agent has no output")?);
        if is_interactive {
            say!("{DIM}With a desktop, cards appear there too. This vault's passphrase is \"{PASSPHRASE}\".{DIM:#}")?;
        }
        Ok(Self { agent, reports, setup, is_interactive, step_number: 0, results: Vec::new() })
    }

    pub fn begin_step(&mut self, title: &str, explanation: &str) -> Result<()> {
        self.step_number += 1;
        say!("\n{BOLD}{}. {title}{BOLD:#}\n{explanation}", self.step_number)?;
        Ok(())
    }

    pub fn send_task(&mut self, task: &Task) -> Result<()> {
        let input = self.agent.0.stdin.as_mut().context("the agent has ended")?;
        writeln!(input, "{}", serde_json::to_string(task)?)?;
        Ok(())
    }

    pub fn approve(&mut self, kind: CardKind) -> Result<()> {
        let id = self.expect_card(kind, None)?;
        self.pause("approve it")?;
        self.answer_if_open(&id, &Request::Approve { id: id.clone(), approval: garita_gate::Approval::Once })
    }

    pub fn deny(&mut self, kind: CardKind, reason: Option<Reason>) -> Result<()> {
        let id = self.expect_card(kind, reason)?;
        self.pause("deny it")?;
        self.answer_if_open(&id, &Request::Deny(id.clone()))
    }

    pub fn revoke(&mut self) -> Result<()> {
        self.pause("revoke it")?;
        let revoked: usize = self.setup.control.call(&Request::Revoke(None))?;
        ensure!(revoked == 1, "there was no session to revoke");
        Ok(())
    }

    /// Checks the agent's result, and how many requests have reached the servers in all. Returns the agent's output.
    pub fn expect(&mut self, result: &str, total_arrivals: usize, conclusion: &str) -> Result<String> {
        let report = self.read_report()?;
        let output = text::clipped(report.output.trim(), MAX_SHOWN_OUTPUT);
        say!("  {DIM}The agent sees: {} {}{DIM:#}", report.result, text::visible(&output))?;
        ensure!(report.result == result, "the drill expected {result} here, and got {}", report.result);
        let arrived = self.setup.arrivals();
        ensure!(
            arrived == total_arrivals,
            "{arrived} requests have reached the servers, and {total_arrivals} should have"
        );
        say_passed(conclusion)?;
        self.results.push(report.result);
        Ok(report.output)
    }

    /// Ends the agent. Then checks that the log agrees with it and is whole, and that the secret has leaked nowhere.
    pub fn finish(mut self) -> Result<()> {
        self.send_task(&Task::ShowEnvironment)?;
        ensure!(self.read_report()?.output.contains(TOKEN_VARIABLE), "the agent has no placeholder");
        // This closes the agent's input, which ends it.
        self.agent.0.wait()?;

        let mut logged = Vec::new();
        for row in self.activity()? {
            let result = row.result.to_string();
            say!("  {DIM}{result:11} {}{DIM:#}", row.action)?;
            logged.push(result);
        }
        ensure!(logged == self.results, "the log holds {logged:?}, but the agent saw {:?}", self.results);

        // Locking signs the last records.
        self.setup.control.call::<()>(&Request::Lock)?;
        let state = self.setup.workspace.state();
        let head = garita_audit::head(&state.audit())?;
        say_passed(&garita_audit::verify(&state.audit(), Some(head))?.to_string())?;
        ensure_no_file_holds(&self.setup.secret, state.path())?;
        say_passed("The secret is not in the agent's environment, in its output or in any of Garita's files.")
    }

    /// Waits for a card, shows it, and returns its id.
    fn expect_card(&mut self, kind: CardKind, reason: Option<Reason>) -> Result<String> {
        let card = wait_for("a card", || Ok(self.open_cards()?.pop()))?;
        say!("\n  {}\n", card.to_string().replace('\n', "\n  "))?;
        ensure!(card.kind == kind && card.reason == reason, "that is not the card that the drill expected");
        Ok(card.id)
    }

    /// The person may have answered the card on the desktop already.
    fn answer_if_open(&mut self, id: &str, answer: &Request) -> Result<()> {
        if self.open_cards()?.iter().any(|card| card.id == id) {
            self.setup.control.call::<()>(answer)?;
        }
        Ok(())
    }

    fn open_cards(&mut self) -> Result<Vec<Card>> {
        Ok(self.setup.control.call(&Request::Cards)?)
    }

    fn activity(&mut self) -> Result<Vec<ActivityRow>> {
        let mut rows = Vec::new();
        self.setup.control.exchange::<Checked>(&Request::AuditActivity(Filter::default()), &[], |row| {
            rows.push(serde_json::from_str(row.get())?);
            Ok(())
        })?;
        Ok(rows)
    }

    fn pause(&self, action: &str) -> Result<()> {
        if self.is_interactive {
            console::ask(&format!("  Press Enter to {action}."))?;
        }
        Ok(())
    }

    fn read_report(&mut self) -> Result<Report> {
        let mut line = String::new();
        self.reports.read_line(&mut line)?;
        ensure!(!line.contains(&self.setup.secret), "the secret reached the agent");
        serde_json::from_str(&line).context("the agent ended early")
    }
}

/// Starts the agent confined if this machine can do that. With no passphrase, `run` starts its session unapproved.
fn start_agent(workspace: &Workspace) -> Result<KillOnDrop> {
    let trial = workspace.garita()?.args(["run", "--", "true"]).stderr(Stdio::piped()).output()?;
    let mut run = workspace.garita()?;
    run.arg("run");
    if !trial.status.success() {
        let reason = String::from_utf8_lossy(&trial.stderr);
        say!("{DIM}The agent runs unconfined here. {}{DIM:#}", text::visible(reason.trim()))?;
        run.arg("--unconfined");
    }
    run.arg("--").arg(std::env::current_exe()?).arg("drill-agent");
    Ok(KillOnDrop(run.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?))
}

fn say_passed(conclusion: &str) -> Result<()> {
    say!("  {GOOD}✓{GOOD:#} {conclusion}")?;
    Ok(())
}

fn ensure_no_file_holds(secret: &str, folder: &Path) -> Result<()> {
    for entry in if_readable(fs::read_dir(folder))?.into_iter().flatten() {
        let path = entry?.path();
        if path.is_dir() {
            ensure_no_file_holds(secret, &path)?;
        } else if path.is_file() {
            let content = if_readable(fs::read(&path))?.unwrap_or_default();
            ensure!(!String::from_utf8_lossy(&content).contains(secret), "the secret is in {}", path.display());
        }
    }
    Ok(())
}

/// An ended session's folder is removed in the background. overlayfs leaves a folder in it that nobody can read.
fn if_readable<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => Ok(None),
        result => result.map(Some),
    }
}
