//! A session of Garita's own, for what a person has asked it to find out with a credential. Like any other session,
//! it gets the secret only through a permit, and the log has all that it does.

use std::sync::Arc;

use crate::approvals::ApprovedBy;
use crate::error::Error;
use crate::gate::Gate;
use crate::secrets::Authority;
use crate::sessions::{Client, SessionHandle};

/// The session ends when this is dropped.
pub struct Errand<'a> {
    pub client: Arc<Client>,
    session: SessionHandle,
    gate: &'a Gate,
}

impl Gate {
    pub fn start_errand(&self, name: &str, authority: &Authority) -> Result<Errand<'_>, Error> {
        self.secrets.check(authority)?;
        let session = self.sessions.start_own(name)?;
        self.approvals.lock().approve_session(&session.id(), None, ApprovedBy::Authority);
        Ok(Errand { client: Arc::new(session.as_client()), session, gate: self })
    }
}

impl Drop for Errand<'_> {
    fn drop(&mut self) {
        self.gate.sessions.end(&self.session.0, "it was done");
    }
}
