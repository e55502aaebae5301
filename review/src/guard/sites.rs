//! What is guarded in a project's folder, and what in a git folder.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::scan::{Depth, Role, Scanner};
use crate::git::keys::{self, Risk};
use crate::git::{Git, config};
use crate::private::PrivateGit;
use crate::{command_line, encoded, files, settings};

/// A file can name others without end.
const MOST_NAMED: usize = 1024;
const GIT_CONFIGS: [&str; 2] = ["config", "config.worktree"];

/// What is known of a folder that may be opened as a project.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Folder {
    /// What its settings have named at any time in the session. A session could otherwise change a script while the
    /// settings that name it are away.
    pub named: BTreeSet<Named>,
    /// The git folder that has its history, or an empty path.
    #[serde(with = "encoded::path")]
    pub repository: PathBuf,
    /// Whether it became such a folder during the session, as a clone does.
    #[serde(default)]
    pub is_new: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Named {
    /// Absolute, or relative to the folder.
    #[serde(with = "encoded::path")]
    pub path: PathBuf,
    pub kind: NamedKind,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum NamedKind {
    GitInclude,
    Hooks,
    Script,
}

/// What names files in every repository of a session, or in the working folder's.
pub struct GitSources {
    pub global_hooks: Option<String>,
    /// The sessions' own settings.
    pub private_config: Option<PathBuf>,
}

pub fn scan_folder(scanner: &mut Scanner, git: &Git, sources: &GitSources, path: &Path, folder: &mut Folder) {
    let project = scanner.project;
    if project.contains(path) && !project.is_in_package(path) {
        scan_listed_files(scanner, path, folder);
    }
    let own = git_dir_of(scanner, path);
    let common = own.as_ref().map(|own| common_dir(scanner, own));
    let is_top = project.repository.as_ref().filter(|repository| repository.top == path);
    folder.repository = common.or(is_top.map(|repository| repository.git_dir.clone())).unwrap_or_default();
    if !folder.repository.as_os_str().is_empty() {
        let mut configs = vec![folder.repository.join(GIT_CONFIGS[0])];
        if files::read(&configs[0]) == files::Version::Link(PrivateGit::config_link()) {
            configs.push(folder.repository.join(PrivateGit::config_link()));
        }
        configs.extend(own.iter().map(|own| own.join(GIT_CONFIGS[1])));
        configs.extend(is_top.and(sources.private_config.clone()));
        if let Some(hooks) = &sources.global_hooks {
            folder.name_hooks(&in_home(hooks, &project.home));
        }
        scan_git_settings(scanner, git, path, configs, folder);
        scanner.scan.git_dirs.extend(own);
        scanner.scan.git_dirs.push(folder.repository.clone());
    }
    for named in &folder.named {
        match named.kind {
            NamedKind::GitInclude => scanner.guard(path, &named.path, Role::GitInclude, Depth::Nothing),
            // husky's own folder has its stubs in `_`. Any other may be one with much else in it.
            NamedKind::Hooks if named.path.ends_with(".husky") => {
                scanner.guard(path, &named.path, Role::Script, Depth::Everything)
            }
            NamedKind::Hooks => scanner.guard(path, &named.path, Role::Script, Depth::Files),
            NamedKind::Script => scanner.guard(path, &named.path, Role::Script, Depth::Nothing),
        };
    }
    // A name may lead into a git folder, whose own scan has the say there.
    let git_dirs = scanner.scan.git_dirs.clone();
    let is_gits = |file: &Path, git_dir: &PathBuf| {
        file.starts_with(git_dir.join("hooks"))
            || file == git_dir.join(PrivateGit::config_link())
            || GIT_CONFIGS.iter().any(|name| file == git_dir.join(name))
    };
    scanner.scan.found.retain(|file, _| !git_dirs.iter().any(|git_dir| is_gits(file, git_dir)));
}

pub fn scan_git_dir(scanner: &mut Scanner, git_dir: &Path) {
    for name in GIT_CONFIGS {
        scanner.guard(git_dir, name.as_ref(), Role::GitConfig, Depth::Nothing);
    }
    scanner.guard(git_dir, "hooks".as_ref(), Role::Hook, Depth::Everything);
    let common = common_dir(scanner, git_dir);
    scanner.scan.git_dirs.push(common);
    // A submodule's name may have slashes in it.
    let mut folders = Vec::new();
    for name in ["modules", "worktrees"] {
        folders
            .extend(scanner.resolve(git_dir, name.as_ref(), Role::GitPointer).filter(|path| path.starts_with(git_dir)));
    }
    while let Some(folder) = folders.pop() {
        if !files::is_folder(&folder) {
            continue;
        }
        for (path, kind) in scanner.list(&folder) {
            if kind.is_symlink() {
                scanner.resolve(git_dir, &path, Role::GitPointer);
            } else if kind.is_dir() && path.join("HEAD").is_file() {
                scanner.scan.git_dirs.push(path);
            } else if kind.is_dir() {
                folders.push(path);
            }
        }
    }
}

/// The path in a `.git` file.
pub fn named_git_dir(content: &[u8]) -> Option<&Path> {
    Some(path_in(content.strip_prefix(b"gitdir: ")?))
}

/// git drops the line's end from a file that holds a path, and no other blanks.
pub fn path_in(content: &[u8]) -> &Path {
    let length = content.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1);
    Path::new(OsStr::from_bytes(&content[..length]))
}

