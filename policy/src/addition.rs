//! What `approve --always` adds to a policy, so that a card never comes again.

use std::fmt;

use serde_yaml::Mapping;

use crate::edit;
use crate::error::PolicyError;
use crate::host::Target;
use crate::proposal::strings;
use crate::values::Name;

#[derive(Clone)]
pub enum Addition {
    AllowRule { credential: Name, rule: String },
    ReadableHost(Target),
}

impl Addition {
    /// The policy's text with it.
    pub fn add_to(&self, text: &str) -> Result<String, PolicyError> {
        match self {
            Self::AllowRule { credential, rule } => {
                let entry = edit::get(text, "credentials", credential.as_str())?;
                let mut entry: Mapping = serde_yaml::from_value(entry.unwrap_or_default())?;
                let mut rules = strings(entry.get("allow"));
                rules.push(rule.clone());
                entry.insert("allow".into(), rules.into());
                edit::set(text, "credentials", credential.as_str(), Some(entry.into()))
            }
            Self::ReadableHost(target) => {
                let mut hosts = strings(edit::get(text, "hosts", "read")?.as_ref());
                hosts.push(target.authority(443));
                edit::set(text, "hosts", "read", Some(hosts.into()))
            }
        }
    }
}

impl fmt::Display for Addition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::AllowRule { credential, rule } => write!(f, "\"{rule}\" to the `allow` rules of {credential}"),
            Self::ReadableHost(target) => write!(f, "{} to `hosts.read`", target.authority(443)),
        }
    }
}
