//! The former names of [`crate::client`], until every caller uses the new ones.

#![allow(dead_code, unused_imports)]

use std::path::PathBuf;

use anyhow::Result;
use garita_admin::client::Control;
use garita_admin::protocol::{Private, Status};

pub use crate::client::{CONFINED_VARIABLE as CONFINED, Client as Link, LOG_ALTERED_WARNING as LOG_ALTERED};

impl Link {
    pub fn forget_passphrase(&mut self) {
        self.passphrase.forget();
    }

    pub fn running(&self) -> Result<Option<(Control, Status)>> {
        Ok(self.find_daemon()?.map(|daemon| (daemon.control, daemon.status)))
    }

    pub fn unlocked(&self) -> Result<Control> {
        self.connect_unlocked()
    }

    pub fn authorised(&self) -> Result<Control> {
        self.authenticate()
    }

    pub fn authorised_or_new(&self) -> Result<Control> {
        self.create_vault_if_missing()?;
        self.authenticate()
    }

    pub fn authorised_if_possible(&self) -> Result<Control> {
        self.create_vault_if_missing()?;
        self.authenticate_if_possible()
    }

    pub fn offer_vault(&self) -> Result<()> {
        self.create_vault_if_missing()
    }

    pub fn known_passphrase(&self) -> Result<Option<&Private>> {
        self.passphrase.known()
    }

    pub fn passphrase_files(&self) -> Vec<PathBuf> {
        self.passphrase.files_to_hide()
    }
}
