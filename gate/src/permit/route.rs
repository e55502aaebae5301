//! Permission to connect to one host. `garita_egress` opens a connection for nothing else.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use garita_policy::{Refusal, Target};
use zeroize::Zeroizing;

use super::authorization::Authorization;
use super::cancellation::Cancellation;
use super::export::ExportPermit;
use crate::own_ports::check_not_this_machine;
use crate::scrub::encode_basic;
use crate::secrets::Snapshot;

/// Only a permit, or the token request that it makes, can build one. It cannot outlive them, or name another host.
#[derive(Clone, Copy)]
pub struct Route<'a> {
    pub(super) target: &'a Target,
    pub(super) basis: Basis<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Basis<'a> {
    Action(&'a Arc<Authorization>),
    Export(&'a ExportPermit),
}

impl ExportPermit {
    pub fn route(&self) -> Route<'_> {
        Route { target: &self.collector().target, basis: Basis::Export(self) }
    }
}

impl<'a> Route<'a> {
    pub fn target(self) -> &'a Target {
        self.target
    }

    /// The policy and the roots under which the action was admitted.
    pub fn snapshot(self) -> &'a Snapshot {
        match self.basis {
            Basis::Action(authorization) => &authorization.evaluation.snapshot,
            Basis::Export(permit) => &permit.snapshot,
        }
    }

    /// Fails once the action is no longer allowed. Call it just before anything is sent.
    pub fn check(self) -> Result<(), Refusal> {
        match self.basis {
            Basis::Action(authorization) => authorization.check(),
            Basis::Export(permit) => permit.check(),
        }
    }

    /// Resolves once it is no longer allowed.
    pub async fn cancellation(self) -> Refusal {
        match self.basis {
            Basis::Action(authorization) => Cancellation::new(authorization.clone()).await,
            Basis::Export(permit) => permit.cancellation().await,
        }
    }

    /// Fails for one of Garita's own listeners.
    pub fn check_not_own(self, address: SocketAddr) -> Result<(), Refusal> {
        let gate = match self.basis {
            Basis::Action(authorization) => &authorization.gate,
            Basis::Export(permit) => &permit.gate,
        };
        gate.own_ports.check(address)
    }

    /// Whether the host must not turn out to be this machine, since the action comes from another one.
    pub fn avoids_this_machine(self) -> bool {
        let Basis::Action(authorization) = self.basis else { return false };
        let request = &authorization.request;
        request.client.must_avoid_this_machine(&self.snapshot().policy, &request.action)
    }

    /// Fails for an address that the host's name may not lead to.
    pub fn check_address(self, ip: IpAddr) -> Result<(), Refusal> {
        // The policy names the collector, so it may be at a private address. That opens nothing to a session.
        if matches!(self.basis, Basis::Export(_)) {
            return Ok(());
        }
        self.snapshot().policy.check_address(self.target, ip)?;
        if self.avoids_this_machine() {
            check_not_this_machine(ip)?;
        }
        Ok(())
    }

    /// The value of `Proxy-Authorization` for the corporate proxy, if it has a login.
    pub fn proxy_authorization(self) -> Option<Zeroizing<Vec<u8>>> {
        let (user, password) = self.snapshot().proxy_login()?;
        Some(encode_basic(&user, password.expose()))
    }
}
