//! How a command reaches the daemon: it starts it, and creates or unlocks the vault, as far as the command needs.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use garita_admin::client::{Control, Error};
use garita_admin::protocol::{Private, Request, State, Status, VERSION};
use garita_gate::Home;
use garita_policy::Secret;

use crate::console;

/// Set inside a confined session.
pub const CONFINED: &str = "GARITA_CONFINED";
pub const LOG_ALTERED: &str =
    "WARNING: the audit log was cut or rewritten since it was last open; see `garita audit verify`";
const NO_PASSPHRASE: &str = "this takes the passphrase; run it at a terminal, or give --passphrase-file";
const START_TIMEOUT: Duration = Duration::from_secs(20);
const PROMPTS: usize = 3;

pub struct Link {
    pub home: Home,
    pub passphrase_file: Option<PathBuf>,
    /// One that was just chosen, or read from a file that may be a pipe.
    passphrase: OnceCell<Private>,
}

impl Link {
    pub fn new(passphrase_file: Option<PathBuf>) -> Result<Self> {
        ensure!(
            std::env::var_os(CONFINED).is_none(),
            "this is a confined session; the user must run that command outside it"
        );
        let chosen = std::env::var_os("GARITA_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        let path = chosen.or_else(|| Some(dirs::data_dir()?.join("garita"))).context("set HOME or GARITA_HOME")?;
        Ok(Self::at(std::path::absolute(path)?, passphrase_file))
    }

    pub fn at(home: PathBuf, passphrase_file: Option<PathBuf>) -> Self {
        Self { home: Home::new(home), passphrase_file, passphrase: OnceCell::new() }
    }

    pub fn forget_passphrase(&mut self) {
        self.passphrase.take();
    }

    /// The daemon if it is running, of whatever version.
    pub fn any_daemon(&self) -> Result<Option<(Control, Status)>> {
        let socket = self.home.control_socket();
        ensure!(
            socket.as_os_str().len() < 100,
            "{} is too long a path for a socket; set GARITA_HOME to a shorter one",
            socket.display()
        );
        let control =
            Control::connect(&socket).with_context(|| format!("cannot reach the daemon at {}", socket.display()))?;
        // One that is just stopping accepts, and then says nothing.
        Ok(control.and_then(|mut control| control.call(&Request::Status).ok().map(|status| (control, status))))
    }

    /// The daemon if it is running.
    pub fn running(&self) -> Result<Option<(Control, Status)>> {
        let found = self.any_daemon()?;
        if let Some(version) =
            found.as_ref().and_then(|(_, status)| status.version.as_ref()).filter(|own| *own != VERSION)
        {
            bail!(
                "the running daemon is version {version} and this command is {VERSION}; run `garita stop`, then this command again"
            );
        }
        Ok(found)
    }

    /// An unlocked daemon. It takes the passphrase only if the vault is locked.
    pub fn unlocked(&self) -> Result<Control> {
        match self.running()? {
            Some((control, status)) if status.state == State::Unlocked => Ok(control),
            _ if self.home.vault().exists() && !self.can_ask() => {
                bail!("the vault is locked; `garita unlock` opens it")
            }
            _ => self.with_passphrase("Passphrase, to unlock the vault: ", false),
        }
    }

    /// A connection that has shown the passphrase.
    pub fn authorised(&self) -> Result<Control> {
        self.with_passphrase("Passphrase: ", false)
    }

    /// Like `authorised`, for the commands with which a person begins.
    pub fn authorised_or_new(&self) -> Result<Control> {
        self.offer_vault()?;
        self.authorised()
    }

    /// For `run`, which can do without the passphrase if the vault is open.
    pub fn authorised_if_possible(&self) -> Result<Control> {
        self.offer_vault()?;
        match self.running()?.filter(|(_, status)| status.state == State::Unlocked) {
            Some(_) if self.can_ask() => {
                self.with_passphrase("Passphrase (or just Enter, to approve by card later): ", true)
            }
            _ => self.unlocked(),
        }
    }

    pub fn create_vault(&self) -> Result<()> {
        ensure!(!self.home.vault().exists(), "there is a vault at {} already", self.home.vault().display());
        ensure!(self.can_ask(), "there is no vault yet; run `garita init` at a terminal, or give --passphrase-file");
        let passphrase = match self.known_passphrase()? {
            Some(passphrase) => passphrase,
            None => {
                console::tell(
                    "choose a passphrase for your new vault. It approves what agents do, and cannot be recovered.",
                );
                self.passphrase.get_or_init({
                    let chosen = console::new_passphrase()?;
                    || chosen
                })
            }
        };
        garita_gate::create(&self.home, &Secret::new(passphrase), &garita_certs::Authority::generate_key()?)?;
        self.passphrase_file.iter().for_each(|file| self.remember_passphrase_file(file));
        console::tell(format!("created the vault in {}", self.home.path().display()));
        Ok(())
    }

    pub fn offer_vault(&self) -> Result<()> {
        if self.home.vault().exists() { Ok(()) } else { self.create_vault() }
    }

    pub fn known_passphrase(&self) -> Result<Option<&Private>> {
        if let Some(file) = self.passphrase_file.as_ref().filter(|_| self.passphrase.get().is_none()) {
            let _ = self.passphrase.set(console::passphrase_in(file)?);
            self.remember_passphrase_file(file);
        }
        Ok(self.passphrase.get())
    }

    /// Each file that a command has taken a passphrase from, and that is still there.
    pub fn passphrase_files(&self) -> Vec<PathBuf> {
        let remembered = fs::read(self.home.passphrase_files()).unwrap_or_default();
        let remembered = remembered.split(|byte| *byte == 0).map(|path| Path::new(OsStr::from_bytes(path)));
        let files = remembered.chain(self.passphrase_file.as_deref()).flat_map(fs::canonicalize);
        Vec::from_iter(BTreeSet::from_iter(files.filter(|file| file.is_file())))
    }

    /// It may fail, since a full disk must not keep anyone from unlocking.
    pub fn remember_passphrase_file(&self, file: &Path) {
        let files =
            self.passphrase_files().into_iter().chain(fs::canonicalize(file).ok().filter(|file| file.is_file()));
        let paths = Vec::from_iter(BTreeSet::from_iter(files.map(|file| file.into_os_string().into_vec())));
        if self.home.vault().exists() {
            let _ = crate::public::put(&self.home.passphrase_files(), &paths.join(&0), 0o600);
        }
    }

    /// For a command that needs the passphrase itself, and not only the daemon's word for it.
    pub fn passphrase(&self, prompt: &str) -> Result<&Private> {
        ensure!(self.can_ask(), "{NO_PASSPHRASE}");
        if self.known_passphrase()?.is_none() {
            let _ = self.passphrase.set(console::hidden(prompt)?);
        }
        self.passphrase.get().context(NO_PASSPHRASE)
    }

    fn can_ask(&self) -> bool {
        self.passphrase_file.is_some() || console::terminal().is_some()
    }

    fn with_passphrase(&self, prompt: &str, may_skip: bool) -> Result<Control> {
        ensure!(
            self.home.vault().exists(),
            "there is no vault in {} yet; `garita add` or `garita init` creates one",
            self.home.path().display()
        );
        ensure!(self.can_ask(), "{NO_PASSPHRASE}");
        let known = self.known_passphrase()?;
        let mut control = self.started()?;
        for attempt in 1.. {
            let passphrase = known.cloned().map_or_else(|| console::hidden(prompt), Ok)?;
            if passphrase.is_empty() && may_skip {
                break;
            }
            match control.call(&Request::Unlock(passphrase)) {
                Err(Error::Refused(why)) if known.is_none() && attempt < PROMPTS && why.starts_with("wrong") => {
                    console::tell(why)
                }
                log_was_altered => {
                    if log_was_altered? {
                        console::tell(LOG_ALTERED);
                    }
                    break;
                }
            }
        }
        Ok(control)
    }

    pub fn started(&self) -> Result<Control> {
        if let Some((control, _)) = self.running()? {
            return Ok(control);
        }
        let log = self.home.daemon_log();
        let output = File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(&log)
            .with_context(|| format!("cannot write {}", log.display()))?;
        let before = output.metadata()?.len() as usize;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["serve", "--detach"]).env("GARITA_HOME", self.home.path()).current_dir("/");
        if std::env::var_os("SSL_CERT_FILE").is_some_and(|file| Path::new(&file).starts_with(self.home.path())) {
            // This shell has run `garita env`, and the daemon's own `from` commands must not come back to it.
            let ours = crate::exports::variables(&Default::default(), ([127, 0, 0, 1], 1).into(), "", |_| None);
            for name in ours.keys() {
                command.env_remove(name);
            }
        }
        let mut daemon = command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(output)
            .spawn()
            .context("cannot start the daemon")?;
        let began = Instant::now();
        while began.elapsed() < START_TIMEOUT {
            let has_ended = daemon.try_wait()?.is_some();
            if let Some((control, _)) = self.running()? {
                return Ok(control);
            }
            // Where another command's daemon won the race, it is about to answer.
            if has_ended && !crate::daemon::is_running(&self.home) {
                let said = fs::read(&log).unwrap_or_default();
                let said = String::from_utf8_lossy(said.get(before..).unwrap_or_default());
                bail!(
                    "{}",
                    said.lines().last().unwrap_or("the daemon ended as it started").trim_start_matches("garita: ")
                );
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        bail!("the daemon did not start; see {}", log.display())
    }
}
