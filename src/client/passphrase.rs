//! Where a command gets the passphrase: from `--passphrase-file`, or by asking at the terminal.

use std::cell::OnceCell;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use garita_admin::protocol::Private;
use garita_gate::Home;

use super::passphrase_files;
use crate::console;

pub struct PassphraseSource {
    home: Home,
    file: Option<PathBuf>,
    /// Kept because the file may be a pipe, which can be read only once, and so that nobody is asked twice.
    cached: OnceCell<Private>,
}

impl PassphraseSource {
    pub fn new(home: Home, file: Option<PathBuf>) -> Self {
        Self { home, file, cached: OnceCell::new() }
    }

    /// Whether there is a file to read or a person to ask.
    pub fn is_available(&self) -> bool {
        self.file.is_some() || console::terminal().is_some()
    }

    /// Whether it comes from a person at the terminal.
    pub fn is_typed(&self) -> bool {
        self.file.is_none() && console::terminal().is_some()
    }

    pub fn ensure_available(&self) -> Result<()> {
        ensure!(self.is_available(), "this takes the passphrase; run it at a terminal, or give --passphrase-file");
        Ok(())
    }

    /// The passphrase, if it can be had without asking.
    pub fn known(&self) -> Result<Option<&Private>> {
        if self.cached.get().is_none()
            && let Some(file) = &self.file
        {
            self.cache(console::read_passphrase_file(file)?);
            self.record_file();
        }
        Ok(self.cached.get())
    }

    /// The passphrase, which is asked for if it is not known. Nothing checks here that it is the right one.
    pub fn get_or_ask(&self, prompt: &str) -> Result<&Private> {
        self.ensure_available()?;
        match self.known()? {
            Some(passphrase) => Ok(passphrase),
            None => Ok(self.cache(console::ask_hidden(prompt)?)),
        }
    }

    /// The passphrase from the file, or else one that the person chooses now.
    pub fn for_new_vault(&self) -> Result<&Private> {
        if let Some(passphrase) = self.known()? {
            return Ok(passphrase);
        }
        console::tell("choose a passphrase for your new vault. It approves what agents do, and cannot be recovered.");
        Ok(self.cache(console::ask_new_passphrase()?))
    }

    /// Wipes the passphrase from this process's memory.
    pub fn forget(&mut self) {
        self.cached.take();
    }

    /// Adds this command's passphrase file, if it has one, to the files that later sessions must not see.
    pub fn record_file(&self) {
        if let Some(file) = &self.file {
            passphrase_files::record(&self.home, file);
        }
    }

    /// This command's passphrase file, and those of earlier commands.
    pub fn files_to_hide(&self) -> Vec<PathBuf> {
        passphrase_files::recorded_and(&self.home, self.file.as_deref())
    }

    fn cache(&self, passphrase: Private) -> &Private {
        self.cached.get_or_init(|| passphrase)
    }
}
