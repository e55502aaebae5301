//! `backup` and `restore`. A backup is a tar archive of the vault and the log, encrypted with the passphrase.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use garita_admin::protocol::Request;
use garita_gate::Home;
use garita_gate::archive::{Opener, Sealer};
use garita_policy::Secret;

use crate::client::Client;
use crate::console::{self, say};
use crate::daemon_lock;

pub fn backup(client: &Client, file: &Path) -> Result<()> {
    ensure!(!file.exists(), "{} exists already", file.display());
    let passphrase = Secret::new(client.passphrase.get_or_ask("Passphrase: ")?);
    let vault: Vec<u8> = client.authenticate()?.call(&Request::CopyVault)?;

    let folder = file.parent().filter(|folder| folder.is_dir()).unwrap_or(Path::new("."));
    let draft =
        tempfile::NamedTempFile::new_in(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
    console::working("Backing up", || write_archive(draft.as_file(), &passphrase, &client.home, &vault))
        .with_context(|| format!("cannot write {}", file.display()))?;
    draft.persist_noclobber(file)?;
    say!("Wrote {}. It opens with the present passphrase.", file.display())?;
    Ok(())
}

fn write_archive(out: &File, passphrase: &Secret, home: &Home, vault: &[u8]) -> Result<()> {
    let mut archive = tar::Builder::new(Sealer::new(out, passphrase)?);
    append(&mut archive, home.vault().strip_prefix(home.path())?, vault.len() as u64, vault)?;

    let mut log_files = Vec::new();
    for entry in fs::read_dir(home.audit())? {
        let path = entry?.path();
        // A file that the daemon is just starting has another name, and is about to be renamed.
        if path.extension().is_some_and(|extension| extension == "log") {
            log_files.push(path);
        }
    }
    log_files.sort();
    // The daemon goes on writing. Reading the newest file first means that each older one is complete when it is read.
    for path in log_files.iter().rev() {
        let file = File::open(path)?;
        append(&mut archive, path.strip_prefix(home.path())?, file.metadata()?.len(), file)?;
    }
    archive.into_inner()?.finish()?.sync_all()?;
    Ok(())
}

/// Appends the first `length` bytes of `content`, which may still be growing.
fn append(archive: &mut tar::Builder<impl Write>, name: &Path, length: u64, content: impl Read) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_mode(0o600);
    header.set_size(length);
    archive.append_data(&mut header, name, content.take(length))
}

pub fn restore(client: &Client, file: &Path) -> Result<()> {
    let home = &client.home;
    let encrypted = File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(!daemon_lock::is_held(home), "a daemon is already running; `garita stop` ends it");
    let passphrase = Secret::new(client.passphrase.get_or_ask("The passphrase at the time of the backup: ")?);
    let archive = Opener::new(encrypted, &passphrase).with_context(|| file.display().to_string())?;

    home.create()?;
    let _lock = daemon_lock::acquire(home)?;
    let staging = tempfile::tempdir_in(home.path())?;
    let unpacked = console::working("Restoring", || unpack(archive, staging.path()));
    let restored = Home::new(staging.path().to_owned());
    ensure!(
        unpacked.is_ok() && restored.vault().is_file(),
        "{} is damaged or cut short, or the disk is full; nothing was changed",
        file.display()
    );

    // Going back to an older vault must not erase the record of what has happened since.
    let keeps_log = log_continues(home, &restored);
    let previous = Home::new(tempfile::Builder::new().prefix("before-restore-").tempdir_in(home.path())?.keep());
    let replace = |path_in: fn(&Home) -> PathBuf| {
        rename_if_exists(&path_in(home), &path_in(&previous))?;
        rename_if_exists(&path_in(&restored), &path_in(home))
    };
    replace(sqlite_journal)?;
    replace(Home::vault)?;
    if !keeps_log {
        replace(Home::audit)?;
    }
    rustix::fs::sync();

    if keeps_log {
        say!("Restored the vault, and kept the log, which goes further.")?;
    } else {
        say!("Restored the vault and the log.")?;
    }
    // The folder can be removed only if nothing was moved into it.
    if fs::remove_dir(previous.path()).is_err() {
        say!("What was there is in {}.", previous.path().display())?;
    }
    Ok(())
}

fn unpack(mut archive: impl Read, folder: &Path) -> io::Result<()> {
    tar::Archive::new(&mut archive).unpack(folder)?;
    // tar stops before the end of the stream, which is authenticated only once it is read.
    io::copy(&mut archive, &mut io::sink())?;
    Ok(())
}

/// Whether the log in `current` is whole and holds every record of the log in `restored`.
fn log_continues(current: &Home, restored: &Home) -> bool {
    garita_audit::head(&restored.audit()).is_ok_and(|head| garita_audit::verify(&current.audit(), Some(head)).is_ok())
}

/// SQLite would roll a journal that a crash left behind into the restored vault.
fn sqlite_journal(home: &Home) -> PathBuf {
    home.vault().with_extension("db-journal")
}

fn rename_if_exists(from: &Path, to: &Path) -> io::Result<()> {
    if from.exists() {
        fs::rename(from, to)?;
    }
    Ok(())
}
