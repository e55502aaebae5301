//! Remembers which far processes may come back, and which of them are revoked, across a restart of the daemon too.
//!
//! Each is an empty file named `ID.known` or `ID.revoked`, so this works while the vault is locked.

use std::collections::{HashSet, VecDeque};
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use garita_policy::ReportedId;
use parking_lot::Mutex;

const KNOWN: &str = "known";
const REVOKED: &str = "revoked";
/// Nothing here can tell when a far process has ended without its relay saying so.
const LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);
const MAX_KNOWN: usize = 1024;
/// Past this many, only a person's own revocations are stored, and no longer those that a child inherits.
const MAX_INHERITED: usize = 16384;

pub(super) struct FarProcesses {
    folder: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Oldest first.
    known: VecDeque<ReportedId>,
    revoked: HashSet<ReportedId>,
}

impl FarProcesses {
    pub fn load(folder: PathBuf) -> Self {
        let mut state = State::default();
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            let age = entry.metadata().and_then(|about| about.modified()).ok().and_then(|time| time.elapsed().ok());
            match entry.file_name().to_str().and_then(parse).filter(|_| age.is_none_or(|age| age < LIFETIME)) {
                Some((id, KNOWN)) => state.known.push_back(id),
                Some((id, REVOKED)) => {
                    state.revoked.insert(id);
                }
                _ => {
                    let _ = fs::remove_file(entry.path());
                }
            }
        }
        Self { folder, state: Mutex::new(state) }
    }

    /// Records a process that has been reported, and gives whether it starts revoked.
    pub fn arrive(&self, id: ReportedId, ancestors: &[ReportedId]) -> bool {
        let mut state = self.state.lock();
        if state.revoked.contains(&id) {
            return true;
        }
        let inherits_revocation = ancestors.iter().any(|ancestor| state.revoked.contains(ancestor));
        let stored = if inherits_revocation && state.revoked.len() < MAX_INHERITED {
            self.store_revoked(&mut state, id)
        } else {
            self.store_known(&mut state, id)
        };
        if let Err(error) = stored {
            tracing::warn!("cannot record a far session: {error}");
        }
        inherits_revocation
    }

    /// For a process that is reported to have ended. Its revocation stays, since that report may be false.
    pub fn leave(&self, id: ReportedId) {
        self.forget_known(&mut self.state.lock(), id);
    }

    pub fn revoke(&self, id: ReportedId) -> io::Result<()> {
        self.store_revoked(&mut self.state.lock(), id)
    }

    /// It covers those whose link is down, and those that an earlier daemon knew.
    pub fn revoke_all(&self) -> io::Result<()> {
        let mut state = self.state.lock();
        let mut result = Ok(());
        for id in state.known.clone() {
            result = result.and(self.store_revoked(&mut state, id));
        }
        result
    }

    fn store_known(&self, state: &mut State, id: ReportedId) -> io::Result<()> {
        state.known.retain(|known| *known != id);
        if state.known.len() >= MAX_KNOWN {
            self.forget_known(state, state.known[0]);
        }
        state.known.push_back(id);
        self.create(id, KNOWN)
    }

    fn store_revoked(&self, state: &mut State, id: ReportedId) -> io::Result<()> {
        state.revoked.insert(id);
        self.forget_known(state, id);
        self.create(id, REVOKED)
    }

    fn forget_known(&self, state: &mut State, id: ReportedId) {
        state.known.retain(|known| *known != id);
        let _ = fs::remove_file(self.folder.join(format!("{id}.{KNOWN}")));
    }

    fn create(&self, id: ReportedId, extension: &str) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        File::create(self.folder.join(format!("{id}.{extension}")))?;
        Ok(())
    }
}

fn parse(file_name: &str) -> Option<(ReportedId, &str)> {
    let (id, extension) = file_name.split_once('.')?;
    Some((ReportedId(hex::decode(id).ok()?.try_into().ok()?), extension))
}
