//! The logins of `gh`, which by default keeps its tokens in the system's keyring.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};

use serde::de::IgnoredAny;
use zeroize::Zeroizing;

use crate::project_secrets::read_file;
use crate::run::Layout;

/// `gh` would print one of these in place of its own login.
const TOKEN_VARIABLES: [&str; 4] = ["GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];

/// The logins as `hosts.yml` would hold them if there were no keyring.
pub(super) fn logins_as_file(layout: &Layout) -> Zeroizing<String> {
    let mut file = Zeroizing::new(String::new());
    let Some(gh) = layout.program_outside_project("gh") else { return file };
    for host in hosts(layout) {
        if let Some(token) = token_for(&gh, &host) {
            file.push_str(&format!("{host}:\n    oauth_token: {}\n", token.trim()));
        }
    }
    file
}

fn hosts(layout: &Layout) -> Vec<String> {
    let content = layout.places(".config/gh/hosts.yml").last().and_then(|path| read_file(path)).unwrap_or_default();
    let hosts: BTreeMap<String, IgnoredAny> = serde_yaml::from_str(&content).unwrap_or_default();
    hosts.into_keys().collect()
}

fn token_for(gh: &Path, host: &str) -> Option<Zeroizing<String>> {
    let mut command = Command::new(gh);
    command.args(["auth", "token", "--hostname", host]).stdin(Stdio::null());
    for variable in TOKEN_VARIABLES {
        command.env_remove(variable);
    }
    let output = command.output().ok().filter(|output| output.status.success())?;
    String::from_utf8(output.stdout).ok().map(Zeroizing::new)
}
