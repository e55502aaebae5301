//! Keeps revocations across a restart of the daemon.
//!
//! Each is an empty file named `PID-STARTED`. That needs no key and no data block, so it works while the vault is
//! locked and usually on a full disk.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use garita_caller::Process;
use parking_lot::Mutex;

pub(super) struct Revocations {
    folder: PathBuf,
    processes: Mutex<HashSet<Process>>,
}

impl Revocations {
    /// Reads those of earlier daemons, and deletes those whose process has ended.
    pub fn load(folder: PathBuf) -> Self {
        // If this fails then `add` fails too, and says why.
        let _ = fs::create_dir(&folder);
        let mut processes = HashSet::new();
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            match entry.file_name().to_str().and_then(parse).filter(Process::is_running) {
                Some(process) => {
                    processes.insert(process);
                }
                None => {
                    let _ = fs::remove_file(entry.path());
                }
            }
        }
        Self { folder, processes: Mutex::new(processes) }
    }

    pub fn contains(&self, process: Process) -> bool {
        self.processes.lock().contains(&process)
    }

    pub fn add(&self, process: Process) -> io::Result<()> {
        self.processes.lock().insert(process);
        File::create(self.path(process))?;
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

fn parse(name: &str) -> Option<Process> {
    let (pid, started) = name.split_once('-')?;
    Some(Process { pid: pid.parse().ok()?, started: started.parse().ok()? })
}
