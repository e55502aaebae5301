//! Reads the guarded files of one site. A link on the way is guarded itself, and nothing outside the project is read.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::watch::{Detail, Watch};
use crate::files::{self, Reader, Version};
use crate::git::hooks::is_sample;
use crate::presets::GuardedFile;
use crate::project::Project;

/// The kernel gives up after as many.
const MOST_LINKS: usize = 40;

/// Why a file is guarded, which decides what becomes of a change to it.
#[derive(Clone, Copy)]
pub enum Role {
    /// A file that a preset lists.
    Listed(&'static GuardedFile),
    /// A script that guarded settings name, or a hook in the work tree.
    Script,
    /// A file in the work tree that git reads as settings, or a link on the way to a git folder.
    GitInclude,
    /// These three are in a git folder, or lead to one.
    Hook,
    GitConfig,
    GitPointer,
}

pub struct Found {
    pub role: Role,
    pub version: Version,
    /// The path under which it is reviewed: its own, or that of the guarded folder that it is in.
    pub group: PathBuf,
    /// The folder or git folder for whose sake it is guarded.
    pub site: PathBuf,
}

#[derive(Default)]
pub struct Scan {
    pub found: BTreeMap<PathBuf, Found>,
    /// The git folders that the site leads to.
    pub git_dirs: Vec<PathBuf>,
    /// A change at one of these paths calls for another scan.
    pub probed: HashSet<PathBuf>,
    /// So does a change to any entry of these folders.
    pub listed: BTreeSet<PathBuf>,
}

pub struct Scanner<'a> {
    pub project: &'a Project,
    pub scan: Scan,
    site: &'a Path,
    watch: &'a mut dyn Watch,
    watched: HashSet<PathBuf>,
    reader: Reader,
}

/// How much of a folder is guarded, where a guarded path turns out to be one.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Nothing,
    Files,
    Everything,
}

impl<'a> Scanner<'a> {
    pub fn new(project: &'a Project, site: &'a Path, watch: &'a mut dyn Watch) -> Self {
        Self { project, scan: Scan::default(), site, watch, watched: HashSet::new(), reader: Reader::new() }
    }

    /// Guards what `relative` leads to from `base`, which has no links in it. Gives that place if it is in the project.
    pub fn guard(&mut self, base: &Path, relative: &Path, role: Role, depth: Depth) -> Option<PathBuf> {
        let path = self.resolve(base, relative, role)?;
        let role = role.at(&path, base);
        if !files::is_folder(&path) {
            self.note(&path, role, &path);
        } else if depth != Depth::Nothing {
            self.guard_folder(&path, role, depth);
        }
        Some(path)
    }

    /// Where the path leads, if that is in the project. Each link on the way is noted.
    pub fn resolve(&mut self, base: &Path, relative: &Path, role: Role) -> Option<PathBuf> {
        let mut path = base.to_owned();
        let mut parts: Vec<OsString> = relative.iter().rev().map(Into::into).collect();
        let mut links = 0;
        while let Some(part) = parts.pop() {
            if part == ".." {
                path.pop();
            } else if part != "." {
                path.push(part);
                self.probe(&path);
                let Ok(target) = fs::read_link(&path) else { continue };
                self.note(&path, role.at(&path, base).for_link(), &path);
                links += 1;
                if links > MOST_LINKS {
                    return None;
                }
                path.pop();
                parts.extend(target.iter().rev().map(Into::into));
            }
        }
        self.project.contains(&path).then_some(path)
    }

    /// The folder's entries, any change to which calls for another scan.
    pub fn list(&mut self, folder: &Path) -> Vec<(PathBuf, fs::FileType)> {
        self.watch(folder);
        self.scan.listed.insert(folder.into());
        files::entries(folder)
    }

    pub fn content_of(&self, path: &Path) -> &[u8] {
        self.scan.found.get(path).and_then(|found| found.version.content()).unwrap_or_default()
    }

    fn guard_folder(&mut self, top: &Path, role: Role, depth: Depth) {
        let mut folders = vec![top.to_owned()];
        while let Some(folder) = folders.pop() {
            for (path, kind) in self.list(&folder) {
                if kind.is_dir() && depth == Depth::Everything {
                    folders.push(path);
                } else if !(kind.is_dir() || matches!(role, Role::Hook) && is_sample(&path)) {
                    self.note(&path, role, top);
                    if kind.is_symlink() {
                        // What the link leads to runs just the same.
                        self.guard(
                            &folder,
                            path.file_name().unwrap_or_default().as_ref(),
                            Role::Script,
                            Depth::Nothing,
                        );
                    }
                }
            }
        }
    }

    /// The first role that a path is found in is the one that counts.
    fn note(&mut self, path: &Path, role: Role, group: &Path) {
        if self.project.contains(path) && !self.scan.found.contains_key(path) {
            let version = self.reader.read(path);
            if version != Version::Absent {
                self.scan
                    .found
                    .insert(path.into(), Found { role, version, group: group.into(), site: self.site.into() });
            }
        }
    }

    fn probe(&mut self, path: &Path) {
        if let Some(folder) = path.parent().filter(|folder| self.project.contains(folder)) {
            self.watch(folder);
            self.scan.probed.insert(path.into());
        }
    }

    fn watch(&mut self, folder: &Path) {
        if self.watched.insert(folder.into()) {
            self.watch.watch(folder, Detail::AllChanges);
        }
    }
}

impl Role {
    /// Whether a change to such a file is held, and not only reviewed.
    pub fn is_held(self) -> bool {
        matches!(self, Self::Hook | Self::GitConfig | Self::GitPointer)
    }

    /// Where a link has led out of the git folder `base`, the file is the work tree's, and nothing there is held.
    fn at(self, path: &Path, base: &Path) -> Self {
        match self {
            _ if path.starts_with(base) => self,
            Self::Hook => Self::Script,
            Self::GitConfig | Self::GitPointer => Self::GitInclude,
            _ => self,
        }
    }

    fn for_link(self) -> Self {
        if self.is_held() { Self::GitPointer } else { self }
    }
}
