//! The policy's verdict on an action: a refusal, or the approvals that it needs.

mod desktop;
mod http;
mod requirements;
mod sql;
mod ssh;
#[cfg(test)]
mod tests;

pub use http::GraphQl;
pub use requirements::{ApprovalKind, Requester, Requirements};

use crate::action::{Action, SignAction};
use crate::caller::Signature;
use crate::credential::CredentialKind;
use crate::host::Target;
use crate::keywords::Unsigned;
use crate::policy::{HostClass, Policy};
use crate::refusal::{Code, Refusal};

impl Policy {
    pub fn judge(&self, action: &Action, requester: Requester) -> Result<Requirements, Refusal> {
        let is_trusted = requester.signature != Signature::Unsigned;
        if !is_trusted && self.callers.unsigned == Some(Unsigned::Deny) {
            return Err(Code::Policy.because("The policy refuses programs that are neither pinned nor signed."));
        }
        if let Some(name) = action.credential().filter(|name| self.is_for_export(name)) {
            return Err(Code::Policy.because(format!("The credential `{name}` is only for exporting Garita's log.")));
        }
        let requirements = match action {
            Action::Http(action) => self.judge_http(action, requester)?,
            Action::Tunnel(target) => self.judge_tunnel(target)?,
            Action::Ssh(action) => self.judge_ssh(action, requester)?,
            Action::Sql(action) => self.judge_sql(action, requester)?,
            Action::PinHostKey(action) => self.judge_host_key(action, requester)?,
            Action::Sign(action) => self.judge_signature(action, requester)?,
            Action::Desktop(action) => self.judge_desktop(action)?,
        };
        // Trust takes the place of the session's card, and of no other.
        Ok(Requirements { session: requirements.session && !is_trusted, ..requirements })
    }

    fn judge_signature(&self, action: &SignAction, requester: Requester) -> Result<Requirements, Refusal> {
        let credential = self.existing_credential(&action.credential)?;
        if !matches!(credential.kind, CredentialKind::Signing) {
            return Err(Code::Policy.because(format!("The credential `{}` is no signing key.", credential.name)));
        }
        requester.check_scope(&credential.name)?;
        Ok(Requirements::of_use(credential, false))
    }

    fn judge_tunnel(&self, target: &Target) -> Result<Requirements, Refusal> {
        if self.class_unless_denied(target)? == HostClass::Allowed {
            Ok(Requirements::NONE)
        } else if self.local_databases_at(target).next().is_some() {
            Ok(Requirements::card(ApprovalKind::OtherLogins(target.clone())))
        } else {
            Err(Code::Policy.because("Only allowed hosts are tunnelled."))
        }
    }
}
