//! One session's folder: its writable layers, its `/tmp`, and the rules by which it is handed back.
//!
//! The launcher holds a lock on the folder, and the session's processes hold one on the file of rules. A folder with
//! neither lock was left by a session that did not end properly. Once a session is handed back, its file of rules is
//! renamed, and the folder only waits to be removed.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::budget::{Budget, empty_caches};
use super::files::{self, counterpart};
use super::hand_back::HandBack;
use super::rules::Rules;
use super::unsaved::{UNSAVED, Unsaved};
use super::worktrees;
use crate::Context;

/// Names in a session's folder.
pub(crate) const RULES: &str = "rules.json";
const DONE: &str = "done";
pub(crate) const LAYERS: &str = "layers";
/// In a writable layer's folder: the file that holds the path of the folder that the layer lies over.
pub(crate) const PLACE: &str = "place";
/// There too, for as long as what the session wrote is only in memory.
pub(crate) const IN_MEMORY: &str = "in-memory";
const TEMPORARY_FOLDERS: [(&str, &str); 2] = [("/tmp", "tmp"), ("/var/tmp", "var-tmp")];
/// How deep to look for worktrees that the project's repository does not list, such as a nested repository's.
/// Enough for `/tmp/fix`, and for `$(mktemp -d)/fix`.
const WORKTREE_DEPTH: usize = 2;
/// How long the processes of a session that was killed may take to end.
const END_PATIENCE: Duration = Duration::from_secs(5);

const MAX_READ_BYTES: u64 = 4 << 20;

/// Passes a notice on to the person, or fails where nobody can read it.
pub type Tell<'a> = &'a mut dyn FnMut(&str) -> io::Result<()>;

pub struct SessionFolder {
    state: PathBuf,
    path: PathBuf,
    budget: Budget,
    _lock: File,
}

/// Where a path in the session's `/tmp` or `/var/tmp` is on the disk.
pub(crate) fn temporary_folder(session: &Path, inside: &Path) -> Option<PathBuf> {
    TEMPORARY_FOLDERS.iter().find_map(|(folder, name)| Some(session.join(name).join(inside.strip_prefix(folder).ok()?)))
}

/// Only one command at a time changes the layers that carry over.
pub(super) fn lock_layers(state: &Path) -> io::Result<File> {
    let folder = File::open(state)?;
    folder.lock()?;
    Ok(folder)
}

/// The folders of sessions that are running or have not been handed back, and those that release 0.2.0 left.
pub(super) fn session_folders(state: &Path) -> Vec<PathBuf> {
    let mut folders = files::entries(state);
    folders.retain(|folder| folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"session-")));
    folders
}

pub(super) fn is_done(folder: &Path) -> bool {
    folder.join(DONE).exists()
}

/// A folder with no rules has no lock to tell by, but its name ends with the ID of the process that made it.
pub(super) fn is_in_use(folder: &Path) -> bool {
    let maker = || rustix::process::Pid::from_raw(folder.to_str()?.rsplit('-').next()?.parse().ok()?);
    let maker_runs = || maker().is_some_and(|pid| rustix::process::test_kill_process(pid).is_ok());
    folder.join(RULES).exists() || (!is_done(folder) && maker_runs())
}

/// Waits for the launcher to hand the session back, and removes its folder. This is the warden's last work, so that
/// the person does not wait for a large `/tmp` to be removed.
pub(crate) fn remove_when_done(folder: &Path) -> io::Result<()> {
    let lock = File::open(folder)?;
    lock.lock()?;
    remove_if_done(folder)
}

/// The same, unless another process is at work on the folder.
pub(super) fn remove_if_done_and_idle(folder: &Path) -> io::Result<()> {
    let lock = File::open(folder)?;
    lock.try_lock()?;
    remove_if_done(folder)
}

/// The mark goes last, so that a removal that is cut short is finished too.
fn remove_if_done(folder: &Path) -> io::Result<()> {
    if !is_done(folder) {
        return Ok(());
    }
    for entry in files::own_entries(folder)?.iter().filter(|entry| !entry.ends_with(DONE)) {
        files::remove(entry)?;
    }
    files::remove(folder)
}

impl SessionFolder {
    /// The time is exact, since sessions in different containers can have the same process ID in the same second.
    pub(super) fn new_path(state: &Path) -> PathBuf {
        let time = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        state.join(format!("session-{}-{}", time.as_micros(), std::process::id()))
    }

