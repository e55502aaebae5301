//! Changes one entry of a policy's text and leaves the comments and layout of the rest alone.

mod merge;
mod patch;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use serde_yaml::{Mapping, Value};

pub use merge::{Merged, merge};

use crate::credential::PostgresCredential;
use crate::diff;
use crate::error::PolicyError;
use crate::placeholder::Salt;
use crate::policy::Policy;
use crate::presets::SERVICES;
use crate::sql::DatabaseAccount;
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub postgres: Vec<String>,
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

    fn is_token_without_preset(&self) -> bool {
        self.service.is_none() && !self.is_private_key() && self.postgres.is_empty()
    }

    /// On the command line, a credential that is named after a preset is of that service.
    pub fn with_preset_named(mut self, name: &Name) -> Self {
        if self.is_token_without_preset() && SERVICES.contains_key(name.as_str()) {
            self.service = Some(name.to_string());
        }
        self
    }
}

/// The text with one more credential.
pub fn add_credential(text: &str, name: &Name, mut new: NewCredential) -> Result<String, PolicyError> {
    if get(text, "credentials", name.as_str())?.is_some() {
        return Err(PolicyError::new(format!(
            "`{name}` exists already; `garita secret set {name}` gives it a new secret"
        )));
    }
    if new.is_token_without_preset() {
        if new.hosts.is_empty() {
            return Err(PolicyError::new(format!(
                "`{name}` is no preset, so give its host with --host; `garita presets` lists those there are"
            )));
        }
        if !new.inject.as_ref().is_some_and(|place| place.eq_ignore_ascii_case("aws")) {
            new.env.get_or_insert(variable_for(name, "TOKEN"));
        }
    }
    for url in &mut new.postgres {
        *url = url.trim().parse::<DatabaseAccount>().map_err(PolicyError::new)?.for_policy();
    }
    if !new.postgres.is_empty() && new.env.is_none() {
        let usual = PostgresCredential::USUAL_VARIABLE;
        let policy = Policy::parse(text, &Salt::default())?;
        let is_taken = policy.credentials().flat_map(|credential| credential.variables()).any(|taken| taken.0 == usual);
        new.env = Some(if is_taken { variable_for(name, usual) } else { usual.into() });
    }
    let text = set(text, "credentials", name.as_str(), Some(serde_yaml::to_value(new)?))?;
    Policy::parse(&text, &Salt::default()).map_err(PolicyError::without_location)?;
    Ok(text)
}

/// Such as `MY_API_TOKEN` for `my-api`.
pub fn variable_for(name: &Name, ending: &str) -> String {
    let stem = name.as_str().to_ascii_uppercase().replace(['-', '.'], "_");
    let lead = if stem.starts_with(|first: char| first.is_ascii_digit()) { "_" } else { "" };
    format!("{lead}{stem}_{ending}")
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

/// As `set`, one level down.
fn set_in_credential(text: &str, name: &str, key: &str, value: Option<Value>) -> Result<String, PolicyError> {
    let mut entry: Mapping = serde_yaml::from_value(get(text, "credentials", name)?.unwrap_or_default())?;
    match value {
        Some(value) => entry.insert(key.into(), value),
        None => entry.shift_remove(key),
    };
    set(text, "credentials", name, Some(entry.into()))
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
    let written_key = entries.keys().find(|name| is_key(name, key)).cloned().unwrap_or_else(|| key.into());
    match value {
        Some(value) => entries.insert(written_key, value),
        None => entries.shift_remove(written_key),
    };
    tree.insert(section.into(), if entries.is_empty() { Value::Null } else { entries.into() });
    patch::rewrite(&text, &tree.into())
}

/// The lines that differ, each marked `+` or `-`, with a few around them.
pub fn difference(before: &str, after: &str) -> String {
    diff::unified(before, after, 2).into_iter().map(|line| line + "\n").collect()
}

fn is_key(name: &Value, key: &str) -> bool {
    match name {
        Value::String(name) => name.eq_ignore_ascii_case(key),
        Value::Number(name) => name.to_string() == key,
        _ => false,
    }
}
