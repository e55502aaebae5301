//! The list of running agents: each is added at its launch or first connection, and removed when its process ends.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use garita_audit::Happening;
use garita_caller::{Inspector, Process};
use garita_policy::{Name, Signature};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use super::agent::{AgentProcess, Session, SessionOptions};
use super::revocations::Revocations;
use crate::epoch::Epoch;
use crate::error::Error;
use crate::home::Home;
use crate::journal::Journal;

pub struct Sessions {
    agents: Mutex<HashMap<Process, Arc<AgentProcess>>>,
    pub(super) revocations: Revocations,
    /// Set by `revoke --all`, which also covers an earlier daemon's sessions that have not come back yet.
    earlier_sessions_are_revoked: AtomicBool,
    pub(super) inspector: Inspector,
    pub(super) journal: Arc<Journal>,
    epoch: Arc<Epoch>,
    /// Lets the blocking calls start tasks, whichever thread they are on.
    pub(crate) runtime: Handle,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionInfo {
    pub id: String,
    pub pid: u32,
    pub caller: String,
    pub approved: bool,
    pub confined: bool,
    pub signature: Signature,
    pub changed: bool,
    /// What to put in `callers.trusted` to pin it. It is known from its first request.
    pub fingerprint: Option<String>,
    /// How often it has used each credential.
    pub used: BTreeMap<String, u64>,
}

impl Sessions {
    pub(crate) fn new(home: &Home, journal: Arc<Journal>, epoch: Arc<Epoch>) -> Self {
        Self {
            agents: Mutex::default(),
            revocations: Revocations::load(home.revocations()),
            earlier_sessions_are_revoked: AtomicBool::new(false),
            inspector: Inspector::default(),
            journal,
            epoch,
            runtime: Handle::current(),
        }
    }

    /// Revokes one session, or with `None` all of them, and gives how many that were. Blocks.
    pub fn revoke(&self, id: Option<&str>) -> Result<usize, Error> {
        if id.is_none() {
            self.earlier_sessions_are_revoked.store(true, Ordering::SeqCst);
        }
        let mut agents = self.all();
        if let Some(id) = id {
            agents.retain(|agent| agent.session_id().eq_ignore_ascii_case(id));
            if agents.is_empty() {
                return Err(Error::NoSession(id.into()));
            }
        }
        agents.retain(|agent| !agent.revoked.swap(true, Ordering::SeqCst));
        for agent in &agents {
            self.journal.note(agent.note(Happening::Revoked, ""));
        }
        self.epoch.advance();
        let mut result = Ok(agents.len());
        for agent in &agents {
            if let Err(error) = self.revocations.add(agent.root) {
                result = Err(Error::RevocationNotStored(error));
            }
        }
        result
    }

    /// Oldest first, revoked ones included.
    pub(crate) fn all(&self) -> Vec<Arc<AgentProcess>> {
        let mut agents: Vec<_> = self.agents.lock().values().cloned().collect();
        agents.sort_by_key(|agent| (agent.root.started, agent.root.pid));
        agents
    }

    /// Gives each running agent a new session, which nobody has approved.
    pub(crate) fn renew_all(&self) {
        for agent in self.all().iter().filter(|agent| !agent.is_revoked()) {
            self.journal.note(agent.note(Happening::SessionEnded, "the vault was locked"));
            let earlier = agent.session.swap(Session::new());
            self.journal.note(agent.note(Happening::SessionStarted, format!("carries on from {}", earlier.id)));
        }
        self.epoch.advance();
    }

    pub(crate) fn end(&self, agent: &AgentProcess, why: &str) {
        if self.agents.lock().remove(&agent.root).is_some() {
            self.journal.note_counted_refusals(&agent.log_budget, |event, detail| agent.note(event, detail));
            self.journal.note(agent.note(Happening::SessionEnded, why));
            agent.ended.cancel();
            self.epoch.advance();
        }
    }

    pub(super) fn get(&self, root: Process) -> Option<Arc<AgentProcess>> {
        self.agents.lock().get(&root).cloned()
    }

    /// The agent whose root this process is. `options` are used only if it is new.
    pub(super) fn get_or_add(
        self: &Arc<Self>,
        root: Process,
        options: SessionOptions,
    ) -> io::Result<Arc<AgentProcess>> {
        let mut agents = self.agents.lock();
        if let Some(agent) = agents.get(&root) {
            return Ok(agent.clone());
        }
        let _in_runtime = self.runtime.enter();
        let exit = root.exit()?;
        let agent = Arc::new(AgentProcess::new(root, options));
        self.journal.note(agent.note(Happening::SessionStarted, describe(&agent.options)));
        if self.was_revoked_earlier(&agent) {
            agent.revoked.store(true, Ordering::SeqCst);
            self.journal.note(agent.note(Happening::Revoked, "before it came to this daemon"));
            if let Err(error) = self.revocations.add(root) {
                tracing::warn!("cannot record a revocation: {error}");
            }
        }
        agents.insert(root, agent.clone());

        let sessions = Arc::downgrade(self);
        let watched = agent.clone();
        tokio::spawn(async move {
            exit.await;
            if let Some(sessions) = sessions.upgrade() {
                sessions.end(&watched, "its process ended");
                sessions.revocations.forget(root);
            }
        });
        Ok(agent)
    }

    fn was_revoked_earlier(&self, agent: &AgentProcess) -> bool {
        let is_older_than_daemon =
            || Process::of(std::process::id()).is_some_and(|own| agent.root.started < own.started);
        self.revocations.contains(agent.root)
            || (agent.options.is_launched
                && self.earlier_sessions_are_revoked.load(Ordering::SeqCst)
                && is_older_than_daemon())
    }
}

fn describe(options: &SessionOptions) -> String {
    let confinement = if options.confined { "confined" } else { "unconfined" };
    match &options.scope {
        Some(scope) => {
            let names: Vec<&str> = scope.iter().map(Name::as_str).collect();
            format!("{confinement}, with only: {}", names.join(", "))
        }
        None => confinement.into(),
    }
}
