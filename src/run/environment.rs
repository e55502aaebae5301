//! A session's environment: the inherited one, less what it must not have, plus placeholders and the way to Garita.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Command;

use garita_admin::protocol::Exports;
use garita_policy::text;
use garita_sandbox::Plan;

use super::reach::Reach;
use super::supplies::Supplies;
use crate::console;
use crate::link::CONFINED;

/// These lead to sockets of the host, which are hidden. Left in, they would make programs hang or fail oddly.
const SOCKETS: &str = "SSH_AUTH_SOCK SSH_AGENT_PID SSH_ASKPASS GPG_AGENT_INFO GIT_ASKPASS DBUS_SESSION_BUS_ADDRESS DISPLAY \
    WAYLAND_DISPLAY XAUTHORITY DOCKER_HOST CONTAINER_HOST TMUX STY NVIM KITTY_LISTEN_ON WEZTERM_UNIX_SOCKET SWAYSOCK I3SOCK \
    VSCODE_IPC_HOOK_CLI VSCODE_GIT_IPC_HANDLE CLAUDE_CODE_SSE_PORT GEMINI_CLI_IDE_SERVER_PORT WSL_INTEROP";
/// Logins of password managers, whose names do not say so.
const SESSIONS: [&str; 2] = ["OP_SESSION_", "BW_SESSION"];

/// This process's variables, as names and values.
pub fn inherited() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()))
}

/// Whether a confined session goes without this variable.
pub fn is_removed(name: &str, value: &str) -> bool {
    (text::is_credential(name, value) && !name.starts_with("GIT_CONFIG_KEY_"))
        || SESSIONS.iter().any(|start| name.starts_with(start))
        || SOCKETS.split_whitespace().any(|socket| socket == name)
}

pub fn unconfined(command: &mut Command, exports: &Exports, proxy: SocketAddr, public: &Path, with_secrets: &[String]) {
    let variables =
        crate::exports::variables(exports, proxy, &public.to_string_lossy(), |name| std::env::var(name).ok());
    apply(command, variables, with_secrets.to_vec());
}

pub fn confined(
    command: &mut Command,
    mut exports: Exports,
    plan: &Plan,
    supplies: &Supplies,
    with_secrets: &[String],
) {
    let is_unwanted = |(name, value): &(String, String)| with_secrets.contains(name) || is_removed(name, value);
    let removed: Vec<String> = inherited().filter(is_unwanted).map(|(name, _)| name).collect();
    // Signing keys are out of reach, and a commit must not fail for that.
    exports.git.extend(["commit.gpgsign", "tag.gpgsign", "push.gpgsign"].map(|key| (key.into(), "false".into())));
    if signs_commits(plan) {
        console::tell("commits are made unsigned in this session, since signing keys are out of its reach");
    }
    let kept = |name: &str| std::env::var(name).ok().filter(|_| !removed.iter().any(|gone| gone == name));
    let mut variables = crate::exports::variables(
        &exports,
        (Ipv4Addr::LOCALHOST, plan.proxy_port).into(),
        &supplies.public.to_string_lossy(),
        kept,
    );
    let search = kept("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let folders = std::env::split_paths(&search).map(|folder| Reach { writable: &plan.writable }.as_shown(folder));
    let path = folders.fold(supplies.bin.display().to_string(), |path, folder| format!("{path}:{}", folder.display()));
    // uv's cache and the project are on different mounts, across which it cannot link.
    let own = [(CONFINED, "1"), ("PATH", &path), ("TMPDIR", "/tmp"), ("UV_LINK_MODE", "copy")];
    variables.extend(own.map(|(name, value)| (name.into(), value.into())));
    apply(command, variables, removed);
}

fn apply(command: &mut Command, mut variables: BTreeMap<String, String>, mut removed: Vec<String>) {
    // git refuses to start when one of its counted values is missing.
    variables.extend(
        removed.iter().filter(|name| name.starts_with("GIT_CONFIG_VALUE_")).map(|name| (name.clone(), String::new())),
    );
    for name in &removed {
        command.env_remove(name);
    }
    command.envs(&variables);
    removed.retain(|name| variables.get(name).is_none_or(String::is_empty));
    removed.sort();
    if !removed.is_empty() {
        console::tell(format!("removed from the environment: {}", removed.join(", ")));
    }
}

fn signs_commits(plan: &Plan) -> bool {
    let ask = |git| {
        Command::new(git)
            .args(["config", "--type=bool", "commit.gpgsign"])
            .stdin(std::process::Stdio::null())
            .output()
            .ok()
    };
    plan.git.as_ref().and_then(ask).is_some_and(|answer| answer.stdout.starts_with(b"true"))
}
