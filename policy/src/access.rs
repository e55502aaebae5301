//! Whether an action reads or writes, as the log and its report tell it. The verdict does not depend on this.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::action::{Action, DesktopAction, Effect, HttpAction, LoginStep, SshPurpose};
use crate::policy::Policy;
use crate::presets::Agent;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// A read, or a call that a preset lists as harmless.
    #[default]
    Read,
    Write,
    /// A call to a model's API, or the refresh of the agent's login.
    Model,
    /// The usage reports of a known agent.
    Telemetry,
    /// Garita did not read it, so it may have been anything.
    Tunnel,
}

impl Access {
    pub fn is_read(&self) -> bool {
        *self == Self::Read
    }

    /// While the vault is locked, no preset can say that a call is harmless.
    pub fn without_policy(action: &Action) -> Self {
        let writes = match action {
            Action::Tunnel(_) => return Self::Tunnel,
            Action::Http(action) => action.effect != Effect::Read,
            Action::Ssh(action) => !matches!(action.purpose, SshPurpose::Read | SshPurpose::Preparation),
            Action::Sql(action) => action.is_write(),
            Action::Desktop(action) => matches!(action, DesktopAction::OpenLink(_)),
            Action::PinHostKey(_) | Action::Sign(_) => true,
        };
        if writes { Self::Write } else { Self::Read }
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl Policy {
    /// `agent` is the coding agent that asks, if it is a known one.
    pub fn access(&self, action: &Action, agent: Option<&Agent>) -> Access {
        match action {
            Action::Http(action) => self.http_access(action, agent),
            _ => Access::without_policy(action),
        }
    }

    fn http_access(&self, action: &HttpAction, agent: Option<&Agent>) -> Access {
        let is_telemetry = |agent: &Agent| agent.telemetry.iter().any(|host| host.matches(&action.target, 443));
        match action.effect {
            // The same hosts may take a person's own credential, and what is sent with that is no usage report.
            _ if action.claim.name().is_none() && agent.is_some_and(is_telemetry) => Access::Telemetry,
            Effect::Read => Access::Read,
            Effect::Login(LoginStep::Refresh | LoginStep::LogOut) => Access::Model,
            Effect::Login(_) => Access::Write,
            _ if !self.changes_nothing(action) => Access::Write,
            _ if self.is_model_api(&action.target) => Access::Model,
            _ => Access::Read,
        }
    }
}
