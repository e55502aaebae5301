//! Reviews the commands in an unfinished rebase, which `git rebase --continue` would run outside. No diff shows them.

use std::io;
use std::path::Path;

use super::memory::Memory;
use crate::files::{self, Version};
use crate::review::{FileChange, State};

/// Call it in the last look, since most rebases are finished long before that.
pub fn check(memory: &Memory, git_dir: &Path) -> io::Result<()> {
    let folder = git_dir.join("rebase-merge");
    let path = if folder.is_symlink() { folder.clone() } else { folder.join("git-rebase-todo") };
    let is_new = |path: &Path| files::changed_at(path).is_some_and(|changed| changed >= memory.launched());
    if !is_new(&folder) && !is_new(&path) {
        return Ok(());
    }
    let after = files::read(&path);
    let before = without_commands(&after);
    if before == after || memory.store.accepted_at(&path, &after).is_some() {
        return Ok(());
    }
    memory.store.update(&memory.blank_review(&path, State::InForce), |review| {
        review.add_file(FileChange { path: path.clone(), before, after });
        io::Result::Ok(())
    })?;
    Ok(())
}

fn without_commands(list: &Version) -> Version {
    let Version::File { content, executable } = list else { return Version::Absent };
    let is_command =
        |line: &[u8]| matches!(line.trim_ascii_start().split(u8::is_ascii_whitespace).next(), Some(b"exec" | b"x"));
    let others = content.split_inclusive(|byte| *byte == b'\n').filter(|line| !is_command(line));
    Version::File { content: others.flatten().copied().collect(), executable: *executable }
}
