//! How another machine and its sessions arrive at the gate.

use std::sync::Arc;

use garita_audit::{Happening, Note};
use garita_policy::{Refusal, ReportedSession};

use crate::error::Error;
use crate::gate::Gate;
use crate::secrets::Authority;
use crate::sessions::{Lending, Machine, SessionHandle};

impl Gate {
    /// Lends credentials and logins to a machine. It approves none of that machine's sessions. Blocks.
    pub fn attach(&self, mut lending: Lending, authority: &Authority) -> Result<Arc<Machine>, Error> {
        self.secrets.check(authority)?;
        lending.command = self.secrets.mask(&lending.command);
        let mut lent: Vec<String> = lending.credentials.iter().map(ToString::to_string).collect();
        lent.extend(lending.logins.iter().map(|file| format!("{}:login", file.agent)));
        let machine = Arc::new(Machine::new(lending));
        let detail = format!("by `{}`, with {}, lending: {}", machine.label(), authority.means, lent.join(", "));
        self.journal.note(Note::new(Happening::MachineAttached, detail));
        Ok(machine)
    }

    /// Starts a session that the machine's relay reports. It is never approved from the start.
    pub fn start_far_session(&self, machine: &Arc<Machine>, report: ReportedSession) -> Result<SessionHandle, Refusal> {
        self.sessions.start_far(machine, report, self.clock.now())
    }
}
