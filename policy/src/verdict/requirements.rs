//! What goes into a verdict and what comes out, with the checks that every kind of action shares.

use crate::caller::Signature;
use crate::credential::Credential;
use crate::host::Target;
use crate::keys::KeyFingerprint;
use crate::keywords::Approve;
use crate::policy::{HostClass, Policy};
use crate::presets::Agent;
use crate::refusal::{Code, Refusal};
use crate::text;
use crate::values::Name;

/// What the policy needs to know of the session that asks.
#[derive(Clone, Copy)]
pub struct Requester<'a> {
    pub signature: Signature,
    pub agent: Option<&'a Agent>,
    /// The credentials that it was started with, where that is not all of them.
    pub scope: Option<&'a [Name]>,
}

/// The approvals without which an action does not go ahead.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Requirements {
    /// A person must have approved the session.
    pub session: bool,
    pub approval: Option<ApprovalKind>,
    /// A lasting grant for its kind may take the place of a card for this one request.
    pub may_last: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ApprovalKind {
    /// This one request.
    Call,
    /// This host key, from now on.
    HostKey,
    /// Opening this one link.
    Link,
    /// Every image on the clipboard, for the session.
    Clipboard,
    /// Reads from this host, for the session.
    HostReads(Target),
    /// Reads and writes to this host, for the session.
    HostWrites(Target),
    /// Logins to this database server that name no stored role and no stored database, for the session.
    OtherLogins(Target),
    /// Requests to this host with these keys, which Garita does not hold, for the session.
    ForeignKeys(Target, Vec<KeyFingerprint>),
}

impl Requirements {
    pub(super) const NONE: Self = Self { session: false, approval: None, may_last: false };
    pub(super) const SESSION: Self = Self { session: true, approval: None, may_last: false };

    pub(super) fn card(kind: ApprovalKind) -> Self {
        Self { session: true, approval: Some(kind), may_last: false }
    }

    /// What the credential's `approve` wants, where no rule says otherwise.
    pub(super) fn of_use(credential: &Credential, is_read: bool) -> Self {
        match credential.approve {
            Approve::Session => Self::SESSION,
            Approve::Writes if is_read => Self::SESSION,
            Approve::Writes => Self { may_last: true, ..Self::card(ApprovalKind::Call) },
            Approve::Call => Self::card(ApprovalKind::Call),
        }
    }
}

impl Requester<'_> {
    pub(super) fn check_scope(&self, name: &Name) -> Result<(), Refusal> {
        if self.scope.is_some_and(|scope| !scope.contains(name)) {
            return Err(Code::Policy.because(format!("This session was started without the credential `{name}`.")));
        }
        Ok(())
    }
}

impl Policy {
    pub(super) fn existing_credential(&self, name: &Name) -> Result<&Credential, Refusal> {
        match self.credential_or_login(name.as_str()) {
            Some(credential) => Ok(credential),
            None => Err(Code::Policy.because(format!("There is no credential `{name}`."))),
        }
    }

    pub(super) fn class_unless_denied(&self, target: &Target) -> Result<HostClass, Refusal> {
        match self.host_class(target) {
            HostClass::Denied => Err(Code::Policy.because(format!("The policy denies the host {}.", target.host))),
            class => Ok(class),
        }
    }
}

pub(super) fn wrong_host(credential: &Credential, target: &Target) -> Refusal {
    let name = &credential.name;
    let destinations = text::host_list(&credential.destinations());
    Code::WrongHost.because(format!("The credential `{name}` goes only to {destinations}, not to {target}."))
}
