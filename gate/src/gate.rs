//! The gate's parts, and the check that every request starts with.

use std::net::SocketAddr;
use std::sync::Arc;

use garita_policy::{Code, Refusal, Requester};

use crate::approvals::Approvals;
use crate::clock::Clock;
use crate::epoch::Epoch;
use crate::journal::{Journal, LogBudget};
use crate::own_ports::{OwnPorts, check_not_this_machine};
use crate::rate::RateLimits;
use crate::remembered::RememberedShells;
use crate::request::{Evaluation, Request};
use crate::secrets::{Secrets, Snapshot};
use crate::sessions::{AgentProcess, Client, Sessions};

pub struct Gate {
    pub sessions: Arc<Sessions>,
    pub(crate) approvals: Arc<Approvals>,
    pub secrets: Secrets,
    pub journal: Arc<Journal>,
    pub own_ports: OwnPorts,
    pub(crate) rates: RateLimits,
    pub(crate) remembered: RememberedShells,
    /// Shared by all callers that belong to no session.
    pub(crate) unidentified_budget: LogBudget,
    pub(crate) epoch: Arc<Epoch>,
    pub(crate) clock: Arc<dyn Clock>,
}

impl Gate {
    /// Checks that the vault is unlocked and the client's session is live. A channel calls this for what it does
    /// before it has an action.
    pub fn check_session(&self, client: &Client) -> Result<Arc<Snapshot>, Refusal> {
        let (snapshot, _) = self.live_session(client)?;
        Ok(snapshot)
    }

    /// Refuses the request, or says which approvals it needs. It changes nothing, so it can be repeated at any time.
    pub(crate) fn evaluate(&self, request: &Request) -> Result<Evaluation, Refusal> {
        // Read first, so that an event during the evaluation makes it count as outdated.
        let epoch = self.epoch.current();
        let Request { client, action } = request;
        let (snapshot, agent) = self.live_session(client)?;
        let policy = &snapshot.policy;
        let signature = agent.signature(policy);
        let requester = Requester { signature, agent: client.opener.known_agent, scope: client.scope() };
        let mut requirements = policy.judge(action, requester)?;
        // Nobody here has launched a far session, so it gets nothing before its card, not even this machine's network.
        requirements.session |= client.is_far();
        if agent.options.far.as_ref().is_some_and(|far| far.is_denied(self.clock.now())) {
            return Err(Code::Denied.because("The user denied this session. Do not try again unless they ask."));
        }

        // The address is checked again when it is dialled. This spares a person a card for what would be refused then.
        if let Some(target) = action.target() {
            let redirection = policy.redirection(target);
            let dialled = redirection.unwrap_or(target);
            if let Some(ip) = dialled.host.evident_ip() {
                self.own_ports.check(SocketAddr::new(ip, dialled.port))?;
                if redirection.is_none() {
                    policy.check_address(target, ip)?;
                    if client.must_avoid_this_machine(policy, action) {
                        check_not_this_machine(ip)?;
                    }
                }
            }
        }

        let credential = action.credential().and_then(|name| policy.credential_or_login(name.as_str())).cloned();
        if let Some(login) = credential.as_ref().filter(|credential| credential.login.is_some())
            && client.login_file(login).is_none()
        {
            return Err(Code::Policy.because(format!("This session was started without `{}`.", login.name)));
        }
        if let Some(credential) = credential.as_ref().filter(|credential| !snapshot.has_secret(credential)) {
            let name = &credential.name;
            let message = format!("`{name}` has no secret yet. Ask the user to run `garita secret set {name}`.");
            return Err(Code::Policy.because(message));
        }
        let session = agent.session.load_full();
        Ok(Evaluation { epoch, snapshot, agent: agent.clone(), session, credential, signature, requirements })
    }

    fn live_session<'a>(&self, client: &'a Client) -> Result<(Arc<Snapshot>, &'a Arc<AgentProcess>), Refusal> {
        let snapshot = self.secrets.snapshot()?;
        let agent = client.agent.as_ref().map_err(Refusal::clone)?;
        agent.check_active()?;
        Ok((snapshot, agent))
    }
}
