//! The two ends of a connection to Garita: the listener that it came to, and whoever opened it.

use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock};

use garita_caller::{Owners, Process, Relative, named_process};
use garita_logins::LoginFile;
use garita_policy::presets::Agent;
use garita_policy::{Action, Code, Credential, KeyFingerprint, Keys, Name, Policy, Refusal, Target};
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio::sync::OwnedMutexGuard;

use super::agent::{AgentProcess, SessionHandle};
use super::machine::{Handshake, HeldBytes};

/// For one session. Each may need a second descriptor upstream, and the rest are for other sessions and for `lock`.
static MAX_CONNECTIONS: LazyLock<usize> = LazyLock::new(|| {
    const CEILING: u64 = 8192;
    getrlimit(Resource::Nofile).current.map_or(CEILING, |descriptors| CEILING.min(descriptors / 3)) as usize
});

/// For one session, since an agent chooses the hosts.
const MAX_ACCEPTED_CERTIFICATES: usize = 4096;

/// One listener: the daemon's own, or that of a session under `garita run`.
pub struct Entrypoint {
    pub(super) owners: Owners,
    pub(super) agent: Option<Arc<AgentProcess>>,
    /// A confined process cannot leave its session, so what was learnt of the last one still holds.
    pub(super) last_opener: Mutex<Option<(Process, Opener)>>,
}

/// Whoever is at the other end of one connection.
pub struct Client {
    /// Or else why every request on the connection is refused.
    pub(crate) agent: Result<Arc<AgentProcess>, Refusal>,
    pub(crate) opener: Opener,
}

/// The process within a session that opened a connection.
#[derive(Clone)]
pub(crate) struct Opener {
    /// Names the agent, and the child of it that connected.
    pub label: Arc<str>,
    pub program: Option<Arc<Path>>,
    /// The coding agent that it is, or runs under.
    pub known_agent: Option<&'static Agent>,
}

impl Entrypoint {
    /// For the daemon's own listener, to which any process may come.
    pub fn shared() -> std::io::Result<Self> {
        Ok(Self { owners: Owners::here()?, agent: None, last_opener: Mutex::new(None) })
    }

    /// The daemon's own listener has none.
    pub fn session(&self) -> Option<SessionHandle> {
        self.agent.clone().map(SessionHandle)
    }
}

impl SessionHandle {
    /// The session as a whole, for an attempt that leaves no connection by which its process could be found.
    pub fn as_client(&self) -> Client {
        Client::of(self.0.clone(), Opener::new(&self.0, &[]))
    }
}

impl Client {
    pub(crate) fn of(agent: Arc<AgentProcess>, opener: Opener) -> Self {
        if agent.connections.fetch_add(1, Ordering::Relaxed) >= *MAX_CONNECTIONS {
            agent.connections.fetch_sub(1, Ordering::Relaxed);
            let message = format!("This session has {} connections open already.", *MAX_CONNECTIONS);
            return Self { agent: Err(Code::RateLimited.because(message)), opener };
        }
        Self { agent: Ok(agent), opener }
    }

    pub(crate) fn unidentified(problem: &str) -> Self {
        Self {
            agent: Err(Code::Unidentified.because(format!("Garita cannot tell who is calling: {problem}."))),
            opener: Opener { label: "unidentified".into(), program: None, known_agent: None },
        }
    }

    /// The same client, for a further connection that it opens inside this one. That counts against its limit too.
    pub fn nested(&self) -> Result<Self, Refusal> {
        let nested = Self::of(self.agent.clone()?, self.opener.clone());
        nested.agent.as_ref().map_err(Refusal::clone)?;
        Ok(nested)
    }

    pub fn is_identified(&self) -> bool {
        self.agent.is_ok()
    }

    /// Whether it runs on an attached machine.
    pub fn is_far(&self) -> bool {
        self.agent.as_ref().is_ok_and(|agent| agent.options.far.is_some())
    }

    /// A far client reaches this machine's own ports only where a credential that it was lent is bound to them.
    pub(crate) fn must_avoid_this_machine(&self, policy: &Policy, action: &Action) -> bool {
        let is_lent_at = |target: &Target| {
            let mut lent = policy.http_credentials_of(&target.host).filter(|credential| self.may_use(&credential.name));
            lent.any(|credential| credential.http().is_some_and(|http| http.is_bound_to(target)))
        };
        self.is_far() && action.credential().is_none() && !action.target().is_some_and(is_lent_at)
    }

    /// The folder in which the session was launched.
    pub fn project(&self) -> Option<&Path> {
        self.agent.as_ref().ok()?.options.folder.as_deref()
    }

