//! Learns of changes in the guarded folders through inotify.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::PipeReader;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use garita_review::{Detail, Watch};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

/// How often to look for what no watched folder announces.
pub(super) const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Folders with nothing guarded in them are watched up to this number, since editors draw on the same limit.
const PLAIN_FOLDERS: usize = 4096;
/// A busy build could otherwise keep the warden reading for ever.
const EVENTS_AT_ONCE: usize = 4096;

pub(super) struct Watcher {
    inotify: Option<OwnedFd>,
    folders: HashMap<i32, PathBuf>,
    /// No plain folder is added while this many are watched.
    most_folders: usize,
    /// The setting whose limit was reached.
    exhausted: Option<&'static str>,
}

pub(super) enum Change {
    Entry {
        path: PathBuf,
        /// It was made, or moved here.
        is_new: bool,
        is_new_folder: bool,
    },
    /// The kernel has dropped some.
    Lost,
}

impl Watcher {
    pub fn new() -> Self {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        let exhausted = inotify.is_none().then_some("max_user_instances");
        Self { inotify, folders: HashMap::new(), most_folders: PLAIN_FOLDERS, exhausted }
    }

    /// Called when the survey is over, so that a large project leaves room for the folders that the session makes.
    pub fn make_room(&mut self) {
        self.most_folders = self.folders.len() + PLAIN_FOLDERS;
    }

    /// What to tell the person if not everything is watched.
    pub fn shortage(&self) -> Option<String> {
        self.exhausted.map(|setting| {
            format!(
                "cannot watch all of the project, since inotify's limit is used up, so some files that could run \
                 outside are compared only when the session ends; raise fs.inotify.{setting}"
            )
        })
    }

    /// Readable when there are changes.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.inotify.as_ref().map(AsFd::as_fd)
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        let mut changes = Vec::new();
        let Some(inotify) = &self.inotify else { return changes };
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(inotify, &mut buffer);
        while let Ok(event) = reader.next() {
            let flags = event.events();
            if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
                changes.push(Change::Lost);
            } else if flags.contains(ReadFlags::IGNORED) {
                self.folders.remove(&event.wd());
            } else if let Some((folder, name)) = self.folders.get(&event.wd()).zip(event.file_name()) {
                let is_new = flags.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO);
                let path = folder.join(OsStr::from_bytes(name.to_bytes()));
                changes.push(Change::Entry { path, is_new, is_new_folder: is_new && flags.contains(ReadFlags::ISDIR) });
            }
            if changes.len() >= EVENTS_AT_ONCE && reader.is_buffer_empty() {
                break;
            }
        }
        changes
    }
}

impl Watch for Watcher {
    fn watch(&mut self, folder: &Path, detail: Detail) {
        let Some(inotify) = &self.inotify else { return };
        let mut flags = WatchFlags::CREATE | WatchFlags::MOVED_TO;
        match detail {
            Detail::NewEntries if self.folders.len() >= self.most_folders => return,
            Detail::NewEntries => {}
            Detail::AllChanges => {
                flags |= WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::DELETE | WatchFlags::MOVED_FROM;
            }
        }
        let options = WatchFlags::MASK_ADD | WatchFlags::DONT_FOLLOW | WatchFlags::ONLYDIR;
        match inotify::add_watch(inotify, folder, flags | options) {
            Ok(id) => {
                self.folders.insert(id, folder.into());
            }
            Err(Errno::NOSPC) => self.exhausted = Some("max_user_watches"),
            // The folder is gone, or is none.
            Err(_) => {}
        }
    }
}

/// Waits for a change, or until the time. Gives whether the other end of the pipe has been closed.
pub(super) fn wait_for_change(changes: Option<impl AsFd>, ended: &PipeReader, until: Instant) -> bool {
    let mut sources = vec![PollFd::new(ended, PollFlags::IN)];
    sources.extend(changes.as_ref().map(|changes| PollFd::new(changes, PollFlags::IN)));
    let timeout = Timespec::try_from(until.saturating_duration_since(Instant::now())).ok();
    rustix::event::poll(&mut sources, timeout.as_ref()).is_ok() && !sources[0].revents().is_empty()
}
