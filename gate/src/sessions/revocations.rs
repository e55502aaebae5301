//! Keeps revocations across a restart of the daemon.
//!
//! Each is an empty file named `PID-STARTED`, or `far-ID` for a process on another machine. That needs no key and no
//! data block, so it works while the vault is locked and usually on a full disk.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use garita_caller::Process;
use garita_policy::ReportedId;
use parking_lot::Mutex;

const FAR_PREFIX: &str = "far-";
/// Nothing here can tell when a far process has ended.
const FAR_LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);

pub(super) struct Revocations {
    folder: PathBuf,
    processes: Mutex<HashSet<Process>>,
    far: Mutex<HashSet<ReportedId>>,
}

impl Revocations {
    /// Reads those of earlier daemons, and deletes those whose process has ended.
    pub fn load(folder: PathBuf) -> Self {
        // If this fails then `add` fails too, and says why.
        let _ = fs::create_dir(&folder);
        let mut processes = HashSet::new();
        let mut far = HashSet::new();
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            if let Some(id) = far_revocation(&entry) {
                far.insert(id);
                continue;
            }
            match entry.file_name().to_str().and_then(parse).filter(Process::is_running) {
                Some(process) => {
                    processes.insert(process);
                }
                None => {
                    let _ = fs::remove_file(entry.path());
                }
            }
        }
        Self { folder, processes: Mutex::new(processes), far: Mutex::new(far) }
    }

    pub fn contains(&self, process: Process) -> bool {
        self.processes.lock().contains(&process)
    }

    pub fn add(&self, process: Process) -> io::Result<()> {
        self.processes.lock().insert(process);
        File::create(self.path(process))?;
        Ok(())
    }

    pub fn contains_far(&self, id: ReportedId) -> bool {
        self.far.lock().contains(&id)
    }

    pub fn add_far(&self, id: ReportedId) -> io::Result<()> {
        self.far.lock().insert(id);
        File::create(self.folder.join(format!("{FAR_PREFIX}{id}")))?;
        Ok(())
    }

    pub fn forget(&self, process: Process) {
        if self.processes.lock().remove(&process) {
            // The next daemon deletes a file that is left.
            let _ = fs::remove_file(self.path(process));
        }
    }

    fn path(&self, process: Process) -> PathBuf {
        self.folder.join(format!("{}-{}", process.pid, process.started))
    }
}

/// The far process that the file revokes, unless the file has expired.
fn far_revocation(entry: &fs::DirEntry) -> Option<ReportedId> {
    let id = hex::decode(entry.file_name().to_str()?.strip_prefix(FAR_PREFIX)?).ok()?.try_into().ok()?;
    let age = entry.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
    (age < FAR_LIFETIME).then_some(ReportedId(id))
}

fn parse(name: &str) -> Option<Process> {
    let (pid, started) = name.split_once('-')?;
    Some(Process { pid: pid.parse().ok()?, started: started.parse().ok()? })
}
