//! The verdict on an SSH channel, and on a new host key.

use super::requirements::{ApprovalKind, Requester, Requirements, wrong_host};
use crate::action::{HostKeyAction, SshAction, SshPurpose};
use crate::policy::Policy;
use crate::refusal::{Code, Refusal};

impl Policy {
    pub(super) fn judge_ssh(&self, action: &SshAction, requester: Requester) -> Result<Requirements, Refusal> {
        self.class_unless_denied(&action.target)?;
        let Some(name) = &action.credential else {
            let account = format!("{}@{}", action.account, action.target.ssh_authority());
            let mut message =
                format!("No SSH key is stored for {account}. The user can add one: garita add NAME --ssh {account}");
            if !action.target.host.as_str().contains(['.', ':']) {
                message += ". If that host is an alias which is new in ~/.ssh/config, a new session will know it.";
            }
            return Err(Code::Policy.because(message));
        };
        let credential = self.existing_credential(name)?;
        if !credential.logs_in_as(&action.account, &action.target) {
            return Err(wrong_host(credential, &action.target));
        }
        requester.check_scope(name)?;
        Ok(match action.purpose {
            SshPurpose::Read => Requirements::of_use(credential, true),
            SshPurpose::Command if credential.allows_command(&action.command) => Requirements::SESSION,
            SshPurpose::Command | SshPurpose::Write => Requirements::of_use(credential, false),
            SshPurpose::Preparation => Requirements::SESSION,
        })
    }

    pub(super) fn judge_host_key(&self, action: &HostKeyAction, requester: Requester) -> Result<Requirements, Refusal> {
        self.class_unless_denied(&action.host)?;
        let credential = self.existing_credential(&action.credential)?;
        if !self.ssh_credentials_at(&action.host).any(|bound| bound.name == credential.name) {
            return Err(wrong_host(credential, &action.host));
        }
        requester.check_scope(&credential.name)?;
        Ok(Requirements::card(ApprovalKind::HostKey))
    }
}
