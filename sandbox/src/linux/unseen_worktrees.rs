//! Keeps git in a session from pruning the worktrees that the session cannot see.
//!
//! git prunes a worktree's record, with its index and `HEAD`, if the `.git` that the record points to is missing. So the
//! session gets another pointer mounted over the real one, to a stand-in that exists. The rest of the record stays real,
//! since `git gc` must keep the objects that it names. Nothing is written in the repository.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::covers::FileId;
use super::mounts::Mount;
use super::tree::{PROPS, Tree};
use crate::Plan;
use crate::state::worktrees::{self, POINTER};

/// The folder of the props in which each stand-in lies under its worktree's real path.
const STAND_INS: &str = "outside";

/// Its paths need not be text, and a `PathBuf` that is not text cannot be sent.
#[derive(Serialize, Deserialize)]
pub(super) struct UnseenWorktree {
    pointer: OsString,
    place: OsString,
}

pub(super) struct UnseenWorktrees<'a> {
    plan: &'a Plan,
    /// Each pointer's file and its worktree's place, when it was last mounted over.
    mounted: HashMap<PathBuf, (FileId, PathBuf)>,
}

impl<'a> UnseenWorktrees<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self { plan, mounted: HashMap::new() }
    }

    /// Those of these records' worktrees that need a stand-in and have not been given before.
    pub fn due(&mut self, records: Vec<PathBuf>) -> Vec<UnseenWorktree> {
        let mut due = Vec::new();
        for record in records {
            let Some(place) = worktrees::place_out_of_sight(&record, self.plan) else { continue };
            let pointer = record.join(POINTER);
            let Ok(about) = fs::symlink_metadata(&pointer) else { continue };
            let now = (FileId::of(&about), place.clone());
            if self.mounted.get(&pointer) != Some(&now) {
                self.mounted.insert(pointer.clone(), now);
                due.push(UnseenWorktree { pointer: pointer.into(), place: place.into() });
            }
        }
        due
    }
}

impl Tree<'_> {
    pub fn stand_in_for(&self, worktree: &UnseenWorktree) -> io::Result<()> {
        self.mount_over(worktree.pointer.as_ref(), || self.pointer_to_stand_in(worktree.place.as_ref()))
    }

    /// The stand-in's `.git` is a folder, so git refuses to move or remove the worktree too.
    fn pointer_to_stand_in(&self, place: &Path) -> io::Result<Mount> {
        let dot_git = Path::new(STAND_INS).join(place.strip_prefix("/").unwrap_or(place)).join(".git");
        let mut folder = PathBuf::new();
        for name in &dot_git {
            folder.push(name);
            match rustix::fs::mkdirat(&self.props, &folder, Mode::from(0o755)) {
                Ok(()) | Err(Errno::EXIST) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let pointer = dot_git.join(POINTER);
        // It is not emptied first: one that exists has the same content, and git may be reading it.
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::CLOEXEC;
        let mut file = File::from(rustix::fs::openat(&self.props, &pointer, flags, Mode::from(0o644))?);
        file.write_all(Path::new(PROPS).join(&dot_git).as_os_str().as_bytes())?;
        file.write_all(b"\n")?;
        Mount::clone_of(&Path::new(PROPS).join(pointer))
    }
}
