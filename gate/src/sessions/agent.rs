//! An agent's process, and its session.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwap;
use garita_audit::{Happening, Note};
use garita_caller::Process;
use garita_logins::LoginFile;
use garita_policy::presets::agent_at;
use garita_policy::{Caller, Code, KeyFingerprint, Name, Policy, Refusal, ReportedId, Signature};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::keys::SessionKeys;
use super::machine::{Allowance, FarOrigin, Handshake, HeldBytes};
use super::name::session_name;
use crate::ids::new_id;
use crate::journal::LogBudget;

/// Whom a session belongs to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Principal {
    Local(Process),
    /// A process that a relay reports. The number is the daemon's own, since a relay can repeat an id.
    Far {
        number: u64,
        id: ReportedId,
    },
}

/// One agent's process and all that it starts. A lock gives it a new session, but a revocation sticks to it.
pub(crate) struct AgentProcess {
    pub principal: Principal,
    pub options: SessionOptions,
    /// Its code. This is read at its first connection, when it has long finished starting through `env` or a shell.
    pub caller: OnceLock<Caller>,
    pub session: ArcSwap<Session>,
    /// The ids of the sessions that it had before each lock, oldest first.
    pub earlier_sessions: Mutex<Vec<String>>,
    pub revoked: AtomicBool,
    pub ended: CancellationToken,
    pub connections: Arc<AtomicUsize>,
    pub log_budget: Arc<LogBudget>,
    pub held_bytes: Arc<HeldBytes>,
    pub push_turn: Arc<tokio::sync::Mutex<()>>,
    /// A permit for each byte that its waiting requests would show on their cards.
    pub room_for_details: Arc<Semaphore>,
    pub keys: SessionKeys,
    pub accepted_certificates: Arc<Mutex<HashSet<Handshake>>>,
    pub rejected_certificates: Arc<Mutex<HashSet<Handshake>>>,
}

/// How an agent was started.
#[derive(Default)]
pub(crate) struct SessionOptions {
    /// What it is called until it has been identified.
    pub name: String,
    /// Where it was launched, if that is on this machine.
    pub folder: Option<PathBuf>,
    /// `garita run` started it.
    pub is_launched: bool,
    pub confined: bool,
    /// It is confined, and no agent outside could have started it in order to press its notifications' buttons.
    pub cannot_click: bool,
    /// The credentials that it may use, where that is not all of them.
    pub scope: Option<Vec<Name>>,
    /// The real files of the logins for which it has placeholders.
    pub logins: Vec<LoginFile>,
    /// The agent's own login and keys, which the vault does not hold.
    pub own_keys: Vec<KeyFingerprint>,
    /// Its trust bundle has no public roots, so its clients would reject a tunnelled host.
    pub has_short_bundle: bool,
    pub desktop: Option<Desktop>,
    pub far: Option<FarOrigin>,
}

/// The desktop on which a confined session was launched.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Desktop {
    /// The whole environment for a program that is run there on the session's behalf.
    pub variables: BTreeMap<String, String>,
}

/// What approvals belong to. It lasts until its process ends or the vault locks.
pub(crate) struct Session {
    pub id: String,
    /// How often it has used each credential.
    pub uses: Mutex<BTreeMap<Name, u64>>,
}

/// A session under `garita run`, as its launcher's connection knows it.
#[derive(Clone)]
pub struct SessionHandle(pub(crate) Arc<AgentProcess>);

impl AgentProcess {
    pub fn new(principal: Principal, options: SessionOptions) -> Self {
        let allowance = options.far.as_ref().map_or_else(Allowance::default, |far| far.machine.allowance.clone());
        Self {
            principal,
            push_turn: Arc::default(),
            keys: SessionKeys::new(&options.own_keys),
            accepted_certificates: allowance.accepted_certificates,
            rejected_certificates: allowance.rejected_certificates,
            options,
            caller: OnceLock::new(),
            session: ArcSwap::new(Session::new()),
            earlier_sessions: Mutex::default(),
            revoked: AtomicBool::new(false),
            ended: CancellationToken::new(),
            connections: allowance.connections,
            log_budget: allowance.log_budget,
            held_bytes: allowance.held_bytes,
            room_for_details: allowance.room_for_details,
        }
    }

    /// Its process, if that is on this machine.
    pub fn root(&self) -> Option<Process> {
        match self.principal {
            Principal::Local(root) => Some(root),
            Principal::Far { .. } => None,
        }
    }

