//! Finds the repository that a session works in, and what else its guard needs to know.

use std::fs;
use std::path::{Path, PathBuf};

use garita_review::Repository;
use garita_sandbox::GuardPlan;

use super::layout::Layout;
use crate::paths::is_within;
use crate::{console, reviews};

const POINTER_BYTES: usize = 4096;

/// The repository that the working folder is in.
pub fn around(layout: &Layout) -> Option<Repository> {
    let mut below_home = layout.workdir.ancestors().take_while(|folder| !layout.home.starts_with(folder));
    let top = below_home.find(|folder| folder.join(".git").exists())?;
    let dot_git = top.join(".git");
    if dot_git.is_dir() {
        return (!dot_git.is_symlink()).then(|| Repository { top: top.into(), git_dir: dot_git });
    }
    // The file could name any repository on the machine, so that one must own this folder in turn.
    let own = path_named_in(&dot_git, "gitdir: ")?;
    let is_worktree = path_named_in(&own.join("gitdir"), "") == Some(dot_git);
    let is_submodule = top.ancestors().skip(1).any(|outer| own.starts_with(outer.join(".git/modules")));
    let git_dir = if is_worktree { own.ancestors().nth(2)?.into() } else { own };
    ((is_worktree || is_submodule) && git_dir.join("HEAD").is_file()).then(|| Repository { top: top.into(), git_dir })
}

/// `state` is Garita's own folder.
pub fn guard_plan(repository: Option<Repository>, layout: &Layout, writable: &[PathBuf], state: &Path) -> GuardPlan {
    let mut trust_records = garita_review::trust_records().flat_map(|record| layout.places(record));
    let is_reached =
        |record: PathBuf| is_within(&record, writable) || writable.iter().any(|root| root.starts_with(&record));
    GuardPlan { repository, reaches_trust_records: trust_records.any(is_reached), store: state.join(reviews::FOLDER) }
}

/// Where the path leads that follows `prefix` in the file.
fn path_named_in(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = console::read_text(file, POINTER_BYTES).ok()?;
    fs::canonicalize(file.with_file_name(text.strip_prefix(prefix)?.trim_end())).ok()
}
