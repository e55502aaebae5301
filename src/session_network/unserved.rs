//! Explains the connections that Garita cannot serve. Their clients get only an error from the kernel.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use garita_gate::{Client, Gate};
use garita_policy::{Code, Target};

/// A session can fail without end. Past this many destinations, it gets no more explanations for a while.
const MAX_EXPLAINED: usize = 256;
const PAUSE_WHEN_FULL: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Cause {
    Udp,
    UnknownProtocol,
    PortNotRedirected,
    HostPort,
    /// A port of an attached machine's own.
    FarHostPort,
    OwnPort,
}

/// Of one session, or of one attached machine.
pub struct Unserved {
    gate: Arc<Gate>,
    explained: Mutex<Explained>,
}

/// Clients retry, so each cause and target is explained once.
struct Explained {
    failures: HashSet<(Cause, Target)>,
    last_added: Instant,
}

impl Unserved {
    pub fn new(gate: Arc<Gate>) -> Self {
        Self { gate, explained: Mutex::new(Explained { failures: HashSet::new(), last_added: Instant::now() }) }
    }

    pub fn report(&self, client: &Client, cause: Cause, target: &Target) {
        if !self.explained.lock().unwrap_or_else(PoisonError::into_inner).add(cause, target, Instant::now()) {
            return;
        }
        let description = if cause == Cause::Udp { format!("UDP to {target}") } else { format!("CONNECT {target}") };
        if cause.deserves_notice(target) {
            self.gate.notify_of_failed_connection(client, &description, cause.explanation());
        }
        // The gate records a refusal at once, and then only waits to slow the client. This one has left already.
        self.gate.refuse(client, &description, Code::Policy.because(cause.explanation())).now_or_never();
    }
}

impl Explained {
    /// Gives whether this failure is to be explained.
    fn add(&mut self, cause: Cause, target: &Target, now: Instant) -> bool {
        if self.failures.len() == MAX_EXPLAINED {
            if now.duration_since(self.last_added) < PAUSE_WHEN_FULL {
                return false;
            }
            self.failures.clear();
        }
        self.last_added = now;
        self.failures.insert((cause, target.clone()))
    }
}

impl Cause {
    fn explanation(self) -> &'static str {
        match self {
            Self::Udp => "UDP cannot leave a session.",
            Self::UnknownProtocol => {
                "Garita carries only TLS, HTTP, SSH and Postgres. For another protocol, forward a local port to the host, \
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
            Self::FarHostPort => {
                "This port of the attached machine is closed to the session. List it in `sandbox.host_ports`."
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
            Self::UnknownProtocol | Self::PortNotRedirected | Self::FarHostPort | Self::OwnPort => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_failures_is_explained_only_so_far_and_again_after_a_pause() {
        let start = Instant::now();
        let mut explained = Explained { failures: HashSet::new(), last_added: start };
        let mut add = |port, now| explained.add(Cause::Udp, &Target::parse("a.example", port).unwrap(), now);
        assert!(add(1, start));
        assert!(!add(1, start));
        assert_eq!((2..1000).filter(|port| add(*port, start)).count(), MAX_EXPLAINED - 1);
        assert!(add(1000, start + PAUSE_WHEN_FULL));
    }
}