    /// The file name of the program that opened the connection.
    pub fn program_name(&self) -> Option<&str> {
        self.opener.program.as_ref()?.file_name()?.to_str()
    }

    pub fn has_desktop(&self) -> bool {
        self.agent.as_ref().is_ok_and(|agent| agent.options.desktop.is_some())
    }

    /// What the session's waiting requests take up.
    pub fn held_bytes(&self) -> Arc<HeldBytes> {
        self.agent.as_ref().map(|agent| agent.held_bytes.clone()).unwrap_or_default()
    }

    /// A session can make its push slow to read, so it has one read at a time, and cannot keep the others waiting.
    pub async fn wait_for_push_turn(&self) -> Result<OwnedMutexGuard<()>, Refusal> {
        Ok(self.agent.clone()?.push_turn.clone().lock_owned().await)
    }

    /// Whether the session was started with this credential.
    pub fn may_use(&self, credential: &Name) -> bool {
        self.scope().is_none_or(|scope| scope.contains(credential))
    }

    pub fn has_logins(&self) -> bool {
        self.agent.as_ref().is_ok_and(|agent| !agent.options.logins.is_empty())
    }

    /// Whether the session sends a login's placeholders to this host, so that its connections there must be read.
    pub fn uses_login_at(&self, policy: &Policy, target: &Target) -> bool {
        policy.logins().any(|login| self.login_file(login).is_some() && login.is_login_host(target))
    }

    /// The file behind a login's credential, if the session was started with that login.
    pub fn login_file(&self, credential: &Credential) -> Option<&LoginFile> {
        let command = &credential.login?.agent.command;
        self.agent.as_ref().ok()?.options.logins.iter().find(|file| file.agent == *command)
    }

    /// Says which of the keys in a request to `target` are the session's own, and which are foreign.
    pub fn sort_keys(&self, policy: &Policy, target: &Target, presented: &[KeyFingerprint]) -> Keys {
        match &self.agent {
            Ok(agent) if !presented.is_empty() => agent.keys.sort(policy, target, presented),
            _ => Keys::default(),
        }
    }

    /// Whether a tunnel to this host would work. A session that began with no tunnels has no public roots, so a
    /// program there gets one only once it has shown that it goes by roots of its own.
    pub fn can_use_tunnel(&self, target: &Target) -> bool {
        let Ok(agent) = &self.agent else { return true };
        !agent.options.has_short_bundle || agent.rejected_certificates.lock().contains(&self.handshake_at(target))
    }

    pub fn note_accepted_certificate(&self, target: &Target) {
        let Ok(agent) = &self.agent else { return };
        let mut accepted = agent.accepted_certificates.lock();
        if accepted.len() < MAX_ACCEPTED_CERTIFICATES {
            accepted.insert(self.handshake_at(target));
        }
    }

    /// Whether this program may have accepted Garita's certificate for this host before.
    pub fn may_trust_certificate(&self, target: &Target) -> bool {
        let Ok(agent) = &self.agent else { return true };
        let accepted = agent.accepted_certificates.lock();
        accepted.len() >= MAX_ACCEPTED_CERTIFICATES || accepted.contains(&self.handshake_at(target))
    }

    pub(crate) fn handshake_at(&self, target: &Target) -> Handshake {
        Handshake { program: self.opener.program.clone(), target: target.clone() }
    }

    pub(crate) fn scope(&self) -> Option<&[Name]> {
        self.agent.as_ref().ok()?.options.scope.as_deref()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if let Ok(agent) = &self.agent {
            agent.connections.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

impl Opener {
    /// `ancestors` runs upward from the process that opened the connection.
    pub(super) fn new(agent: &AgentProcess, ancestors: &[Relative]) -> Self {
        let root_index = ancestors.iter().position(|relative| Some(relative.process) == agent.root());
        let in_session = root_index.map_or(ancestors, |index| &ancestors[..=index]);
        let outermost = in_session.iter().rev().find_map(|relative| Some((relative.agent()?, relative.process)));
        let mut label = agent.label();
        if let Some((known, process)) = outermost
            && Some(process) != agent.root()
        {
            label = format!("{} under {label}", known.name);
        }
        if let Some(child) = named_process(in_session).filter(|child| Some(child.process) != agent.root()) {
            let name = child.path.as_deref().and_then(|path| path.file_name()).unwrap_or("unknown".as_ref());
            label += &format!(" via {} (pid {})", name.display(), child.process.pid);
        }
        let program = in_session.first().and_then(|opener| opener.path.as_deref()).map(Arc::from);
        Self { label: label.into(), program, known_agent: outermost.map(|(known, _)| known) }
    }
}
