//! Changes one entry of a policy's text and leaves the comments and layout of the rest alone.

use imara_diff::{Algorithm, BasicLineDiffPrinter, Diff, InternedInput, UnifiedDiffConfig};
use serde::{Deserialize, Serialize};
use serde_yaml::{Mapping, Value};

use crate::error::PolicyError;
use crate::placeholder::Salt;
use crate::policy::Policy;
use crate::presets::SERVICES;
use crate::text::clean;
use crate::values::Name;

/// What `garita add` and the admin page make a credential from. The text is checked when it is applied.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NewCredential {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ssh: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sign: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inject: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub env: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approve: Option<String>,
}

impl NewCredential {
    pub fn is_private_key(&self) -> bool {
        !self.ssh.is_empty() || self.sign.is_some()
    }
}

/// The text with one more credential. A preset's name stands for its service.
pub fn add_credential(text: &str, name: &Name, mut new: NewCredential) -> Result<String, PolicyError> {
    if get(text, "credentials", name.as_str())?.is_some() {
        return Err(PolicyError::new(format!(
            "`{name}` exists already; `garita secret set {name}` gives it a new secret"
        )));
    }
    if new.service.is_none() && !new.is_private_key() && SERVICES.contains_key(name.as_str()) {
        new.service = Some(name.to_string());
    }
    if new.service.is_none() && !new.is_private_key() {
        if new.hosts.is_empty() {
            return Err(PolicyError::new(format!(
                "`{name}` is no preset, so give its host with --host; `garita presets` lists those there are"
            )));
        }
        let variable = name.as_str().to_ascii_uppercase().replace(['-', '.'], "_");
        let lead = if variable.starts_with(|first: char| first.is_ascii_digit()) { "_" } else { "" };
        if !new.inject.as_ref().is_some_and(|place| place.eq_ignore_ascii_case("aws")) {
            new.env.get_or_insert(format!("{lead}{variable}_TOKEN"));
        }
    }
    let text = set(text, "credentials", name.as_str(), Some(serde_yaml::to_value(new)?))?;
    Policy::parse(&text, &Salt::default()).map_err(PolicyError::without_location)?;
    Ok(text)
}

/// The policy's text, changed so that the credential's placeholder begins as its new token does. It is `None` where
/// it does so already. An agent tells a test key from a live one by its prefix.
pub fn with_prefix_of_token(policy: &Policy, name: &Name, token: &[u8]) -> Result<Option<String>, PolicyError> {
    let Some(credential) = policy.credential(name.as_str()) else { return Ok(None) };
    let Some(http) = credential.http() else { return Ok(None) };
    let prefix = http.prefix_for(token, credential.placeholder.prefix());
    if prefix == credential.placeholder.prefix() {
        return Ok(None);
    }
    let value = (prefix != http.preset.shape.prefix).then(|| prefix.into());
    set_in_credential(&policy.text, name.as_str(), "prefix", value).map(Some)
}

/// As `set`, one level down, so that the comments within the credential's entry stay too.
fn set_in_credential(text: &str, name: &str, key: &str, value: Option<Value>) -> Result<String, PolicyError> {
    let mut entry: Mapping = serde_yaml::from_value(get(text, "credentials", name)?.unwrap_or_default())?;
    match value.clone() {
        Some(value) => entry.insert(key.into(), value),
        None => entry.shift_remove(key),
    };
    let rewritten = set(text, "credentials", name, Some(entry.into()))?;

    let mut lines: Vec<String> = text.lines().map(Into::into).collect();
    let header = lines.iter().position(|line| depth(line) > Some(0) && opens(line, name));
    let Some(header) = header else { return Ok(rewritten) };
    let written = match value {
        Some(value) => serde_yaml::to_string(&Mapping::from_iter([(key.into(), value)]))?,
        None => String::new(),
    };
    splice_under(&mut lines, header, key, &written);
    let spliced = lines.join("\n") + "\n";
    let is_right = serde_yaml::from_str::<Value>(&spliced).ok() == Some(serde_yaml::from_str(&rewritten)?);
    Ok(if is_right { spliced } else { rewritten })
}

/// The value at `section.key`, if the policy has one.
pub fn get(text: &str, section: &str, key: &str) -> Result<Option<Value>, PolicyError> {
    let tree: Value = serde_yaml::from_str(&clean(text))?;
    let entries = tree.get(section).and_then(Value::as_mapping).into_iter().flatten();
    Ok(entries.into_iter().find(|(name, _)| is_key(name, key)).map(|(_, value)| value.clone()))
}

