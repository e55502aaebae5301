//! Notes where a repository's refs point. It reads git's files, since a project may have thousands of repositories.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::run::Git;
use crate::files::{self, Time};

const PACKED_BYTES: u64 = 256 << 20;
/// Each entry of the stash counts as a ref, whose name is this and its id. Its number changes with the next stash.
pub const STASH_ENTRY: &str = "stash ";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Refs {
    /// Each ref's object, by the ref's full name. A detached HEAD counts as a ref.
    pub objects: BTreeMap<String, String>,
    /// The commit that the main work tree has checked out.
    pub head: Option<String>,
}

impl Refs {
    /// The refs, less those that were written at the time `since` or later.
    pub fn read(git: &Git, git_dir: &Path, since: Time) -> Self {
        let is_older = |path: &Path| files::changed_at(path).is_some_and(|changed| changed < since);
        let text_of = |path: &Path| {
            let version = files::read_up_to(path, PACKED_BYTES);
            let content = version.content().filter(|_| is_older(path)).unwrap_or_default();
            String::from_utf8_lossy(content).into_owned()
        };
        let mut refs = Self::default();
        refs.add_listing(&text_of(&git_dir.join("packed-refs")));
        for path in files::all_under(&git_dir.join("refs")).into_iter().chain(head_files(git_dir)) {
            let name = path.strip_prefix(git_dir).unwrap_or(&path).to_string_lossy();
            refs.add(&name, text_of(&path).trim_end());
        }
        let stash_log = text_of(&git_dir.join("logs/refs/stash"));
        refs.add_stash(stash_log.lines().filter_map(|line| line.split(' ').nth(1)));
        if is_older(&git_dir.join("reftable/tables.list")) {
            let listing = git.ask(git_dir, &["show-ref", "--head"], &[]).unwrap_or_default();
            refs.add_listing(&String::from_utf8_lossy(&listing));
            if refs.objects.contains_key("refs/stash") {
                let entries = git.ask(git_dir, &["rev-list", "--walk-reflogs", "refs/stash"], &[]).unwrap_or_default();
                refs.add_stash(String::from_utf8_lossy(&entries).lines());
            }
        }
        let newest_stash = refs.objects.remove("refs/stash");
        refs.add_stash(newest_stash.as_deref().into_iter());
        let head = text_of(&git_dir.join("HEAD"));
        let branch = head.trim_end().strip_prefix("ref: ").and_then(|branch| refs.objects.get(branch));
        refs.head = branch.or(refs.objects.get("HEAD")).cloned();
        refs
    }

    pub fn tips(&self) -> BTreeSet<&str> {
        self.objects.values().map(String::as_str).collect()
    }

    fn add_listing(&mut self, listing: &str) {
        for (object, name) in listing.lines().filter_map(|line| line.split_once(' ')) {
            self.add(name, object);
        }
    }

    fn add_stash<'a>(&mut self, entries: impl Iterator<Item = &'a str>) {
        for entry in entries {
            self.add(&format!("{STASH_ENTRY}{entry}"), entry);
        }
    }

    fn add(&mut self, name: &str, object: &str) {
        if is_object_id(object) {
            self.objects.insert(name.into(), object.into());
        }
    }
}

pub fn is_object_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The HEAD of each of the repository's work trees.
fn head_files(git_dir: &Path) -> Vec<PathBuf> {
    let worktrees = files::entries(&git_dir.join("worktrees")).into_iter().map(|(folder, _)| folder);
    worktrees.chain([git_dir.to_owned()]).map(|folder| folder.join("HEAD")).collect()
}
