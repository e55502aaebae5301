//! The commands on an attached machine, where a relay stands in for the daemon.

use anyhow::{Result, bail, ensure};
use garita_admin::client::Control;

use super::Client;

pub const NO_AUTHORITY: &str = "this machine is attached to another one, which has the vault, the cards and the log; \
                                run that command there";

impl Client {
    /// Connects to the relay, if this machine goes by one. It fails where that is gone and there is no vault either.
    pub fn find_relay(&self) -> Result<Option<Control>> {
        if !self.home.relay_id().exists() {
            return Ok(None);
        }
        match self.find_daemon()? {
            Some(running) if running.status.is_relay => Ok(Some(running.control)),
            _ if self.has_vault() => Ok(None),
            _ => bail!(
                "this machine is not attached at present; run `garita attach` on the one that has the vault. \
                 To keep a vault here instead, run `garita init`"
            ),
        }
    }

    /// Whether this machine goes by a relay, running or not.
    pub fn is_far(&self) -> bool {
        !matches!(self.find_relay(), Ok(None))
    }

    /// It comes before any prompt, so that nobody types the passphrase on an attached machine.
    pub(super) fn ensure_not_far(&self) -> Result<()> {
        ensure!(self.find_relay()?.is_none(), NO_AUTHORITY);
        Ok(())
    }
}
