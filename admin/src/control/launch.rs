//! Starts the session of a process that `garita run` has launched.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};

use garita_caller::ConfinementClaim;
use garita_gate::{Authority, Launch, SessionHandle};
use garita_logins::Placeholders;
use garita_policy::{LoginPart, Policy};

use crate::daemon::Daemon;
use crate::failure::Failure;

/// By the agent's command.
pub fn login_placeholders(policy: &Policy) -> BTreeMap<String, Placeholders> {
    let mut by_agent = BTreeMap::<String, Placeholders>::new();
    for credential in policy.logins() {
        let Some(source) = credential.login else { continue };
        let placeholders = by_agent.entry(source.agent.command.clone()).or_default();
        match source.part {
            LoginPart::Subscription => placeholders.token = credential.placeholder.to_string(),
            LoginPart::ApiKey => placeholders.key = Some(credential.placeholder.to_string()),
        }
    }
    by_agent
}

/// `descriptors` are the session's listener and, where it has a network of its own, a netlink socket from there
/// and the link to its warden.
pub(super) fn start_session(
    daemon: &dyn Daemon,
    mut launch: Launch,
    descriptors: Vec<OwnedFd>,
    authority: Option<&Authority>,
) -> Result<Option<SessionHandle>, Failure> {
    let mut descriptors = descriptors.into_iter();
    let listener = descriptors.next().ok_or_else(|| Failure::other("no listener came with the launch"))?;
    // Any process of this user can send a launch, and cards tell the person that a session is confined.
    if launch.confined {
        launch.netlink = descriptors.next();
        let claim = ConfinementClaim {
            pid: launch.pid,
            listener: listener.as_fd(),
            netlink: launch.netlink.as_ref().map(AsFd::as_fd),
            control_socket: &daemon.control_socket(),
        };
        claim.check().map_err(|reason| Failure::NotConfined(reason.to_string()))?;
    }

    let link = descriptors.next().filter(|_| launch.netlink.is_some());
    let launcher = launch.launcher;
    let entrypoint = daemon.gate().launch(launch, authority)?;
    let session = entrypoint.session();
    if let Some(session) = &session {
        daemon.note_launcher(launcher, session.clone());
    }
    daemon.serve_session(TcpListener::from(listener), entrypoint, link)?;
    Ok(session)
}
