//! Reads, compares and edits git's settings files. git itself parses and rewrites their text.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use super::run::{self, Git};
use crate::files;

/// What Garita writes in a lock of git's, so that it knows one that it left when it was killed.
const LOCK_MARK: &[u8] = b"# Garita holds this lock for a moment.\n";
const LOCK_TRIES: u32 = 50;
const LOCK_INTERVAL: Duration = Duration::from_millis(20);
/// Past this many, the parsed files are forgotten.
const LISTINGS: usize = 256;

/// Each key with its values. Keys are as git prints them, with the section and the variable in lower case.
pub type Config = BTreeMap<String, Vec<String>>;

/// A key that has no values is not set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeyChange {
    pub key: String,
    pub before: Vec<String>,
    pub after: Vec<String>,
}

impl KeyChange {
    pub fn reversed(&self) -> Self {
        Self { key: self.key.clone(), before: self.after.clone(), after: self.before.clone() }
    }
}

pub fn values(config: &Config, key: &str) -> Vec<String> {
    config.get(key).cloned().unwrap_or_default()
}

pub fn changes(before: &Config, after: &Config) -> Vec<KeyChange> {
    let keys: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    let changed = keys.into_iter().filter(|key| before.get(*key) != after.get(*key));
    changed.map(|key| KeyChange { key: key.clone(), before: values(before, key), after: values(after, key) }).collect()
}

/// `None` if git refuses the file, in which case it refuses to work in that repository at all.
pub fn parse(git: &Git, content: &[u8]) -> io::Result<Option<Config>> {
    if content.is_empty() {
        return Ok(Some(Config::new()));
    }
    let mut listings = git.listings.borrow_mut();
    if !listings.contains_key(content) {
        let arguments = ["config", "--file", "-", "--no-includes", "-z", "--list"];
        let listing = run::output(git.command()?.args(arguments), content)?;
        if listings.len() == LISTINGS {
            listings.clear();
        }
        listings.insert(content.into(), listing);
    }
    let Some(listing) = &listings[content] else { return Ok(None) };
    let mut config = Config::new();
    for entry in String::from_utf8_lossy(listing).split_terminator('\0') {
        let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        config.entry(key.into()).or_default().push(value.into());
    }
    Ok(Some(config))
}

pub fn parse_valid(git: &Git, content: &[u8]) -> io::Result<Config> {
    parse(git, content)?.ok_or_else(|| io::Error::other("git cannot read these settings"))
}

/// The `core.hooksPath` that holds in a repository which sets none.
pub fn global_hooks_path(git: &Git, home: &Path) -> Option<String> {
    let mut command = git.command().ok()?;
    command.env("HOME", home).args(["config", "--get", "core.hookspath"]);
    command.envs(std::env::var_os("XDG_CONFIG_HOME").map(|folder| ("XDG_CONFIG_HOME", folder)));
    let printed = run::output(&mut command, &[]).ok()??;
    Some(String::from_utf8_lossy(&printed).trim_end_matches('\n').into())
}

/// The content with each key set to its `after`. The draft is made in `scratch`, which no session can reach.
pub fn edited(git: &Git, scratch: &Path, content: &[u8], changes: &[KeyChange]) -> io::Result<Vec<u8>> {
    let mut draft = tempfile::NamedTempFile::new_in(scratch)?;
    draft.write_all(content)?;
    let edit = |arguments: &[&str]| {
        run::output(git.command()?.args(["config", "--file"]).arg(draft.path()).args(arguments), &[])
    };
    for KeyChange { key, after, .. } in changes {
        if after.is_empty() {
            // It fails if the key is not there, which is as good.
            edit(&["--unset-all", "--", key])?;
        }
        for (index, value) in after.iter().enumerate() {
            edit(&[if index == 0 { "--replace-all" } else { "--add" }, "--", key, value])?;
        }
    }
    let content = fs::read(draft.path())?;
    let result = parse_valid(git, &content)?;
    match changes.iter().find(|change| values(&result, &change.key) != change.after) {
        Some(change) => Err(io::Error::other(format!("git cannot change {}", change.key))),
        None => Ok(content),
    }
}

/// Sets each key to its `after`, in the file as it is by then.
pub fn edit(git: &Git, scratch: &Path, path: &Path, changes: &[KeyChange]) -> io::Result<()> {
    for _ in 0..LOCK_TRIES {
        let current = files::read(path);
        let content = current.content().ok_or_else(|| io::Error::other("it is no longer a file of settings"))?;
        if replace(path, content, &edited(git, scratch, content, changes)?)? {
            return Ok(());
        }
    }
    Err(io::Error::other("it keeps changing"))
}

/// Replaces the content under git's own lock. Gives `false`, and does nothing, if the file no longer holds `old`.
pub fn replace(path: &Path, old: &[u8], new: &[u8]) -> io::Result<bool> {
    if old == new {
        return Ok(true);
    }
    let _lock = Lock::take(path)?;
    if files::read(path).content() != Some(old) {
        return Ok(false);
    }
    overwrite(path, old.len(), new).map(|()| true)
}

/// git saves by renaming, but that would take the sessions' mounts off the file. So this writes in place, in steps
/// after each of which the file is valid: blank lines claim the space first, and one write then swaps the text.
fn overwrite(path: &Path, old_length: usize, new: &[u8]) -> io::Result<()> {
    let file = File::from(files::open(path, OFlags::WRONLY)?);
    let mut padded = new.to_vec();
    padded.resize(new.len().max(old_length), b'\n');
    file.write_all_at(&vec![b'\n'; padded.len() - old_length], old_length as u64)?;
    file.write_all_at(&padded, 0)?;
    file.set_len(new.len() as u64)?;
    file.sync_data()
}

struct Lock(PathBuf);

impl Lock {
    fn take(config: &Path) -> io::Result<Self> {
        let path = config.with_added_extension("lock");
        for _ in 0..LOCK_TRIES {
            match files::open(&path, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL) {
                Ok(file) => {
                    let lock = Self(path);
                    File::from(file).write_all(LOCK_MARK)?;
                    return Ok(lock);
                }
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => std::thread::sleep(LOCK_INTERVAL),
                Err(error) => return Err(error),
            }
        }
        if files::read(&path).content() == Some(LOCK_MARK) {
            return Ok(Self(path));
        }
        Err(io::Error::new(io::ErrorKind::ResourceBusy, format!("{} is in the way", path.display())))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = files::write(&self.0, &files::Version::Absent);
    }
}

/// Removes a lock that Garita left when it was killed.
pub fn clear_own_lock(config: &Path) {
    if files::read(&config.with_added_extension("lock")).content() == Some(LOCK_MARK) {
        let _ = Lock::take(config);
    }
}
