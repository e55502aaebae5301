//! Ties each connection to a session: by the listener that it came to, and by what the kernel says of its owner.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use garita_audit::Happening;
use garita_caller::{Owners, Process, Relative, Unidentified, ancestry, session_root};
use garita_logins::LoginFile;
use garita_policy::{Caller, KeyFingerprint, Name, Program};
use parking_lot::Mutex;

use super::agent::{AgentProcess, Desktop, SessionOptions};
use super::client::{Client, Entrypoint, Opener};
use super::registry::Sessions;
use crate::error::Error;

const MAX_NAME_BYTES: usize = 256;
const MAX_SCOPE_NAMES: usize = 4096;

/// What `garita run` says of the process that it has started.
pub struct Launch {
    /// The process that asks. It must be an ancestor of the one launched.
    pub launcher: u32,
    pub pid: u32,
    pub name: String,
    pub folder: Option<PathBuf>,
    pub scope: Option<Vec<Name>>,
    pub logins: Vec<LoginFile>,
    pub confined: bool,
    pub desktop: Option<Desktop>,
    /// The agent's own login and keys, which the vault does not hold.
    pub own_keys: Vec<KeyFingerprint>,
    /// Its trust bundle has no public roots.
    pub has_short_bundle: bool,
    /// A netlink socket from inside the session's network, where it has its own.
    pub netlink: Option<OwnedFd>,
}

