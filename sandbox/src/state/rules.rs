//! Says where each file that a session wrote goes when the session ends.
//!
//! The rules are saved at launch, so that any later command can finish what a killed one could not.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::Plan;

#[derive(Serialize, Deserialize)]
pub(super) struct Rules {
    pub began: SystemTime,
    pub home: PathBuf,
    /// The git folders that may list worktrees of the project. Not all of them need exist.
    #[serde(default)]
    pub git_dirs: Vec<PathBuf>,
    /// The folders that a session may make at the top of home, although their names have no dot.
    tools: Vec<PathBuf>,
    /// The longest path that matches counts, and of two that are equal the later one.
    by_path: Vec<(PathBuf, Destination)>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Destination {
    /// The real place: an agent's login and history.
    Real,
    Cache,
    /// The layer of this name.
    Settings(String),
    /// Set aside, and named to the person.
    Unsaved,
    /// Set aside without a word: a cache that no session may see, such as a shell's history, or a login's placeholders.
    UnsavedQuietly,
}

impl Rules {
    pub fn new(plan: &Plan) -> Self {
        let mut by_path = Vec::new();
        for settings in &plan.home.settings {
            let destination =
                if settings.is_own { Destination::Settings(settings.name.clone()) } else { Destination::Unsaved };
            by_path.extend(settings.paths.iter().map(|path| (path.clone(), destination.clone())));
        }
        by_path.extend(plan.shared.iter().map(|path| (path.clone(), Destination::Real)));
        by_path.extend(plan.hidden.iter().chain(&plan.private).map(|path| (path.clone(), Destination::Unsaved)));
        let quiet = plan.home.session_only.iter().chain(&plan.home.unannounced);
        by_path.extend(quiet.map(|path| (path.clone(), Destination::UnsavedQuietly)));
        for cache in &plan.home.caches {
            let is_hidden = plan.hidden.iter().any(|hidden| is_within(cache, hidden));
            by_path.push((cache.clone(), if is_hidden { Destination::UnsavedQuietly } else { Destination::Cache }));
        }
        Self {
            began: SystemTime::now(),
            home: plan.home.path.clone(),
            git_dirs: plan.git_dirs(),
            tools: plan.home.tools.clone(),
            by_path,
        }
    }

    /// Rules that send these paths to one layer of settings.
    pub fn for_settings(name: &str, paths: &[PathBuf], home: &Path) -> Self {
        let by_path = paths.iter().map(|path| (path.clone(), Destination::Settings(name.into()))).collect();
        Self { began: SystemTime::now(), home: home.into(), git_dirs: Vec::new(), tools: Vec::new(), by_path }
    }

    pub fn destination(&self, real: &Path) -> &Destination {
        let matching = self.by_path.iter().filter(|(path, _)| is_within(real, path));
        matching.max_by_key(|(path, _)| path.as_os_str().len()).map_or(&Destination::Unsaved, |(_, found)| found)
    }

    /// Whether something in this folder may go elsewhere than the rest of it.
    pub fn has_rule_beneath(&self, folder: &Path) -> bool {
        self.by_path.iter().any(|(path, _)| is_within(path, folder) && path != folder)
    }

    /// These include the caches that this session could not see, since other sessions can.
    pub fn caches(&self) -> Vec<PathBuf> {
        let caches =
            self.by_path.iter().filter(|(_, to)| matches!(to, Destination::Cache | Destination::UnsavedQuietly));
        caches.map(|(path, _)| path.clone()).collect()
    }

    /// Whether a folder at this path is one that the session was kept from writing in.
    pub fn is_refused_folder(&self, real: &Path) -> bool {
        let is_dot_folder = real.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        real.parent() == Some(&self.home) && !is_dot_folder && !self.tools.iter().any(|tool| tool.starts_with(real))
    }
}

/// `Path::starts_with` for paths in their plain form. It runs for each rule and each file, and is many times faster.
fn is_within(path: &Path, folder: &Path) -> bool {
    let rest = path.as_os_str().as_encoded_bytes().strip_prefix(folder.as_os_str().as_encoded_bytes());
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(b"/"))
}
