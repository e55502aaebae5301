//! The list of running agents: each is added at its launch or first connection, and removed when its process ends.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use garita_audit::{Happening, Note};
use garita_caller::{Inspector, Process};
use garita_policy::{Code, Name, Refusal, ReportedId, Signature};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use super::agent::{AgentProcess, Principal, Session, SessionHandle, SessionOptions};
use super::far_processes::FarProcesses;
use super::revocations::Revocations;
use crate::epoch::Epoch;
use crate::error::Error;
use crate::home::Home;
use crate::journal::Journal;

const MAX_SESSIONS_OF_A_MACHINE: usize = 64;
const MAX_DISCONNECTED: usize = 1024;

pub struct Sessions {
    agents: Mutex<HashMap<Principal, Arc<AgentProcess>>>,
    far_sessions_started: AtomicU64,
    far_processes: FarProcesses,
    /// Far sessions whose link has dropped, oldest first. They may come back, so `revoke` still finds them.
    disconnected: Mutex<Vec<Disconnected>>,
    pub(super) revocations: Revocations,
    /// Set by `revoke --all`, which also covers an earlier daemon's sessions that have not come back yet.
    earlier_sessions_are_revoked: AtomicBool,
    pub(super) inspector: Inspector,
    pub(super) journal: Arc<Journal>,
    epoch: Arc<Epoch>,
    /// Lets the blocking calls start tasks, whichever thread they are on.
    pub(crate) runtime: Handle,
}

struct Disconnected {
    session: String,
    id: ReportedId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionInfo {
    pub id: String,
    /// Such as "Claude Code in shop (feat/cart)". It is safe to show.
    pub name: String,
    pub pid: u32,
    pub caller: String,
    pub approved: bool,
    pub confined: bool,
    /// The command that attached its machine, if that is another one. `pid` and `caller` are then only reported.
    pub machine: Option<String>,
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
            far_sessions_started: AtomicU64::new(0),
            far_processes: FarProcesses::load(home.far_processes()),
            disconnected: Mutex::default(),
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
        let mut all_far = Ok(());
        if id.is_none() {
            self.earlier_sessions_are_revoked.store(true, Ordering::SeqCst);
            all_far = self.far_processes.revoke_all();
        }
        let mut agents = self.all();
        let is_meant = |gone: &mut Disconnected| id.is_none_or(|id| gone.session.eq_ignore_ascii_case(id));
        let disconnected: Vec<Disconnected> = self.disconnected.lock().extract_if(.., is_meant).collect();
        if let Some(id) = id {
            agents.retain(|agent| agent.session_id().eq_ignore_ascii_case(id));
            if agents.is_empty() && disconnected.is_empty() {
                return Err(Error::NoSession(id.into()));
            }
        }
        agents.retain(|agent| !agent.revoked.swap(true, Ordering::SeqCst));
        for agent in &agents {
            self.journal.note(agent.note(Happening::Revoked, ""));
        }
        self.epoch.advance();
        let mut stored = Vec::new();
        for agent in &agents {
            stored.push(match agent.principal {
                Principal::Local(root) => self.revocations.add(root),
                Principal::Far { id, .. } => self.far_processes.revoke(id),
            });
        }
        for gone in disconnected {
            self.journal
                .note(Note { session: Some(gone.session), ..Note::new(Happening::Revoked, "while its link was down") });
            stored.push(self.far_processes.revoke(gone.id));
        }
        let count = stored.len();
        stored.push(all_far);
        stored.into_iter().collect::<io::Result<()>>().map_err(Error::RevocationNotStored)?;
        Ok(count)
    }

    /// Ends a far session whose process has ended.
    pub fn end_far(&self, session: &SessionHandle) {
        if let Principal::Far { id, .. } = session.0.principal {
            self.far_processes.leave(id);
        }
        self.end(&session.0, "its process is reported to have ended");
    }

    /// Ends a far session whose link has dropped.
    pub fn disconnect_far(&self, session: &SessionHandle) {
        if let Principal::Far { id, .. } = session.0.principal
            && !session.0.is_revoked()
            && !session.has_ended()
        {
            let mut disconnected = self.disconnected.lock();
            if disconnected.len() == MAX_DISCONNECTED {
                disconnected.remove(0);
            }
            disconnected.push(Disconnected { session: session.id(), id });
        }
        self.end(&session.0, "the link to its machine has dropped");
    }

    /// Oldest first, with the far ones after the local ones. Revoked ones are included.
    pub(crate) fn all(&self) -> Vec<Arc<AgentProcess>> {
        let mut agents: Vec<_> = self.agents.lock().values().cloned().collect();
        agents.sort_by_key(|agent| match agent.principal {
            Principal::Local(root) => (0, root.started, root.pid),
            Principal::Far { number, .. } => (1, number, 0),
        });
        agents
    }

