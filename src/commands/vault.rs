//! `unlock`, `lock` and `passwd`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use garita_admin::protocol::Request;

use crate::client::{Client, daemon, passphrase_files};
use crate::console::{self, say};

pub fn unlock(client: &Client) -> Result<()> {
    client.authenticate()?;
    say!("Unlocked.")?;
    Ok(())
}

pub fn lock(client: &Client) -> Result<()> {
    if let Some(mut daemon) = daemon::find_any_version(&client.home)? {
        daemon.control.call::<()>(&Request::Lock)?;
    }
    say!("Locked.")?;
    Ok(())
}

pub fn passwd(client: &Client, new_passphrase_file: Option<PathBuf>) -> Result<()> {
    ensure!(
        new_passphrase_file.is_some() || console::terminal().is_some(),
        "with no terminal, give the new passphrase with --new-passphrase-file"
    );
    let mut control = client.authenticate()?;
    let new_passphrase = match new_passphrase_file {
        Some(file) => {
            passphrase_files::record(&client.home, &file);
            console::read_passphrase_file(&file)?
        }
        None => console::ask_new_passphrase()?,
    };
    control.call::<()>(&Request::ChangePassphrase(new_passphrase))?;
    say!("Changed the passphrase. Backups made before now still open with the old one.")?;
    console::tell("If a passkey unlocked the vault, it does so again once you allow that on the admin page.");
    Ok(())
}
