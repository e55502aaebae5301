//! Finds the logins and keys that an agent has of its own, so that the gate does not take them for a stranger's.

use std::ffi::OsString;

use garita_policy::{KeyFingerprint, sensitive};
use serde_json::Value;

use super::agents::own_agents;
use super::environment::inherited;
use super::home::read;
use super::layout::Layout;
use super::logins::login_file;
use super::presets::HOME;
use crate::findings;

/// Call it before the session starts, since the session can write its login.
pub fn find(layout: &Layout, command: &[OsString]) -> Vec<KeyFingerprint> {
    let mut keys = Vec::new();
    for (name, value) in inherited() {
        if sensitive::is_credential(&name, &value) {
            keys.push(KeyFingerprint::of(value));
        }
    }
    for agent in own_agents(command) {
        if let Some(login) = login_file(layout, agent).and_then(|file| file.read().ok()) {
            keys.extend(login.own_keys().map(KeyFingerprint::of));
        }
        let Some(files) = HOME.agents.get(agent) else { continue };
        let env_files = files.key_files.iter().filter(|name| name.ends_with(".env"));
        let names = files.settings_with_keys.iter().chain(env_files);
        for text in names.flat_map(|name| layout.all_places(name)).filter_map(|path| read(&path)) {
            match serde_json::from_str(&text) {
                Ok(json) => add_from_json("", &json, &mut keys),
                Err(_) => {
                    let settings = findings::settings(&text).into_iter().filter(|setting| setting.is_credential());
                    keys.extend(settings.map(|setting| KeyFingerprint::of(setting.token())));
                }
            }
        }
    }
    keys.sort();
    keys.dedup();
    keys
}

/// `name` is that of the field whose value this is.
fn add_from_json(name: &str, value: &Value, keys: &mut Vec<KeyFingerprint>) {
    match value {
        Value::String(text) if sensitive::names_a_secret(name) => keys.push(KeyFingerprint::of(text)),
        Value::Object(fields) => {
            for (name, value) in fields {
                add_from_json(name, value, keys);
            }
        }
        _ => {}
    }
}
