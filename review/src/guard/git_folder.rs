//! Holds what appears in a real git folder and would start a program: a hook, a key, or a pointer to other settings.

use std::fs;
use std::io;
use std::path::Path;

use super::memory::Memory;
use super::scan::{Found, Role};
use super::sites::{named_git_dir, path_in};
use crate::files::{self, Version};
use crate::git::config::{self, Config, KeyChange};
use crate::git::hooks;
use crate::git::keys::{Key, Risk, respells_hooks_path, risk_of_change};
use crate::private::{Owners, PrivateGit};
use crate::review::{FileChange, Review, State};

/// Each key takes a run of git. Past this many, the whole file is held.
const KEYS_AT_ONCE: usize = 100;

/// Gives the reviews that it filed.
pub fn check(memory: &mut Memory, path: &Path, found: &Found, is_last_look: bool) -> io::Result<Vec<Review>> {
    let before = memory.version_of(path);
    if found.version == before || found.version.runs_nothing() {
        return Ok(Vec::new());
    }
    if is_acceptable(memory, path, found) {
        memory.baseline.files.insert(path.into(), found.version.clone());
        return Ok(Vec::new());
    }
    match (found.role, &found.version) {
        (Role::GitConfig, Version::File { content, .. }) => check_config(memory, path, found, content),
        // It cannot run yet, and holding it now would fail the `chmod` that is about to follow.
        (Role::Hook, Version::File { executable: false, .. }) if before == Version::Absent && !is_last_look => {
            Ok(Vec::new())
        }
        _ => hold_file(memory, path, found),
    }
}

fn is_acceptable(memory: &mut Memory, path: &Path, found: &Found) -> bool {
    let version = &found.version;
    is_kept(memory, path, version)
        || match found.role {
            Role::Hook => hooks::is_harmless(version) || memory.vouches_for(path, found),
            Role::GitPointer if leads_to_guarded(memory, path, version) => true,
            Role::GitPointer if is_copied_config_link(memory, path, version) => true,
            // A project may track a bare repository, for its tests.
            _ => memory.is_in_history(path, found),
        }
}

/// An answer from before this session does not count: the person may have removed the hook since.
fn is_kept(memory: &Memory, path: &Path, what: &impl serde::Serialize) -> bool {
    memory.store.accepted_at(path, what).is_some_and(|time| time >= memory.launched())
}

/// Whether this is the `config` of a new copy of the session's repository. It is guarded where it leads.
fn is_copied_config_link(memory: &Memory, path: &Path, version: &Version) -> bool {
    path.ends_with(PrivateGit::CONFIG)
        && *version == Version::Link(PrivateGit::config_link())
        && memory.version_of(path) == Version::Absent
}

/// Whether a `.git` or a `commondir` is one that git itself would write.
fn leads_to_guarded(memory: &Memory, path: &Path, version: &Version) -> bool {
    let project = &memory.baseline.project;
    let Some(folder) = path.parent() else { return false };
    if path.ends_with("commondir") {
        let is_worktrees = folder.parent().is_some_and(|worktrees| worktrees.ends_with("worktrees"));
        return is_worktrees && version.content().is_some_and(|content| path_in(content) == Path::new("../.."));
    }
    let named = match version {
        Version::File { content, .. } => named_git_dir(content),
        Version::Link(target) => Some(target.as_path()),
        _ => None,
    };
    let Some(named) = named.filter(|_| path.ends_with(".git")) else { return false };
    let git_dir = files::resolved(&folder.join(named));
    // A worktree that the person adds from a repository elsewhere. A session could fake one where its caches and
    // its agent's history are kept, which is in Garita's own folder and in the dot folders of home.
    let is_persons_worktree = || {
        let owner = files::read(&git_dir.join("gitdir"));
        let is_hidden = project.hidden.iter().any(|hidden| git_dir.starts_with(hidden));
        let in_home = git_dir.strip_prefix(&project.home).unwrap_or(Path::new(""));
        !is_hidden
            && !in_home.as_os_str().as_encoded_bytes().starts_with(b".")
            && fs::canonicalize(git_dir.join(path_in(owner.content().unwrap_or_default()))).is_ok_and(|own| own == path)
    };
    project.contains(&git_dir) || is_persons_worktree()
}

fn hold_file(memory: &Memory, path: &Path, found: &Found) -> io::Result<Vec<Review>> {
    // git may have removed the repository since the scan, or mended a pointer that it had just moved.
    let now = files::read(path);
    let is_mended = matches!(found.role, Role::GitPointer) && leads_to_guarded(memory, path, &now);
    if now == Version::Absent || is_mended {
        return Ok(Vec::new());
    }
    let before = Some(memory.version_of(path)).filter(Version::can_be_written).unwrap_or_default();
    let blank = memory.blank_review(&found.group, State::Held);
    files::copy(path, &memory.store.place_for_copy(path)?)?;
    memory.store.update(&blank, |review| {
        review.add_file(FileChange { path: path.into(), before: before.clone(), after: found.version.clone() });
        review.is_urgent = true;
        io::Result::Ok(())
    })?;
    files::write(path, &before)?;
    Ok(vec![blank])
}