fn scan_listed_files(scanner: &mut Scanner, path: &Path, folder: &mut Folder) {
    let names: Vec<PathBuf> = files::entries(path).into_iter().map(|(entry, _)| entry).collect();
    let has =
        |name: &OsStr| names.iter().any(|entry| entry.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name)));
    for file in scanner.project.guarded_files().filter(|file| has(file.first_name())) {
        let place = scanner.guard(path, &file.path, Role::Listed(file), Depth::Everything);
        if let Some(found) = place.and_then(|place| scanner.scan.found.get(&place)).filter(|_| !file.at_end) {
            for script in settings::named_paths(file, &found.version) {
                folder.name(script, NamedKind::Script);
            }
        }
    }
}

/// The git folder that the folder's `.git` is or names, if that is in the project.
fn git_dir_of(scanner: &mut Scanner, folder: &Path) -> Option<PathBuf> {
    // Seen from `.git` itself, a link further on is in the work tree, and so is never held.
    let base = folder.join(".git");
    let dot_git = scanner.guard(&base, "../.git".as_ref(), Role::GitPointer, Depth::Nothing)?;
    if files::is_folder(&dot_git) {
        return Some(dot_git);
    }
    let named = named_git_dir(scanner.content_of(&dot_git))?.to_owned();
    scanner.resolve(folder, &named, Role::GitInclude).filter(|path| files::is_folder(path))
}

/// The git folder whose settings and hooks this one uses: itself, unless it is a worktree's.
fn common_dir(scanner: &mut Scanner, git_dir: &Path) -> PathBuf {
    let pointer = scanner.guard(git_dir, "commondir".as_ref(), Role::GitPointer, Depth::Nothing);
    let named = pointer.map(|pointer| path_in(scanner.content_of(&pointer)).to_owned()).unwrap_or_default();
    scanner.resolve(git_dir, &named, Role::GitInclude).unwrap_or_else(|| git_dir.into())
}

/// Notes the files that a repository's settings name, and those that its included settings name in turn.
fn scan_git_settings(scanner: &mut Scanner, git: &Git, top: &Path, mut configs: Vec<PathBuf>, folder: &mut Folder) {
    let home = &scanner.project.home;
    let mut seen = BTreeSet::new();
    while let Some(path) = configs.pop() {
        scanner.scan.probed.insert(path.clone());
        let file = files::read(&path);
        let content = file.content().filter(|content| keys::may_name_files(content)).unwrap_or_default();
        let Ok(Some(config)) = config::parse(git, content) else { continue };
        // The sessions' copy is read from where the real file is.
        let is_copy = !scanner.project.contains(&path) || path == folder.repository.join(PrivateGit::config_link());
        let base = if is_copy { folder.repository.clone() } else { path.with_file_name("") };
        for (key, value) in config.iter().flat_map(|(key, values)| values.iter().map(move |value| (key, value))) {
            if key == "core.hookspath" {
                folder.name_hooks(&in_home(value, home));
            } else if key.starts_with("include") && key.ends_with(".path") {
                let included = base.join(in_home(value, home));
                let place = scanner.guard(top, &included, Role::GitInclude, Depth::Nothing);
                configs.extend(place.filter(|place| seen.len() < MOST_NAMED && seen.insert(place.clone())));
                folder.name(included, NamedKind::GitInclude);
            } else if keys::risk_of_value(key, value) == Risk::Program {
                for script in command_line::paths_in_command(value) {
                    folder.name(script, NamedKind::Script);
                }
            }
        }
    }
}

fn in_home(path: &str, home: &Path) -> PathBuf {
    path.strip_prefix("~/").map_or_else(|| path.into(), |rest| home.join(rest))
}

impl Folder {
    fn name(&mut self, path: PathBuf, kind: NamedKind) {
        if self.named.len() < MOST_NAMED || kind == NamedKind::Hooks {
            self.named.insert(Named { path, kind });
        }
    }

    fn name_hooks(&mut self, hooks: &Path) {
        // husky's stubs run the scripts in the folder above them.
        if let Some(scripts) = hooks.parent().filter(|_| hooks.ends_with("_")) {
            self.name(scripts.into(), NamedKind::Hooks);
        }
        self.name(hooks.into(), NamedKind::Hooks);
    }
}
