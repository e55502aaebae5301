//! Where this person's home, working folder and secret stores really are.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::presets::HOME;
use crate::paths::{find_program, is_within, with_target};

pub struct Layout {
    pub home: PathBuf,
    pub workdir: PathBuf,
    /// The paths under home that a variable has moved, and where to.
    pub relocations: Vec<(&'static str, PathBuf)>,
    /// Mounts that do not answer. Nothing in them is looked at.
    pub stalled: Vec<PathBuf>,
    /// The presets name hundreds of paths in a few folders, and each launch resolves them all.
    resolved_folders: RefCell<HashMap<PathBuf, PathBuf>>,
}

impl Layout {
    /// For a session, which must not have the whole home as its working folder.
    pub fn here() -> Result<Self> {
        let layout = Self::anywhere()?;
        ensure!(
            !layout.home.starts_with(&layout.workdir),
            "{} is or holds your home folder, and a session can write all of its working folder; \
             change to a project's folder, or use --unconfined",
            layout.workdir.display()
        );
        Ok(layout)
    }

    pub fn anywhere() -> Result<Self> {
        Ok(Self {
            home: dirs::home_dir().and_then(|home| fs::canonicalize(home).ok()).context("$HOME is not a folder")?,
            workdir: fs::canonicalize(".").context("the working folder is gone")?,
            relocations: relocations(),
            stalled: Vec::new(),
            resolved_folders: RefCell::default(),
        })
    }

    /// The working folder, unless that is home or above it.
    pub fn project(&self) -> Option<&Path> {
        (!self.home.starts_with(&self.workdir)).then_some(&self.workdir)
    }

    /// A program on `PATH`, passing over any that a session could have put into the project.
    pub fn program_outside_project(&self, name: &str) -> Option<PathBuf> {
        find_program(name.as_ref(), self.project().map(Path::to_owned).as_slice())
    }

    /// Each place where a path of the presets may be: the usual one, and wherever a variable has moved it.
    /// The one that programs use comes last. Only the last part of each may be a link.
    pub fn places(&self, relative: &str) -> Vec<PathBuf> {
        let mut places: Vec<PathBuf> = self.named_places(relative).iter().map(|path| self.resolve(path)).collect();
        places.dedup();
        places
    }

    /// The same, as programs name them, with no link resolved.
    pub fn named_places(&self, relative: &str) -> Vec<PathBuf> {
        let mut places = vec![self.home.join(relative)];
        for (usual, moved) in &self.relocations {
            if let Ok(rest) = Path::new(relative).strip_prefix(usual) {
                places.push(moved.join(rest).components().collect());
            }
        }
        places.retain(|place| !is_within(place, &self.stalled));
        places
    }

    /// The path under home, whatever the variables say.
    pub fn usual_place(&self, relative: &str) -> Option<PathBuf> {
        Some(self.home.join(relative)).filter(|place| !is_within(place, &self.stalled))
    }

    /// Like `places`, with where each leads if it is a link. A path with a `*` gives those that exist.
    pub fn all_places(&self, relative: &str) -> Vec<PathBuf> {
        let Some(star) = relative.find('*') else {
            return self.places(relative).into_iter().flat_map(with_target).collect();
        };
        let (folder, pattern) = relative.split_at(relative[..star].rfind('/').map_or(0, |slash| slash + 1));
        let patterns = self.named_places(folder).into_iter().map(|folder| {
            format!("{}/{pattern}", glob::Pattern::escape(folder.to_string_lossy().trim_end_matches('/')))
        });
        let found = patterns.flat_map(|pattern| glob::glob(&pattern)).flatten().flatten();
        found.flat_map(|path| with_target(self.resolve(&path))).collect()
    }

    pub fn caches(&self) -> Vec<PathBuf> {
        HOME.caches.iter().flat_map(|cache| self.all_places(cache)).collect()
    }

    pub fn secret_stores(&self) -> Vec<PathBuf> {
        HOME.secret_stores.iter().flat_map(|store| self.all_places(store)).collect()
    }

    pub fn agents_settings(&self) -> Vec<PathBuf> {
        HOME.agents.values().flat_map(|agent| &agent.settings).flat_map(|name| self.all_places(name)).collect()
    }

    /// The files in which agents keep keys, as far as they exist.
    pub fn agent_key_files(&self) -> Vec<PathBuf> {
        let mut pending = Vec::new();
        for agent in HOME.agents.values() {
            let names = agent.login.iter().chain(&agent.key_files).chain(&agent.settings_with_keys);
            pending.extend(names.flat_map(|name| self.all_places(name)));
        }
        let mut files = Vec::new();
        while let Some(path) = pending.pop() {
            // Where a link leads is on the list already.
            match fs::symlink_metadata(&path) {
                Ok(about) if about.is_dir() => {
                    pending.extend(fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path()));
                }
                Ok(about) if about.is_file() => files.push(path),
                _ => {}
            }
        }
        files.sort();
        files.dedup();
        files
    }

    /// The path with every link resolved but its last part. It need not exist.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        match (path.parent(), path.file_name()) {
            (Some(folder), Some(name)) => self.resolve_folder(folder).join(name),
            _ => fs::canonicalize(path).unwrap_or_else(|_| path.into()),
        }
    }

    fn resolve_folder(&self, folder: &Path) -> PathBuf {
        if folder == self.home {
            return folder.into();
        }
        if let Some(known) = self.resolved_folders.borrow().get(folder) {
            return known.clone();
        }
        let mut resolved = self.resolve(folder);
        if resolved.is_symlink() {
            resolved = fs::canonicalize(&resolved).unwrap_or(resolved);
        }
        self.resolved_folders.borrow_mut().insert(folder.into(), resolved.clone());
        resolved
    }
}

fn relocations() -> Vec<(&'static str, PathBuf)> {
    let mut relocations = Vec::new();
    for (usual, setting) in &HOME.relocations {
        let (variable, rest) = setting.split_once('/').unwrap_or((setting, ""));
        // npm reads its variables in either case.
        let value = std::env::var_os(variable).or_else(|| std::env::var_os(variable.to_ascii_uppercase()));
        for folder in std::env::split_paths(&value.unwrap_or_default()).filter(|folder| folder.is_absolute()) {
            relocations.push((usual.as_str(), folder.join(rest).components().collect()));
        }
    }
    relocations
}