    /// Gives each running agent a new session, which nobody has approved.
    pub(crate) fn renew_all(&self) {
        for agent in self.all().iter().filter(|agent| !agent.is_revoked()) {
            self.journal.note(agent.note(Happening::SessionEnded, "the vault was locked"));
            let earlier = agent.session.swap(Session::new());
            agent.earlier_sessions.lock().push(earlier.id.clone());
            self.journal.note(agent.note(Happening::SessionStarted, format!("carries on from {}", earlier.id)));
        }
        self.epoch.advance();
    }

    pub(crate) fn end(&self, agent: &AgentProcess, why: &str) {
        if self.agents.lock().remove(&agent.principal).is_some() {
            self.journal.note_counted_refusals(&agent.log_budget, |event, detail| agent.note(event, detail));
            self.journal.note(agent.note(Happening::SessionEnded, why));
            agent.ended.cancel();
            self.epoch.advance();
        }
    }

    /// Starts a session that belongs to the daemon's own process.
    pub(crate) fn start_own(self: &Arc<Self>, name: &str) -> Result<SessionHandle, Error> {
        let failed = |problem: &str| Error::Launch(problem.into());
        let own = Process::of(std::process::id()).ok_or_else(|| failed("the daemon cannot find its own process"))?;
        let options = SessionOptions { name: name.into(), ..SessionOptions::default() };
        self.get_or_add(own, options).map(SessionHandle).map_err(|error| failed(&error.to_string()))
    }

    pub(super) fn get(&self, root: Process) -> Option<Arc<AgentProcess>> {
        self.agents.lock().get(&Principal::Local(root)).cloned()
    }

    /// The agent whose root this process is. `options` are used only if it is new.
    pub(super) fn get_or_add(
        self: &Arc<Self>,
        root: Process,
        options: SessionOptions,
    ) -> io::Result<Arc<AgentProcess>> {
        let mut agents = self.agents.lock();
        if let Some(agent) = agents.get(&Principal::Local(root)) {
            return Ok(agent.clone());
        }
        let _in_runtime = self.runtime.enter();
        let exit = root.last_of_session(options.confined).exit()?;
        let agent = Arc::new(AgentProcess::new(Principal::Local(root), options));
        self.journal.note(agent.note(Happening::SessionStarted, describe(&agent.options)));
        if self.was_revoked_earlier(root, &agent.options) {
            agent.revoked.store(true, Ordering::SeqCst);
            self.journal.note(agent.note(Happening::Revoked, "before it came to this daemon"));
            if let Err(error) = self.revocations.add(root) {
                tracing::warn!("cannot record a revocation: {error}");
            }
        }
        agents.insert(agent.principal, agent.clone());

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

    pub(super) fn add_far(
        &self,
        id: ReportedId,
        ancestors: &[ReportedId],
        options: SessionOptions,
    ) -> Result<Arc<AgentProcess>, Refusal> {
        let number = self.far_sessions_started.fetch_add(1, Ordering::Relaxed);
        let agent = Arc::new(AgentProcess::new(Principal::Far { number, id }, options));
        let mut agents = self.agents.lock();
        if agents.values().filter(|other| other.shares_limits_with(&agent)).count() >= MAX_SESSIONS_OF_A_MACHINE {
            let message = format!("This machine has {MAX_SESSIONS_OF_A_MACHINE} sessions already.");
            return Err(Code::RateLimited.because(message));
        }
        self.disconnected.lock().retain(|gone| gone.id != id);
        self.journal.note(agent.note(Happening::SessionStarted, describe(&agent.options)));
        if self.far_processes.arrive(id, ancestors) {
            agent.revoked.store(true, Ordering::SeqCst);
            self.journal.note(agent.note(Happening::Revoked, "before it was reported"));
        }
        agents.insert(agent.principal, agent.clone());
        Ok(agent)
    }

    fn was_revoked_earlier(&self, root: Process, options: &SessionOptions) -> bool {
        let is_older_than_daemon = || Process::of(std::process::id()).is_some_and(|own| root.started < own.started);
        self.revocations.contains(root)
            || (options.is_launched
                && self.earlier_sessions_are_revoked.load(Ordering::SeqCst)
                && is_older_than_daemon())
    }
}

fn describe(options: &SessionOptions) -> String {
    let confinement = if options.far.is_some() {
        "on another machine"
    } else if options.confined {
        "confined"
    } else {
        "unconfined"
    };
    match &options.scope {
        Some(scope) => {
            let names: Vec<&str> = scope.iter().map(Name::as_str).collect();
            format!("{confinement}, with only: {}", names.join(", "))
        }
        None => confinement.into(),
    }
}
