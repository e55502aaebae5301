//! Puts a placeholder in place of an API key that an agent keeps among its settings.

use std::path::PathBuf;

use garita_logins::{key_in_settings, read_settings, stored_form, swap_key};
use garita_sandbox::Plan;

use super::layout::Layout;
use super::presets::AgentFiles;
use crate::paths::is_within;

pub struct SettingsKey {
    /// The real file that the daemon reads it from.
    pub source: PathBuf,
    /// The files that may hold it, or a part of it, each with its key. One may have a second key, which the agent
    /// passes over.
    files: Vec<(PathBuf, String)>,
    key: String,
}

impl SettingsKey {
    /// The key that the agent would use.
    pub fn find(layout: &Layout, agent: &str, files: &AgentFiles) -> Option<Self> {
        let mut found = Vec::new();
        for path in files.api_key_in.iter().filter_map(|name| layout.places(name).pop()) {
            let key = read_settings(&path).and_then(|text| key_in_settings(agent, &text));
            found.push((path, key));
        }
        let (source, key) = found.iter().find_map(|(path, key)| Some((path.clone(), key.clone()?)))?;
        let files = found.into_iter().map(|(path, own)| (path, own.unwrap_or_else(|| key.clone()))).collect();
        Some(Self { source, files, key })
    }

    /// The real files that hold a key.
    pub fn holders(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().filter(|(path, key)| *path == self.source || *key != self.key).map(|(path, _)| path)
    }

    /// Shows the session its settings with the placeholder for each key. Call it once its layers are up to date.
    pub fn hide(&self, plan: &mut Plan, placeholder: &str) {
        self.rewrite(plan, |text, key| swap_key(&swap_key(text, key, placeholder), &self.key, placeholder));
    }

    /// The other way round, since settings that carry over may hold the placeholder.
    pub fn restore(&self, plan: &mut Plan, placeholder: &str) {
        self.rewrite(plan, |text, key| swap_key(text, placeholder, key));
    }

    fn rewrite(&self, plan: &mut Plan, change: impl Fn(&str, &str) -> String) {
        for (path, key) in &self.files {
            if is_within(path, &plan.hidden) {
                continue;
            }
            let Some(text) = read_settings(&plan.source_of_settings(path)) else { continue };
            let changed = change(&text, key);
            if changed != text {
                plan.home.replaced.push((path.clone(), stored_form(path, changed).unwrap_or_default()));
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
