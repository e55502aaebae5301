//! Runs scripts as the test user, outside a session or inside one.

use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::Value;

use super::process::{Job, Output, Run};
use super::{Rig, TOOLS};

/// Defines `call`, which every script has. It takes curl's arguments and sends the placeholder. It prints the refusal's
/// code or else the status, and writes the body to the file `$OUT`.
pub const CALL: &str = r#"call() { curl -sS -o "${OUT:-/dev/null}" -w '%header{garita-error} %{http_code}' -H "Authorization: Bearer $TOKEN" "$@" | awk '{print $1}'; }"#;
/// A command that sends the placeholder, and prints the reply as it arrives.
pub const CURL: &str = r#"curl -sSN -H "Authorization: Bearer $TOKEN""#;
/// A script that runs each line that [`Job::ask`] sends it.
pub const SHELL: &str = "while read -r line; do eval \"$line\"; done";

impl Rig {
    /// A script for bash outside any session, in the project.
    ///
    /// `$KEY` is the option that gives `garita` the passphrase. `$PORT` and `$PLAIN` are the origin's ports.
    pub fn shell(&self, script: &str) -> Command {
        let root = self.root.display();
        let path = format!("{root}/bin:{TOOLS}/bin:{TOOLS}/node_modules/.bin:{TOOLS}/rust/bin:/usr/bin:/bin:/usr/sbin");
        let (uid, gid) = self.user;
        let mut command = Command::new("/bin/bash");
        command
            .args(["-c", &format!("{CALL}\n{script}")])
            .current_dir(self.project())
            .uid(uid)
            .gid(gid)
            .env_clear()
            .env("PATH", path)
            .env("HOME", self.home())
            .env("LANG", "C.UTF-8")
            .env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={root}/bus"))
            .env("ROOT", &self.root)
            .env("KEY", format!("--passphrase-file={root}/passphrase"))
            .env("PORT", self.origin.port.to_string())
            .env("PLAIN", self.origin.plain_port.to_string());
        command
    }

    /// Runs a script outside any session, to its end.
    pub fn sh(&self, script: &str) -> Output {
        self.shell(script).finish()
    }

    /// Runs the script as root of namespaces of its own, where it may mount. It stops at the first command that fails,
    /// and then stops any daemon that it has started.
    pub fn sh_with_own_mounts(&self, script: &str) -> Output {
        let script = format!("set -e; trap 'garita stop >&2' EXIT; {script}");
        self.shell("unshare -Urm bash -c \"$1\"").args(["bash", &script]).finish()
    }

    /// Runs a script that prints one JSON value a line.
    pub fn rows(&self, script: &str) -> Vec<Value> {
        self.sh(script).ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// A script for bash under `garita run` with these options.
    pub fn session(&self, options: &str, script: &str) -> Command {
        let mut command = self.shell(&format!("exec garita run {options} -- bash -c \"$1\""));
        command.args(["bash", &format!("{CALL}\n{script}")]);
        command
    }

    /// Runs a script in a confined, approved session, to its end.
    pub fn agent(&self, script: &str) -> Output {
        self.session("$KEY", script).finish()
    }

    /// Starts a script in a confined, approved session.
    pub fn start_agent(&self, script: &str) -> Job {
        self.session("$KEY", script).start()
    }
}
