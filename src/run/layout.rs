//! Where this person's home, working folder and secret stores really are.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::presets::HOME;
use crate::paths::{resolve_folder, with_target};

pub struct Layout {
    pub home: PathBuf,
    pub workdir: PathBuf,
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
        let home = dirs::home_dir().and_then(|home| fs::canonicalize(home).ok()).context("$HOME is not a folder")?;
        Ok(Self { home, workdir: fs::canonicalize(".").context("the working folder is gone")? })
    }

    /// Each place where a path of the presets may be: the usual one, and wherever a variable has moved it.
    pub fn places(&self, relative: &str) -> Vec<PathBuf> {
        let moved = HOME.relocations.iter().filter_map(|(usual, variable)| {
            let rest = Path::new(relative).strip_prefix(usual).ok()?;
            let value = std::env::var_os(variable)?;
            Some(
                std::env::split_paths(&value)
                    .filter(|path| path.is_absolute())
                    .map(|path| path.join(rest))
                    .collect::<Vec<_>>(),
            )
        });
        let mut places: Vec<PathBuf> =
            [self.home.join(relative)].into_iter().chain(moved.flatten()).map(|path| resolve_folder(&path)).collect();
        places.dedup();
        places
    }

    pub fn secret_stores(&self) -> Vec<PathBuf> {
        HOME.secret_stores.iter().flat_map(|store| self.places(store)).flat_map(with_target).collect()
    }

    /// The files in which agents keep keys, as far as they exist.
    pub fn agent_key_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for agent in HOME.agents.values() {
            for name in agent.login.iter().chain(&agent.key_files).chain(&agent.settings_with_keys) {
                for place in self.places(name) {
                    match fs::read_dir(&place) {
                        Ok(entries) => files.extend(entries.flatten().map(|entry| entry.path())),
                        Err(_) => files.push(place),
                    }
                }
            }
        }
        files.retain(|file| file.is_file());
        files
    }

    /// The path relative to home, if it is in there.
    pub fn within_home(&self, path: &Path) -> Option<PathBuf> {
        path.strip_prefix(&self.home).ok().map(Into::into)
    }
}
