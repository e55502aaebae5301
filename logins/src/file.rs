//! The person's real login file, which stays the one true copy. It is read and replaced as its agent does that.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use garita_policy::{LoginPart, Secret};
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::format::Format;
use crate::lock::{Lock, LockName};
use crate::login::{Login, Tokens};
use crate::settings_key::{key_in_settings, read_settings};

/// The name is fixed, so that sessions can be kept from seeing it.
const DRAFT: &str = ".garita-login-draft";
const MAX_BYTES: u64 = 4 << 20;
/// Room for new tokens beside what the file holds already.
const SPARE_BYTES: usize = 32 << 10;
/// An agent gives up on its refresh after 30 s.
const REFRESH_LOCK_PATIENCE: Duration = Duration::from_secs(20);
const WRITE_LOCK_PATIENCE: Duration = Duration::from_secs(3);
/// Gemini CLI writes its file in place, so a reader can meet half of it.
const READ_ATTEMPTS: u32 = 4;
const READ_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Clone, Serialize, Deserialize)]
pub struct LoginFile {
    /// The agent's command.
    pub agent: String,
    /// Only its last part may be a link. The file need not exist.
    pub path: PathBuf,
    /// The settings file that holds the agent's API key, where that is not in `path`.
    pub key_source: Option<PathBuf>,
}

/// The right to change the file, with the room on the disk for that. No token is spent without one.
pub struct Update {
    file: LoginFile,
    target: PathBuf,
    draft: File,
    _locks: Vec<Lock>,
    /// Keeps Garita's own processes apart, which share the draft's name.
    _folder: File,
}

impl LoginFile {
    /// A file that does not exist holds no login.
    pub fn read(&self) -> Result<Login, Error> {
        for _ in 1..READ_ATTEMPTS {
            match self.read_once() {
                Err(Error::Malformed) => std::thread::sleep(READ_INTERVAL),
                result => return result,
            }
        }
        self.read_once()
    }

    /// What goes into a request.
    pub fn secret(&self, part: LoginPart) -> Result<Secret, Error> {
        let secret = match (part, &self.key_source) {
            (LoginPart::ApiKey, Some(source)) => {
                let key = read_settings(source).and_then(|text| key_in_settings(&self.agent, &text));
                key.map(|key| Secret::new(key.as_bytes()))
            }
            _ => self.read()?.secret(part),
        };
        secret.ok_or(Error::LoggedOut)
    }

    /// The file itself, with every link resolved.
    pub fn target(&self) -> PathBuf {
        fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone())
    }

    /// The draft and the locks, which a session must not see. Its own agent locks only its own copy.
    pub fn companions(&self) -> Vec<PathBuf> {
        let mut paths = vec![self.target().with_file_name(DRAFT)];
        if let Ok(format) = self.format() {
            let locks = format.refresh_locks.iter().chain(&format.write_lock);
            paths.extend(locks.map(|lock| lock.path(self.folder())));
            paths.extend(format.lock_notes.iter().map(|name| self.folder().join(name)));
        }
        paths
    }

    /// Waits until no process of the agent is refreshing.
    pub fn begin_update(&self) -> Result<Update, Error> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.folder())?;
        let target = self.target();
        let folder = File::open(target.parent().unwrap_or(self.folder()))?;
        // NFS cannot lock a folder. The agent's own locks still hold there.
        let _ = folder.lock();
        let acquire = |lock: &LockName| lock.acquire(self.folder(), REFRESH_LOCK_PATIENCE);
        let locks = self.format()?.refresh_locks.iter().map(acquire).collect::<Result<_, _>>()?;

        let draft_path = target.with_file_name(DRAFT);
        // A daemon that was killed may have left one.
        let _ = fs::remove_file(&draft_path);
        let draft = File::options().write(true).create_new(true).mode(0o600).open(&draft_path)?;
        let size = fs::metadata(&target).map_or(0, |about| about.len().min(MAX_BYTES) as usize);
        let update = Update { file: self.clone(), target, draft, _locks: locks, _folder: folder };
        update.draft.write_all_at(&vec![b' '; 2 * size + SPARE_BYTES], 0)?;
        Ok(update)
    }

    pub(crate) fn format(&self) -> Result<&'static Format, Error> {
        Format::of(&self.agent).ok_or(Error::LoggedOut)
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    fn read_once(&self) -> Result<Login, Error> {
        let format = self.format()?;
        match fs::metadata(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Login::empty(format)),
            Err(error) => Err(error.into()),
            // Reading a FIFO would block.
            Ok(about) if !about.is_file() || about.len() > MAX_BYTES => Err(Error::Malformed),
            Ok(_) => Login::parse(format, &fs::read(&self.path)?),
        }
    }
}

impl Update {
    /// Stores what a refresh of `spent` gave, unless the person has logged out or in meanwhile. Gives the file's login.
    pub fn renew(self, spent: Login, tokens: &Tokens) -> Result<Login, Error> {
        let _lock = self.write_lock();
        let pointer = spent.format.refresh_token;
        let mut login = match self.file.read() {
            Ok(current) if current.text(pointer) != spent.text(pointer) => return Ok(current),
            Ok(current) => current,
            Err(_) => spent,
        };
        login.renew(tokens, SystemTime::now());
        self.store(&login)?;
        Ok(login)
    }

    /// Stores a new login in place of whatever the file held.
    pub fn replace(self, tokens: &Tokens) -> Result<Login, Error> {
        let _lock = self.write_lock();
        let mut login = match self.file.read() {
            Err(Error::Malformed) => Login::empty(self.file.format()?),
            result => result?,
        };
        login.replace(tokens, SystemTime::now())?;
        self.store(&login)?;
        Ok(login)
    }

    /// A file that cannot be read is left as it is, since it may still hold a login.
    pub(crate) fn edit(self, change: impl FnOnce(&mut Login) -> Result<(), Error>) -> Result<(), Error> {
        let _lock = self.write_lock();
        let mut login = self.file.read()?;
        change(&mut login)?;
        Ok(self.store(&login)?)
    }

    /// A lock that cannot be had stops nothing, since the new tokens exist nowhere else.
    fn write_lock(&self) -> Option<Lock> {
        self.file.format().ok()?.write_lock?.acquire(self.file.folder(), WRITE_LOCK_PATIENCE).ok()
    }

    fn store(&self, login: &Login) -> io::Result<()> {
        let text = login.to_text();
        self.draft.write_all_at(text.as_bytes(), 0)?;
        self.draft.set_len(text.len() as u64)?;
        self.draft.sync_data()?;
        match fs::rename(self.target.with_file_name(DRAFT), &self.target) {
            // A file that is mounted into a container cannot be replaced.
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => fs::write(&self.target, text),
            result => result,
        }
    }
}

impl Drop for Update {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.target.with_file_name(DRAFT));
    }
}
