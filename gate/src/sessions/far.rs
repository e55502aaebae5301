//! The sessions that a relay reports. A report can narrow what a session may use, and earns it no trust.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use garita_policy::presets::AGENTS;
use garita_policy::{Code, Refusal, ReportedOpener, ReportedSession};
use sha2::{Digest, Sha256};

use super::agent::{SessionHandle, SessionOptions};
use super::client::{Client, Opener};
use super::machine::{FarOrigin, Machine};
use super::registry::Sessions;

impl Sessions {
    pub(crate) fn start_far(
        &self,
        machine: &Arc<Machine>,
        report: ReportedSession,
        now: Duration,
    ) -> Result<SessionHandle, Refusal> {
        if !machine.charge_start(now) {
            return Err(Code::RateLimited.because("This machine has started too many sessions. Try again in 5 s."));
        }
        let mut scope = machine.lending.credentials.clone();
        if let Some(wanted) = &report.scope {
            scope.retain(|name| wanted.contains(name));
        }
        let mut logins = machine.lending.logins.clone();
        if let Some(wanted) = &report.logins {
            logins.retain(|file| wanted.contains(&file.agent));
        }
        // It is not `confined`, no click approves for it, and it has neither a desktop nor keys of its own.
        let options = SessionOptions {
            name: report.root.path.clone(),
            scope: Some(scope),
            logins,
            has_short_bundle: report.has_short_bundle,
            far: Some(FarOrigin {
                machine: machine.clone(),
                id: report.id,
                root: report.root,
                project: report.project,
                confined: report.confined,
            }),
            ..SessionOptions::default()
        };
        Ok(SessionHandle(self.add_far(report.id, &report.ancestors, options)?))
    }
}

impl SessionHandle {
    /// The client of one connection that a relay has passed on for this session.
    pub fn reported_client(&self, reported: &ReportedOpener) -> Client {
        let agent = &self.0;
        let root = agent.options.far.as_ref().map(|far| &far.root);
        let mut label = agent.label();
        if let Some(child) = reported.process.as_ref().filter(|process| root.is_none_or(|root| root.pid != process.pid))
        {
            label += &format!(" via {child}");
        }
        let opener = Opener {
            label: label.into(),
            program: reported.process.as_ref().map(|process| program_key(&process.path)),
            // As for a local process, a name is enough to open the agent's own hosts for reading.
            known_agent: AGENTS.iter().find(|known| reported.agent.as_ref() == Some(&known.command)),
        };
        Client::of(agent.clone(), opener)
    }
}

/// The program is only compared, and kept for as long as the machine is attached. A reported path can be long.
fn program_key(path: &str) -> Arc<Path> {
    Path::new(&hex::encode(Sha256::digest(path))).into()
}