    /// On whichever machine it runs.
    pub fn pid(&self) -> u32 {
        let reported = self.options.far.as_ref().map(|far| far.root.pid);
        self.root().map(|root| root.pid).or(reported).unwrap_or_default()
    }

    /// The name of its machine, if that is another one.
    pub fn machine(&self) -> Option<String> {
        self.options.far.as_ref().map(|far| far.machine.label())
    }

    /// A far session gets a new id with each link, so its machine keeps the denial of its session card.
    pub fn note_denial(&self, now: Duration, lasts: Duration) {
        if let Some(far) = &self.options.far {
            far.machine.note_denial(far.id, now, lasts);
        }
    }

    /// Whether the two are one agent, or run on one attached machine.
    pub fn shares_limits_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.connections, &other.connections)
    }

    pub fn session_id(&self) -> String {
        self.session.load().id.clone()
    }

    /// Of every session that it has had, oldest first.
    pub fn session_ids(&self) -> Vec<String> {
        let mut ids = self.earlier_sessions.lock().clone();
        ids.push(self.session_id());
        ids
    }

    pub fn label(&self) -> String {
        if let Some(far) = &self.options.far {
            return far.label();
        }
        let pid = self.pid();
        let Some(caller) = self.caller.get() else { return format!("{} (pid {pid})", self.options.name) };
        let path = &caller.program.main_file().path;
        match agent_at(path) {
            Some(agent) => format!("{} at {} (pid {pid})", agent.name, path.display()),
            None => format!("{} (pid {pid})", path.display()),
        }
    }

    /// As its owner thinks of it. This reads a file or two.
    pub fn name(&self) -> String {
        let command = Path::new(&self.options.name);
        let running = self.caller.get().and_then(|caller| agent_at(&caller.program.main_file().path));
        match running.or_else(|| agent_at(command)) {
            Some(agent) => self.name_as(&agent.name),
            None => self.name_as(&command.file_name().unwrap_or_default().to_string_lossy()),
        }
    }

    pub fn name_as(&self, program: &str) -> String {
        let name = session_name(program, self.options.folder.as_deref());
        match &self.options.far {
            Some(far) => name + &far.place(),
            None => name,
        }
    }

    pub fn signature(&self, policy: &Policy) -> Signature {
        self.caller.get().map_or(Signature::Unsigned, |caller| policy.signature_of(&caller.program))
    }

    /// Whether its program differs from the one last approved under that path.
    pub fn has_changed(&self) -> bool {
        self.caller.get().is_some_and(|caller| caller.changed)
    }

    /// A note for the log about this session.
    pub fn note(&self, event: Happening, detail: impl Into<String>) -> Note {
        let is_named =
            matches!(event, Happening::SessionStarted | Happening::SessionIdentified | Happening::SessionEnded);
        let name = is_named.then(|| self.name());
        let project = self.options.folder.as_ref().filter(|_| is_named).map(|folder| folder.display().to_string());
        Note { session: Some(self.session_id()), caller: Some(self.label()), name, project, ..Note::new(event, detail) }
    }

    pub fn is_revoked(&self) -> bool {
        self.revoked.load(Ordering::SeqCst)
    }

    /// Whether it is over only because its process has exited.
    pub fn has_exited(&self) -> bool {
        self.ended.is_cancelled() && !self.is_revoked()
    }

    pub fn check_active(&self) -> Result<(), Refusal> {
        if self.is_revoked() {
            return Err(Code::Revoked.because("The user revoked this session. Do not try again."));
        }
        if self.ended.is_cancelled() {
            return Err(Code::Revoked.because("The process that this session belonged to has ended."));
        }
        Ok(())
    }
}

impl Session {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { id: new_id('s'), uses: Mutex::default() })
    }

    pub fn count_use(&self, credential: &Name) {
        *self.uses.lock().entry(credential.clone()).or_default() += 1;
    }
}

impl SessionHandle {
    pub fn id(&self) -> String {
        self.0.session_id()
    }

    pub fn has_ended(&self) -> bool {
        self.0.ended.is_cancelled()
    }

    /// Resolves when the session's process has ended, or the daemon stops.
    pub async fn ended(&self) {
        self.0.ended.cancelled().await;
    }

    /// A note for the log about this session.
    pub fn note(&self, event: Happening, detail: impl Into<String>) -> Note {
        self.0.note(event, detail)
    }
}