/// The text with `section.key` set to `value`, or without it where `value` is `None`.
pub fn set(text: &str, section: &str, key: &str, value: Option<Value>) -> Result<String, PolicyError> {
    let text = clean(text);
    let mut tree: Mapping = serde_yaml::from_str::<Option<_>>(&text)?.unwrap_or_default();
    let mut entries = tree.get(section).and_then(Value::as_mapping).cloned().unwrap_or_default();
    entries.retain(|name, _| !is_key(name, key));
    let entry: Mapping = value.map(|value| (key.into(), value)).into_iter().collect();
    entries.extend(entry.clone());
    tree.insert(section.into(), if entries.is_empty() { Value::Null } else { entries.into() });

    let written = if entry.is_empty() { String::new() } else { serde_yaml::to_string(&entry)? };
    let spliced = splice(&text, section, key, &written);
    // A section in flow style has no lines to splice, so then the whole is written anew.
    let is_right = serde_yaml::from_str::<Mapping>(&spliced).is_ok_and(|result| result == tree);
    Ok(if is_right { spliced } else { serde_yaml::to_string(&tree)? })
}

/// The lines that differ, each marked `+` or `-`, with a few around them.
pub fn difference(before: &str, after: &str) -> String {
    let lines = InternedInput::new(before, after);
    let mut changes = Diff::compute(Algorithm::Histogram, &lines);
    changes.postprocess_lines(&lines);
    let mut settings = UnifiedDiffConfig::default();
    settings.context_len(2);
    changes.unified_diff(&BasicLineDiffPrinter(&lines.interner), settings, &lines).to_string()
}

fn is_key(name: &Value, key: &str) -> bool {
    match name {
        Value::String(name) => name.eq_ignore_ascii_case(key),
        Value::Number(name) => name.to_string() == key,
        _ => false,
    }
}

fn splice(text: &str, section: &str, key: &str, entry: &str) -> String {
    let mut lines: Vec<String> = text.lines().map(Into::into).collect();
    let header = lines.iter().position(|line| depth(line) == Some(0) && opens(line, section)).unwrap_or_else(|| {
        lines.push(format!("{section}:"));
        lines.len() - 1
    });
    lines[header] = lines[header].replacen(" {}", "", 1);
    splice_under(&mut lines, header, key, entry);
    lines.join("\n") + "\n"
}

/// Puts `entry` in place of `key` in the block that begins at `header`, or else at that block's end.
fn splice_under(lines: &mut Vec<String>, header: usize, key: &str, entry: &str) {
    let end = block_end(lines, header);
    let indent = lines[header + 1..end].iter().find_map(|line| depth(line)).unwrap_or(2);
    let old = (header + 1..end).find(|index| depth(&lines[*index]) == Some(indent) && opens(&lines[*index], key));
    let range = old.map_or(end..end, |index| index..block_end(lines, index));
    lines.splice(range, entry.lines().map(|line| format!("{:indent$}{line}", "")));
}

/// The line after the last one that belongs under the key at `start`.
fn block_end(lines: &[String], start: usize) -> usize {
    let own = depth(&lines[start]);
    let content = lines.iter().enumerate().skip(start + 1).filter(|(_, line)| depth(line).is_some());
    let inside =
        content.take_while(|(_, line)| depth(line) > own || (depth(line) == own && line.trim().starts_with("- ")));
    inside.last().map_or(start, |(index, _)| index) + 1
}

/// A line's indentation, unless it is blank or a comment.
fn depth(line: &str) -> Option<usize> {
    let content = line.trim_start();
    (!content.is_empty() && !content.starts_with('#')).then(|| line.len() - content.len())
}

fn opens(line: &str, key: &str) -> bool {
    line.split_once(':').is_some_and(|(name, _)| name.trim().trim_matches(['"', '\'']).eq_ignore_ascii_case(key))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "# mine\ncredentials:\n    a:  # first\n        env: A\n\n# hosts\nhosts:\n  other: deny\n";

    #[test]
    fn adding_and_removing_an_entry_keeps_every_comment() {
        let added = set(TEXT, "credentials", "b", Some(serde_yaml::from_str("env: B").unwrap())).unwrap();
        assert_eq!(added, TEXT.replace("env: A\n", "env: A\n    b:\n      env: B\n"));
        assert_eq!(set(&added, "credentials", "B", None).unwrap(), TEXT);
    }

    #[test]
    fn flow_style_and_empty_policies_can_be_edited() {
        for text in ["", "credentials: {}", "credentials: {a: {env: A}}"] {
            let added = set(text, "credentials", "b", Some("x".into())).unwrap();
            assert_eq!(get(&added, "credentials", "b").unwrap(), Some("x".into()));
            assert_eq!(get(&added, "credentials", "a").unwrap(), get(text, "credentials", "a").unwrap());
        }
    }
}