    pub(super) fn create(state: &Path, path: PathBuf, rules: &Rules, budget: Budget) -> io::Result<Self> {
        files::make_private_folder(&path)?;
        let fill = || {
            let lock = File::open(&path)?;
            lock.lock()?;
            for (_, name) in TEMPORARY_FOLDERS {
                fs::create_dir(path.join(name))?;
                fs::set_permissions(path.join(name), Permissions::from_mode(0o1777))?;
            }
            fs::write(path.join(RULES), serde_json::to_vec(rules)?)?;
            Ok(lock)
        };
        match fill() {
            Ok(lock) => Ok(Self { state: state.into(), path, budget, _lock: lock }),
            Err(error) => {
                let _ = files::remove(&path);
                Err(error)
            }
        }
    }

    /// The folder at `path`, if nothing is left of its session or its launcher.
    pub(super) fn abandoned(state: &Path, path: PathBuf, budget: Budget) -> Option<Self> {
        let rules = File::open(path.join(RULES)).ok()?;
        let lock = File::open(&path).ok()?;
        lock.try_lock().ok()?;
        rules.try_lock().ok()?;
        // Its launcher may have finished in the meantime.
        path.join(RULES).exists().then(|| Self { state: state.into(), path, budget, _lock: lock })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Makes a folder in the session's `/tmp` or `/var/tmp`. It fails for any other path.
    pub fn make_temporary_folder(&self, inside: &Path) -> io::Result<()> {
        let is_plain = inside.components().all(|part| part != std::path::Component::ParentDir);
        let on_disk = temporary_folder(&self.path, inside).filter(|_| is_plain).ok_or(io::ErrorKind::InvalidInput)?;
        files::make_private_folder(&on_disk)
    }

    /// The file that the session left at this path of its home, once it has ended. No link is followed.
    pub fn read_written(&self, real: &Path) -> Option<Vec<u8>> {
        self.wait_for_processes().ok()?;
        files::entries(&self.path.join(LAYERS)).iter().find_map(|layer| {
            let place = PathBuf::from(OsString::from_vec(fs::read(layer.join(PLACE)).ok()?));
            let file = files::open(&layer.join("upper").join(real.strip_prefix(place).ok()?)).ok()?;
            let mut content = Vec::new();
            file.take(MAX_READ_BYTES).read_to_end(&mut content).ok()?;
            Some(content)
        })
    }

    /// Hands back what the session wrote, once it has ended. Whatever cannot be done or told now is left, for
    /// [`super::State::finish_interrupted`] to do.
    pub fn finish(self, tell: Tell) {
        self.finish_as(Ending::Ordinary, tell);
    }

    pub(super) fn finish_as(self, ending: Ending, tell: Tell) {
        let mut notices = Vec::new();
        let handed_back = self.wait_for_processes().and_then(|()| self.hand_back(ending, &mut notices));
        if let Err(error) = &handed_back {
            notices.push(format!(
                "cannot finish saving what a session wrote: {error}. It is safe in {}, and the next command tries again",
                self.path.display()
            ));
        }
        let is_told = notices.iter().all(|notice| tell(notice).is_ok());
        if handed_back.is_ok() && is_told {
            // If this fails, a later command finds nothing left to hand back and tries again.
            if fs::rename(self.path.join(RULES), self.path.join(DONE)).is_ok() {
                // They are next to empty by now. The warden removes the rest, which can be large.
                let _ = files::remove(&self.path.join(LAYERS));
            }
        }
    }

    fn wait_for_processes(&self) -> io::Result<()> {
        let rules = File::open(self.path.join(RULES))?;
        let deadline = Instant::now() + END_PATIENCE;
        loop {
            match rules.try_lock() {
                Err(fs::TryLockError::WouldBlock) if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(2));
                }
                Err(fs::TryLockError::WouldBlock) => return Err(io::Error::other("the session is still running")),
                result => return Ok(result?),
            }
        }
    }

    fn hand_back(&self, ending: Ending, notices: &mut Vec<String>) -> io::Result<()> {
        let Ok(rules) = serde_json::from_slice::<Rules>(&fs::read(self.path.join(RULES))?) else {
            return self.set_all_aside(notices);
        };
        let mut unsaved = Unsaved::new(&self.state, &self.path, &rules.home);
        let worktrees = self.set_worktrees_aside(&rules, &mut unsaved);
        let mut sorted = self.sort_layers(&rules, &mut unsaved, notices);
        // The temporary files may be what has filled the disk.
        if sorted.is_err() && worktrees.is_ok() {
            sorted = self.remove_temporary_folders().and_then(|()| self.sort_layers(&rules, &mut unsaved, notices));
        }
        let sorted = worktrees.and(sorted);
        notices.extend(self.notice_of_lost_memory());
        if ending == Ending::Interrupted && sorted.is_ok() {
            let rest = match unsaved.folder_if_used() {
                Some(folder) => format!(". What does not carry over is kept in {}", folder.display()),
                None => String::new(),
            };
            notices.insert(0, format!("finished saving what an earlier session wrote{rest}"));
        }
        notices.extend(unsaved.notices());
        if unsaved.is_used() {
            let _one_at_a_time = lock_layers(&self.state)?;
            notices.extend(self.budget.trim_unsaved(&self.state, &self.path)?);
        }
        sorted
    }

    fn sort_layers(&self, rules: &Rules, unsaved: &mut Unsaved, notices: &mut Vec<String>) -> io::Result<()> {
        let _one_at_a_time = lock_layers(&self.state)?;
        let mut hand_back = HandBack::new(&self.state, rules, unsaved, Some(rules.began));
        for layer in files::entries(&self.path.join(LAYERS)) {
            // A layer with no place was never mounted.
            if let Some(place) = fs::read(layer.join(PLACE)).ok().filter(|place| !place.is_empty()) {
                hand_back.sort_entries(&layer.join("upper"), &PathBuf::from(OsString::from_vec(place)));
            }
        }
        let is_alone = session_folders(&self.state).iter().all(|folder| *folder == self.path || !is_in_use(folder));
        let is_over = self.budget.count_caches(&self.state, &rules.home, hand_back.bytes_added_to_caches, is_alone);
        if let Some(error) = hand_back.error {
            return Err(error);
        }
        if is_over? {
            empty_caches(&self.state, &rules.home, &rules.caches(), &self.path.join("emptied-caches"))?;
            notices.push(self.budget.notice_of_emptied_caches());
        }
        Ok(())
    }

    fn notice_of_lost_memory(&self) -> Option<String> {
        let is_lost = files::entries(&self.path.join(LAYERS)).iter().any(|layer| layer.join(IN_MEMORY).exists());
        is_lost.then(|| {
            format!(
                "whatever the session wrote in your home folder is lost, since it could not be saved from memory. \
                 overlayfs cannot write to {}; a GARITA_HOME on a local disk avoids that",
                self.state.display()
            )
        })
    }

    /// A worktree holds work on the project wherever it lies, so one in a temporary folder does not go with the rest.
    fn set_worktrees_aside(&self, rules: &Rules, unsaved: &mut Unsaved) -> io::Result<()> {
        let listed = worktrees::listed_in(&rules.git_dirs);
        for (inside, name) in TEMPORARY_FOLDERS {
            let folder = self.path.join(name);
            if files::is_folder(&folder) {
                unsaved.take_worktrees(&folder, inside.as_ref(), WORKTREE_DEPTH).context(inside)?;
                for relative in listed.iter().filter_map(|worktree| worktree.strip_prefix(inside).ok()) {
                    unsaved.take_worktree_at(&folder, inside.as_ref(), relative).context(inside)?;
                }
            }
        }
        Ok(())
    }

    fn remove_temporary_folders(&self) -> io::Result<()> {
        for (_, name) in TEMPORARY_FOLDERS {
            files::remove(&self.path.join(name))?;
        }
        Ok(())
    }

    /// A power cut can leave the rules unreadable.
    fn set_all_aside(&self, notices: &mut Vec<String>) -> io::Result<()> {
        if self.path.join(LAYERS).exists() {
            let target = counterpart(&self.path, &self.state.join(UNSAVED));
            files::make_private_folder(&target)?;
            files::rename(&self.path.join(LAYERS), &target.join(LAYERS))?;
            notices
                .push(format!("cannot sort what an earlier session wrote; all of it is kept in {}", target.display()));
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Ordinary,
    Interrupted,
}
