//! An API key that an agent keeps among its settings, and not in its login file.

use std::fs;
use std::path::Path;

use serde::Deserialize;

use crate::format::MAX_FILE_BYTES;
use crate::gemini_keychain;

/// Claude Code remembers that a key was approved by this many of its last characters.
const REMEMBERED_ENDING: usize = 20;

/// The text of a settings file, if it is an ordinary one. Reading a FIFO would block.
pub fn read_settings(path: &Path) -> Option<String> {
    fs::metadata(path).ok().filter(|about| about.is_file() && about.len() <= MAX_FILE_BYTES)?;
    let stored = fs::read_to_string(path).ok()?;
    if gemini_keychain::is_at(path) { gemini_keychain::decrypt(&stored) } else { Some(stored) }
}

/// What a file at this path must hold for [`read_settings`] to give the text.
pub fn stored_form(path: &Path, text: String) -> Option<String> {
    if gemini_keychain::is_at(path) { gemini_keychain::encrypt(&text) } else { Some(text) }
}

/// The key in one of the agent's files. A placeholder does not count, nor does a key for another service's gateway.
pub fn key_in_settings(agent: &str, text: &str) -> Option<String> {
    let text = text.trim_start_matches('\u{feff}');
    let (key, prefix) = match agent {
        "claude" => (in_claude_json(text)?, "sk-ant-"),
        "gemini" => (gemini_keychain::api_key(text).or_else(|| in_env_file(text, "GEMINI_API_KEY"))?, "AIza"),
        _ => return None,
    };
    let is_plain = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let is_key = is_plain && key.starts_with(prefix) && key.len() > REMEMBERED_ENDING;
    (is_key && !garita_policy::looks_like_placeholder(&key)).then_some(key)
}

/// The text with one key in place of another. Both are ASCII.
pub fn swap_key(text: &str, old: &str, new: &str) -> String {
    let ending = |key: &str| key[key.len().saturating_sub(REMEMBERED_ENDING)..].to_owned();
    text.replace(old, new).replace(&ending(old), &ending(new))
}

fn in_claude_json(text: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Settings {
        #[serde(rename = "primaryApiKey")]
        primary_key: Option<String>,
        env: Option<Variables>,
    }
    #[derive(Deserialize)]
    struct Variables {
        #[serde(rename = "ANTHROPIC_API_KEY")]
        key: Option<String>,
    }
    let settings: Settings = serde_json::from_str(text).ok()?;
    settings.env.and_then(|variables| variables.key).or(settings.primary_key)
}

/// The last line that sets the variable counts.
fn in_env_file(text: &str, variable: &str) -> Option<String> {
    text.lines().rev().find_map(|line| {
        let (name, rest) = line.split_once('=')?;
        let value = rest.split('#').next()?.trim().trim_matches(['"', '\'', '`']);
        (name.trim().trim_start_matches("export ").trim() == variable).then(|| value.to_owned())
    })
}
