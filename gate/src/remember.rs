//! Remembers for which shells a person has typed the passphrase. The passphrase itself is not kept.

use std::time::Duration;

use garita_caller::{Process, Shell};

use crate::error::Error;
use crate::gate::Gate;
use crate::remembered::Remembered;
use crate::secrets::Authority;

impl Gate {
    /// Notes that the passphrase was typed at this command. It does nothing unless a person's shell is waiting for
    /// the command. Blocks.
    pub fn remember(&self, command: Process, authority: &Authority) -> Result<(), Error> {
        self.secrets.check(authority)?;
        let lifetime = self.remembering_time().ok_or(Error::Locked)?;
        let Some(shell) = self.shell_of(command) else { return Ok(()) };
        let mut authority = authority.clone();
        authority.means = "the remembered passphrase";
        self.remembered.add(Remembered { shell, command, authority, typed_at: self.clock.now(), lifetime });
        Ok(())
    }

    /// The authority that is remembered for this command's shell. Any program that the person runs from that shell
    /// can get it, so it may serve only to read the log and to start a confined session. Blocks.
    pub fn recall(&self, command: Process) -> Option<Authority> {
        let longest = self.remembering_time()?;
        let shell = self.shell_of(command)?;
        let authority = self.remembered.find(&shell, command, self.clock.now(), longest)?;
        self.secrets.check(&authority).ok()?;
        Some(authority)
    }

    fn shell_of(&self, command: Process) -> Option<Shell> {
        Shell::waiting_for(command).filter(|_| !self.sessions.runs_under_an_agent(command.pid))
    }

    fn remembering_time(&self) -> Option<Duration> {
        Some(self.secrets.snapshot().ok()?.policy.approvals.remember.0)
    }
}