#[derive(Debug, thiserror::Error)]
enum IdentifyError {
    #[error(transparent)]
    Owner(#[from] Unidentified),
    #[error("the process is not in the tree of the session whose port it used")]
    OtherSession,
    #[error("its process has ended")]
    Ended,
    #[error(transparent)]
    Watch(#[from] std::io::Error),
}

impl Sessions {
    /// Adds the session of a process under `garita run`. `by_person` says that the passphrase came with it. Blocks.
    pub(crate) fn launch(self: &Arc<Self>, launch: Launch, by_person: bool) -> Result<Entrypoint, Error> {
        let failed = |problem: &str| Error::Launch(problem.into());
        if launch.name.len() > MAX_NAME_BYTES || launch.scope.iter().flatten().count() > MAX_SCOPE_NAMES {
            return Err(failed("its name or its list of credentials is too long"));
        }
        let root = Process::of(launch.pid).ok_or_else(|| failed("its process is gone"))?;
        let mut parents = std::iter::successors(root.parent(), |pid| Process::of(*pid)?.parent());
        if !parents.any(|pid| pid == launch.launcher) {
            return Err(failed("its process is not the caller's child"));
        }
        // A revoked one may have come to the daemon's own listener first, and it still needs its refusals served.
        if self.get(root).is_some_and(|agent| !agent.is_revoked()) {
            return Err(failed("its process has one already"));
        }
        let owners = match launch.netlink {
            Some(netlink) => Owners::through(netlink),
            None => Owners::here().map_err(|error| failed(&error.to_string()))?,
        };
        let options = SessionOptions {
            logins: launch.logins,
            name: launch.name,
            folder: launch.folder,
            is_launched: true,
            confined: launch.confined,
            cannot_click: launch.confined && (by_person || !self.runs_under_an_agent(launch.launcher)),
            scope: launch.scope,
            desktop: launch.desktop,
            own_keys: launch.own_keys,
            has_short_bundle: launch.has_short_bundle,
            far: None,
        };
        let agent = self.get_or_add(root, options).map_err(|error| failed(&error.to_string()))?;
        Ok(Entrypoint { owners, agent: Some(agent), last_opener: Mutex::new(None) })
    }

    /// The client, if it is the process that came last to this confined session's listener. Otherwise the error is
    /// a hint for `search`. This takes microseconds.
    pub(crate) fn recognize(
        entrypoint: &Entrypoint,
        client: SocketAddr,
        server: SocketAddr,
    ) -> Result<Client, Option<Process>> {
        let owner = entrypoint.owners.same_as_last(client, server);
        match (&entrypoint.agent, &*entrypoint.last_opener.lock()) {
            (Some(agent), Some((last, opener))) if Some(*last) == owner => {
                Ok(Client::of(agent.clone(), opener.clone()))
            }
            _ => Err(owner),
        }
    }

    /// Finds the connection's owner and its session. `has_changed` is asked once for each agent's program. Blocks.
    pub(crate) fn search(
        self: &Arc<Self>,
        entrypoint: &Entrypoint,
        hint: Option<Process>,
        [client, server]: [SocketAddr; 2],
        has_changed: impl FnOnce(&Program) -> bool,
    ) -> Client {
        let root = entrypoint.agent.as_ref().and_then(|agent| agent.root());
        let owner = hint.map_or_else(|| entrypoint.owners.search(client, server, root.map(|root| root.pid)), Ok);
        let ancestors = owner.map(|owner| ancestry(owner, root));
        let (agent, ancestors) = match self.agent_of(entrypoint, ancestors) {
            Ok(found) => found,
            Err(error) => return Client::unidentified(&error.to_string()),
        };
        self.inspect(&agent, has_changed);
        let opener = Opener::new(&agent, &ancestors);
        if let Some(owner) = ancestors.first().filter(|_| is_private(entrypoint)) {
            *entrypoint.last_opener.lock() = Some((owner.process, opener.clone()));
        }
        Client::of(agent, opener)
    }

    fn agent_of(
        self: &Arc<Self>,
        entrypoint: &Entrypoint,
        ancestors: Result<Vec<Relative>, Unidentified>,
    ) -> Result<(Arc<AgentProcess>, Vec<Relative>), IdentifyError> {
        let ancestors = match ancestors {
            // A process can hide its descriptors, but nothing else could have reached this listener.
            Err(Unidentified::NoOwner) if is_private(entrypoint) => Vec::new(),
            other => other?,
        };
        let Some(agent) = &entrypoint.agent else { return Ok((self.agent_around(&ancestors)?, ancestors)) };
        if is_private(entrypoint) || ancestors.last().is_some_and(|top| Some(top.process) == agent.root()) {
            Ok((agent.clone(), ancestors))
        } else {
            Err(IdentifyError::OtherSession)
        }
    }

    /// The agent of a process that came to the daemon's own listener.
    fn agent_around(self: &Arc<Self>, ancestors: &[Relative]) -> Result<Arc<AgentProcess>, IdentifyError> {
        let is_revoked = |relative: &&Relative| {
            self.revocations.contains(relative.process)
                || self.get(relative.process).is_some_and(|agent| agent.is_revoked())
        };
        let is_launched = |relative: &&Relative| self.get(relative.process).is_some_and(|a| a.options.is_launched);
        // A process under a revoked one stays revoked, and one under `garita run` stays in that session.
        let root = ancestors.iter().find(is_revoked).or_else(|| ancestors.iter().find(is_launched));
        let root = root.or_else(|| session_root(ancestors)).ok_or(IdentifyError::Ended)?;
        let name = root.path.as_deref().unwrap_or("unknown".as_ref()).display().to_string();
        Ok(self.get_or_add(root.process, SessionOptions { name, ..SessionOptions::default() })?)
    }

    pub(crate) fn runs_under_an_agent(&self, pid: u32) -> bool {
        let ancestors = Process::of(pid).map(|process| ancestry(process, None)).unwrap_or_default();
        ancestors.iter().any(|relative| relative.agent().is_some() || self.get(relative.process).is_some())
    }

    /// Reads the code of the agent's root process, once. Its other connections wait for that.
    fn inspect(&self, agent: &AgentProcess, has_changed: impl FnOnce(&Program) -> bool) {
        let mut is_new = false;
        let caller = agent.caller.get_or_init(|| {
            is_new = true;
            // A root that has just ended has no identity, so no pin matches it.
            let program = agent.root().and_then(|root| self.inspector.program(root)).unwrap_or_default();
            Caller { changed: has_changed(&program), program }
        });
        if is_new {
            let changed = if caller.changed { ", changed since it was last approved" } else { "" };
            let detail = format!("{}{changed}", caller.program.fingerprint());
            self.journal.note(agent.note(Happening::SessionIdentified, detail));
        }
    }
}

/// On Linux nothing outside a confined session can reach its listener, so there the listener proves the session.
fn is_private(entrypoint: &Entrypoint) -> bool {
    cfg!(target_os = "linux") && entrypoint.agent.as_ref().is_some_and(|agent| agent.options.confined)
}
