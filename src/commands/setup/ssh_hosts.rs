//! The hosts that `~/.ssh/config` names, with the account and the keys that ssh would use for each.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use garita_policy::Target;

use crate::exports::PROXY_VARIABLE;
use crate::paths::expand_home;
use crate::run::Layout;
use crate::ssh_config;

pub(super) struct ConfiguredHost {
    /// Its name in the file.
    pub alias: String,
    pub user: String,
    pub target: Target,
    pub key_files: Vec<PathBuf>,
}

impl ConfiguredHost {
    pub fn account(&self) -> String {
        format!("{}@{}", self.user, self.target.ssh_authority())
    }
}

pub(super) fn configured(layout: &Layout) -> Vec<ConfiguredHost> {
    let Some(ssh) = layout.program_outside_project("ssh") else { return Vec::new() };
    let mut hosts: Vec<ConfiguredHost> = Vec::new();
    for alias in ssh_config::host_names() {
        if let Some(host) = resolve(&ssh, &layout.home, alias)
            && !hosts.iter().any(|known| known.account() == host.account())
        {
            hosts.push(host);
        }
    }
    hosts
}

/// Asks ssh, which alone knows how the file's blocks combine. It connects to nothing.
fn resolve(program: &Path, home: &Path, alias: String) -> Option<ConfiguredHost> {
    let mut ssh = Command::new(program);
    ssh.arg("-F").arg(home.join(".ssh/config")).args(["-G", "--", &alias]);
    let output = ssh.env_remove(PROXY_VARIABLE).stdin(Stdio::null()).output().ok()?;
    let settings = String::from_utf8(output.stdout).ok()?;
    let values =
        |keyword: &'static str| settings.lines().filter_map(move |line| line.strip_prefix(keyword)?.strip_prefix(' '));
    let user = values("user").next()?.to_owned();
    let host = values("hostname").next()?;
    let target = Target { host: host.parse().ok()?, port: values("port").next()?.parse().ok()? };
    // ssh expands these only when it logs in.
    let expand = |file: &str| file.replace("%d", "~").replace("%h", host).replace("%r", &user).replace("%n", &alias);
    let key_files = values("identityfile").map(|file| expand_home(Path::new(&expand(file)))).collect();
    Some(ConfiguredHost { alias, user, target, key_files })
}
