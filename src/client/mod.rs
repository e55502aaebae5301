//! How a command gets a connection to the daemon with as much authority as it needs.

pub mod daemon;
mod passphrase;
pub mod passphrase_files;
pub mod relay;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use garita_admin::client::{Control, Error};
use garita_admin::protocol::{Failure, Request};
use garita_gate::Home;
use garita_policy::Secret;

use crate::console;
use daemon::RunningDaemon;
use passphrase::PassphraseSource;

/// The environment variable that is set inside a confined session.
pub const CONFINED_VARIABLE: &str = "GARITA_CONFINED";
pub const LOG_ALTERED_WARNING: &str =
    "WARNING: the audit log was cut or rewritten since it was last open; see `garita audit verify`";
const MAX_PASSPHRASE_ATTEMPTS: usize = 3;

pub struct Client {
    pub home: Home,
    pub passphrase: PassphraseSource,
}

/// Whether the person may answer the passphrase prompt with just Enter.
#[derive(PartialEq)]
enum Passphrase {
    Required,
    Optional,
}

impl Client {
    /// A client for the state folder in `$GARITA_HOME`, or else for the default one.
    pub fn from_environment(passphrase_file: Option<PathBuf>) -> Result<Self> {
        ensure!(
            std::env::var_os(CONFINED_VARIABLE).is_none(),
            "this is a confined session; the user must run that command outside it"
        );
        let folder = match std::env::var_os("GARITA_HOME") {
            Some(folder) if !folder.is_empty() => PathBuf::from(folder),
            _ => dirs::data_dir().context("set HOME or GARITA_HOME")?.join("garita"),
        };
        Ok(Self::new(Home::new(std::path::absolute(folder)?), passphrase_file))
    }

    pub fn new(home: Home, passphrase_file: Option<PathBuf>) -> Self {
        Self { passphrase: PassphraseSource::new(home.clone(), passphrase_file), home }
    }

    /// Connects to the daemon if it is running. It neither starts nor unlocks anything.
    pub fn find_daemon(&self) -> Result<Option<RunningDaemon>> {
        daemon::find(&self.home)
    }

    /// Asks for a list of what lives only in the daemon, and so is empty if that is not running.
    pub fn list<T: serde::de::DeserializeOwned>(&self, request: &Request) -> Result<Vec<T>> {
        match self.find_daemon()? {
            Some(mut daemon) => Ok(daemon.control.call(request)?),
            None => Ok(Vec::new()),
        }
    }

    /// Like [`Self::find_daemon`], but a daemon that is locked counts as none.
    pub fn find_unlocked_daemon(&self) -> Result<Option<RunningDaemon>> {
        Ok(self.find_daemon()?.filter(RunningDaemon::is_unlocked))
    }

    /// Connects to an unlocked daemon. It takes the passphrase only if the vault is locked.
    pub fn connect_unlocked(&self) -> Result<Control> {
        if let Some(relay) = self.find_relay()? {
            return Ok(relay);
        }
        if let Some(daemon) = self.find_unlocked_daemon()? {
            return Ok(daemon.control);
        }
        if self.has_vault() && !self.passphrase.is_available() {
            bail!("the vault is locked; `garita unlock` opens it");
        }
        self.unlock("Passphrase, to unlock the vault: ", Passphrase::Required)
    }

    /// Connects and presents the passphrase, so that the connection may add authority.
    pub fn authenticate(&self) -> Result<Control> {
        self.unlock("Passphrase: ", Passphrase::Required)
    }

    /// Like [`Self::authenticate`], for reading the log. A passphrase that is remembered for this shell will do.
    pub fn authenticate_or_recall(&self) -> Result<Control> {
        match self.recall()? {
            Some(control) => Ok(control),
            None => self.authenticate(),
        }
    }

    /// A connection that goes by the passphrase that was typed in this shell earlier, if that is still remembered.
    pub fn recall(&self) -> Result<Option<Control>> {
        if !self.passphrase.is_typed() {
            return Ok(None);
        }
        let Some(RunningDaemon { mut control, .. }) = self.find_unlocked_daemon()? else { return Ok(None) };
        // As when the passphrase is typed, no other process may take this one's connection.
        garita_sandbox::forbid_inspection()?;
        let is_remembered: bool = control.call(&Request::Recall)?;
        Ok(is_remembered.then_some(control))
    }

    /// Like [`Self::authenticate`], but if the vault is unlocked, the person may leave the passphrase out.
    pub fn authenticate_if_possible(&self) -> Result<Control> {
        if self.find_unlocked_daemon()?.is_some() && self.passphrase.is_available() {
            return self.unlock("Passphrase (or just Enter, to approve by card later): ", Passphrase::Optional);
        }
        self.connect_unlocked()
    }

    pub fn has_vault(&self) -> bool {
        self.home.vault().exists()
    }

    pub fn create_vault(&self) -> Result<()> {
        ensure!(!self.has_vault(), "there is a vault at {} already", self.home.vault().display());
        ensure!(
            self.passphrase.is_available(),
            "there is no vault yet; run `garita init` at a terminal, or give --passphrase-file"
        );
        let passphrase = Secret::new(self.passphrase.for_new_vault()?);
        garita_gate::create(&self.home, &passphrase, &garita_certs::Authority::generate_key()?)?;
        // The file was read when there was no state folder yet to record it in.
        self.passphrase.record_file();
        console::tell(format!("created the vault in {}", self.home.path().display()));
        Ok(())
    }

    /// For the commands with which a new user may begin.
    pub fn create_vault_if_missing(&self) -> Result<()> {
        if !self.has_vault() {
            self.ensure_not_far()?;
            self.create_vault()?;
        }
        Ok(())
    }

    /// Starts the daemon if need be, and presents the passphrase. One that was mistyped is asked for again.
    fn unlock(&self, prompt: &str, need: Passphrase) -> Result<Control> {
        self.ensure_not_far()?;
        ensure!(
            self.has_vault(),
            "there is no vault in {} yet; `garita setup` or `garita init` creates one",
            self.home.path().display()
        );
        self.passphrase.ensure_available()?;
        let known = self.passphrase.known()?;
        let mut control = daemon::find_or_start(&self.home)?.control;
        let mut attempts = 0;
        loop {
            let passphrase = match known {
                Some(passphrase) => passphrase.clone(),
                None => console::ask_hidden(prompt)?,
            };
            if passphrase.is_empty() && need == Passphrase::Optional {
                return Ok(control);
            }
            attempts += 1;
            let may_retry = known.is_none() && attempts < MAX_PASSPHRASE_ATTEMPTS;
            match control.call::<bool>(&Request::Unlock(passphrase)) {
                Ok(log_was_altered) => {
                    if log_was_altered {
                        console::tell(LOG_ALTERED_WARNING);
                    }
                    if self.passphrase.is_typed() {
                        control.call::<()>(&Request::Remember)?;
                    }
                    return Ok(control);
                }
                Err(Error::Refused(failure @ Failure::WrongPassphrase)) if may_retry => console::tell(failure),
                Err(error) => return Err(error.into()),
            }
        }
    }
}