fn check_config(memory: &mut Memory, path: &Path, found: &Found, content: &[u8]) -> io::Result<Vec<Review>> {
    let Some(now) = config::parse(&memory.git, content)? else { return Ok(Vec::new()) };
    let before = memory.version_of(path);
    memory.baseline.first_configs.entry(path.into()).or_insert_with(|| before.clone());
    let keys_of = |version: &Version| {
        io::Result::<Config>::Ok(config::parse(&memory.git, version.content().unwrap_or_default())?.unwrap_or_default())
    };
    let first = keys_of(&memory.baseline.first_configs[path])?;
    let owners =
        if memory.baseline.first_configs[path] == Version::Absent { owners_of_new(&now) } else { Owners::of(&first) };
    // In a copy of a session's repository, the file lies one folder below the git folder.
    let levels = if path.ends_with(PrivateGit::config_link()) { 2 } else { 1 };
    let git_dirs: Vec<&Path> = path.ancestors().skip(1).take(levels).collect();
    let mut programs = Vec::new();
    let mut others = Vec::new();
    for change in config::changes(&keys_of(&before)?, &now) {
        // Judged against the launch too, since a key can be removed first and set afterwards.
        let at_launch = KeyChange { before: config::values(&first, &change.key), ..change.clone() };
        if at_launch.before == change.after || is_kept(memory, path, &(&change.key, &change.after)) {
            continue;
        }
        if respells_hooks_path(&change, path) {
            continue;
        }
        let judged = if change.before.is_empty() { at_launch } else { change.clone() };
        let is_inside = |place: &Path| memory.baseline.project.contains(place) || is_worktree_of(place, git_dirs[0]);
        match risk_of_change(&judged, &git_dirs, is_inside) {
            Risk::Program => programs.push(change),
            Risk::Other => others.push(judged),
            Risk::Harmless if owners.redirects(&judged, &now, &now) => others.push(judged),
            Risk::Harmless => {}
        }
    }
    // A remote that was harmless when it was added becomes the default once the person's own are gone.
    if owners.has_only_unknown_remotes(&now) {
        for change in config::changes(&first, &now) {
            let is_new_address = Key::new(&change.key).is_remote_url() && !change.after.is_empty();
            let is_held = programs.iter().any(|held| held.key == change.key);
            if is_new_address && !is_held && !is_kept(memory, path, &(&change.key, &change.after)) {
                others.push(change);
            }
        }
    }
    let mut filed = Vec::new();
    let mut content = content.to_vec();
    if !programs.is_empty() {
        match take_out(memory, path, &content, &programs) {
            Ok(rest) => content = rest,
            // A session can leave git's lock in the way, or write a key that git cannot name.
            Err(_) => return hold_file(memory, path, found),
        }
        filed.push(file_keys(memory, path, State::Held, programs)?);
    }
    if !others.is_empty() {
        filed.push(file_keys(memory, path, State::InForce, others)?);
    }
    memory.baseline.files.insert(path.into(), Version::File { content, executable: false });
    Ok(filed)
}

/// Whether the folder is the linked worktree that has this git folder. Codex names each of its own in `core.worktree`.
fn is_worktree_of(folder: &Path, git_dir: &Path) -> bool {
    let pointer = files::read(&folder.join(".git"));
    let named = pointer.content().and_then(named_git_dir);
    git_dir.parent().is_some_and(|parent| parent.ends_with("worktrees"))
        && named.is_some_and(|named| files::resolved(&folder.join(named)) == git_dir)
}

/// A repository that is new in the session may come from anywhere. Only pushing to some other place is worth a review.
fn owners_of_new(settings: &Config) -> Owners {
    let mut sources = settings.clone();
    sources.retain(|key, _| Key::new(key).variable != "pushurl");
    Owners::of(&sources)
}

/// Undoes the changes in the real file, after saving a copy. Gives what is left of `content`.
fn take_out(memory: &Memory, path: &Path, content: &[u8], changes: &[KeyChange]) -> io::Result<Vec<u8>> {
    if changes.len() > KEYS_AT_ONCE {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let undo: Vec<KeyChange> = changes.iter().map(KeyChange::reversed).collect();
    let scratch = memory.store.scratch()?;
    let rest = config::edited(&memory.git, &scratch, content, &undo)?;
    files::copy(path, &memory.store.place_for_copy(path)?)?;
    if !config::replace(path, content, &rest)? {
        config::edit(&memory.git, &scratch, path, &undo)?;
    }
    Ok(rest)
}

fn file_keys(memory: &Memory, path: &Path, state: State, changes: Vec<KeyChange>) -> io::Result<Review> {
    let blank = memory.blank_review(path, state);
    memory.store.update(&blank, |review| {
        for mut change in changes {
            let earlier = review.keys.iter().find(|earlier| earlier.key == change.key);
            if let Some(earlier) = earlier.filter(|_| review.state == State::InForce) {
                change.before = earlier.before.clone();
            }
            review.add_key(change);
        }
        review.is_urgent = review.state == State::Held;
        io::Result::Ok(())
    })?;
    Ok(blank)
}
