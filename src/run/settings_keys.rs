//! Puts a placeholder in place of an API key that an agent keeps among its settings.

use std::path::PathBuf;

use garita_logins::{key_in_settings, read_settings, swap_key};
use garita_sandbox::Plan;

use super::layout::Layout;
use super::presets::AgentFiles;
use crate::paths::is_within;

pub struct SettingsKey {
    /// The real file that the daemon reads it from.
    pub source: PathBuf,
    pub key: String,
    /// The files that may hold it, or a part of it.
    files: Vec<PathBuf>,
}

impl SettingsKey {
    /// The key that the agent would use.
    pub fn find(layout: &Layout, agent: &str, files: &AgentFiles) -> Option<Self> {
        let files: Vec<PathBuf> = files.api_key_in.iter().filter_map(|name| layout.places(name).pop()).collect();
        let (source, key) =
            files.iter().find_map(|path| Some((path.clone(), key_in_settings(agent, &read_settings(path)?)?)))?;
        Some(Self { source, key, files })
    }

    /// Shows the session its settings with `new` in place of `old`. Call it once the session's layers are up to date.
    pub fn swap(&self, plan: &mut Plan, old: &str, new: &str) {
        for path in &self.files {
            if is_within(path, &plan.hidden) {
                continue;
            }
            let Some(text) = read_settings(&plan.source_of_settings(path)) else { continue };
            let swapped = swap_key(&text, old, new);
            if swapped != text {
                plan.home.replaced.push((path.clone(), swapped));
            }
        }
    }
}

/// Whether the agent may be set to send its key to a gateway, where a placeholder would be refused.
pub fn has_other_base_url(layout: &Layout, files: &AgentFiles) -> bool {
    let names = &files.base_url_settings;
    let paths = files.api_key_in.iter().chain(&files.settings_with_keys).flat_map(|name| layout.all_places(name));
    let mut texts = paths.filter_map(|path| read_settings(&path));
    names.iter().any(|name| std::env::var_os(name).is_some())
        || texts.any(|text| names.iter().any(|name| text.contains(name)))
}
