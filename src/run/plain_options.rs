//! Cuts an agent's JSON settings down to what can hold no key: switches, numbers and short words.

use std::collections::BTreeMap;

use garita_policy::{sensitive, text};
use serde_json::Value;
use serde_json::value::RawValue;

/// Any value in these can be a key, whatever it looks like, or they make no sense with parts left out.
const DROPPED: [&str; 7] = ["env", "headers", "mcpServers", "pluginConfigs", "hooks", "statusLine", "projects"];
const LONGEST_WORD: usize = 32;

/// Gives `None` for anything but a JSON object.
pub fn plain_options(json: &str) -> Option<String> {
    // Claude Code's file can have megabytes under `projects` and in its caches, which are only skipped over.
    let top: BTreeMap<String, &RawValue> = serde_json::from_str(json.trim_start_matches(text::BOM)).ok()?;
    let mut options = serde_json::Map::new();
    for (name, raw) in top.into_iter().filter(|(name, _)| !is_dropped(name)) {
        if let Some(value) = serde_json::from_str(raw.get()).ok().and_then(|value| plain_part(&name, value)) {
            options.insert(name, value);
        }
    }
    serde_json::to_string_pretty(&options).ok()
}

fn is_dropped(name: &str) -> bool {
    let lower_case = name.to_ascii_lowercase();
    let is_about_keys = ["key", "token", "secret", "passw"].iter().any(|part| lower_case.contains(part));
    DROPPED.contains(&name) || name.starts_with("cached") || is_about_keys || sensitive::looks_random(name)
}

fn plain_part(name: &str, value: Value) -> Option<Value> {
    match value {
        Value::Object(object) => {
            let kept = object.into_iter().filter(|(name, _)| !is_dropped(name));
            Some(Value::Object(
                kept.filter_map(|(name, value)| Some((name.clone(), plain_part(&name, value)?))).collect(),
            ))
        }
        Value::Array(values) => Some(values.into_iter().filter_map(|value| plain_part(name, value)).collect()),
        Value::String(word) => {
            let is_word = word.len() <= LONGEST_WORD
                && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
                && !sensitive::looks_random(&word)
                && !sensitive::is_credential(name, &word);
            is_word.then_some(Value::String(word))
        }
        other => Some(other),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn options_stay_and_whatever_could_be_a_key_goes() {
        let settings = json!({
            "theme": "dark",
            "security": {"auth": {"selectedType": "gemini-api-key"}, "trust": true},
            "primaryApiKey": "short",
            "apiKeyHelper": "echo hunter2",
            "env": {"DB": "hunter2"},
            "mcpServers": {"db": {"args": ["hunter2"]}},
            "permissions": {"allow": ["Edit", "Bash(mysql -phunter2)"]},
            "note": "Zq81hT5vLw0Kd93mXc27Rb64",
        });
        let expected = json!({
            "theme": "dark",
            "security": {"auth": {"selectedType": "gemini-api-key"}, "trust": true},
            "permissions": {"allow": ["Edit"]},
        });
        let options = plain_options(&format!("\u{feff}{settings}\r\n")).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&options).unwrap(), expected);
    }

    #[test]
    fn what_cannot_be_parsed_gives_nothing() {
        for text in ["", "[]", "{\"a\": ", "// note\n{}"] {
            assert_eq!(plain_options(text), None, "{text}");
        }
    }
}
