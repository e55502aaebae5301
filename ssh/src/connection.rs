//! What every channel of one client connection shares.

use std::sync::Arc;

use garita_gate::{Client, Gate, Permit};
use garita_policy::{Action, GitPush, Name, SshAction, SshPurpose, Target};

pub(crate) struct ClientConnection {
    pub gate: Arc<Gate>,
    pub client: Arc<Client>,
    pub target: Target,
    /// Empty until the client has logged in.
    pub user: String,
    pub jump: Option<Jump>,
}

/// The jump host through which a target is reached, with the permit to go through it.
pub(crate) struct Jump {
    pub connection: Arc<ClientConnection>,
    pub permit: Permit,
}

impl ClientConnection {
    pub fn action(&self, command: &str, purpose: SshPurpose) -> Action {
        Action::Ssh(self.ssh_action(command, purpose))
    }

    pub fn push_action(&self, command: &str, push: GitPush) -> Action {
        Action::Ssh(SshAction { push: Some(Box::new(push)), ..self.ssh_action(command, SshPurpose::Write) })
    }

    fn ssh_action(&self, command: &str, purpose: SshPurpose) -> SshAction {
        SshAction {
            target: self.target.clone(),
            account: self.user.clone(),
            credential: self.credential(),
            command: command.into(),
            purpose,
            push: None,
        }
    }

    /// Whether the account's key has an `allow` rule for the command.
    pub fn has_rule_for(&self, command: &str) -> bool {
        let Some((name, snapshot)) = self.credential().zip(self.gate.secrets.snapshot().ok()) else { return false };
        snapshot.policy.credential(name.as_str()).is_some_and(|credential| credential.allows_command(command))
    }

    /// The jump hosts on the way to the target, in words.
    pub fn jump_hosts(&self) -> Option<String> {
        let jump = &self.jump.as_ref()?.connection;
        let last = format!("{}@{}", jump.user, jump.target.ssh_authority());
        Some(match jump.jump_hosts() {
            Some(earlier) => format!("{earlier}, then {last}"),
            None => last,
        })
    }

    /// The account's key. Of several, one that the session was started with comes first.
    fn credential(&self) -> Option<Name> {
        let snapshot = self.gate.secrets.snapshot().ok()?;
        let at_host = snapshot.policy.ssh_credentials_at(&self.target);
        let fitting = at_host.filter(|credential| credential.logs_in_as(&self.user, &self.target));
        fitting.map(|credential| credential.name.clone()).min_by_key(|name| !self.client.may_use(name))
    }
}
