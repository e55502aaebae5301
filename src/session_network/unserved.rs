//! Explains the connections that Garita cannot serve. Their clients get only an error from the kernel.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use garita_gate::{Client, Gate};
use garita_policy::{Code, Target};

/// Past this many, a session's new targets are only logged.
const MAX_REMEMBERED: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Cause {
    Udp,
    UnknownProtocol,
    PortNotRedirected,
    HostPort,
    OwnPort,
}

/// Of one session.
pub(super) struct Unserved {
    gate: Arc<Gate>,
    /// Clients retry, so each cause and target is explained once.
    explained: Mutex<HashSet<(Cause, Target)>>,
}

impl Unserved {
    pub fn new(gate: Arc<Gate>) -> Self {
        Self { gate, explained: Mutex::default() }
    }

    pub fn report(&self, client: Arc<Client>, cause: Cause, target: Target) {
        let mut explained = self.explained.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (cause, target.clone());
        if explained.contains(&key) {
            return;
        }
        let is_remembered = explained.len() < MAX_REMEMBERED && explained.insert(key);
        let description = if cause == Cause::Udp { format!("UDP to {target}") } else { format!("CONNECT {target}") };
        if is_remembered && cause.deserves_notice(&target) {
            self.gate.notify_of_failed_connection(&client, &description, cause.explanation());
        }
        let gate = self.gate.clone();
        let refusal = Code::Policy.because(cause.explanation());
        // The gate slows a flood of refusals, which must not hold up the session's other connections.
        tokio::spawn(async move { gate.refuse(&client, &description, refusal).await });
    }
}

impl Cause {
    fn explanation(self) -> &'static str {
        match self {
            Self::Udp => "UDP cannot leave a session.",
            Self::UnknownProtocol => {
                "Garita carries only TLS, HTTP and SSH. For another protocol, forward a local port to the host, \
                 and list that port in `sandbox.host_ports`."
            }
            Self::PortNotRedirected => {
                "This kernel cannot redirect every port. Name the host with its port in the policy, \
                 or make the client use the proxy variables."
            }
            Self::HostPort => {
                "This port of your machine is closed to the session. Approve its card, or list it in \
                 `sandbox.host_ports`."
            }
            Self::OwnPort => "Garita's own ports are never reachable from a session.",
        }
    }

    fn deserves_notice(self, target: &Target) -> bool {
        match self {
            // This is HTTP/3, whose clients fall back on TCP.
            Self::Udp => target.port != 443,
            // It has a card.
            Self::HostPort => false,
            Self::UnknownProtocol | Self::PortNotRedirected | Self::OwnPort => true,
        }
    }
}
