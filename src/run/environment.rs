//! A session's environment: the inherited one, less what it must not have, plus placeholders and the way to Garita.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;

use garita_admin::protocol::Exports;
use garita_policy::sensitive;
use garita_sandbox::{Plan, SessionFolder};

use super::reach::Reach;
use super::supplies::Supplies;
use super::{curl, desktop};
use crate::client::CONFINED_VARIABLE;
use crate::console;
use crate::exports::Network;
use crate::paths::is_within;
use crate::signing::{self, Places, UserSettings};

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
    (sensitive::is_credential(name, value) && !name.starts_with("GIT_CONFIG_KEY_"))
        || SESSIONS.iter().any(|start| name.starts_with(start))
        || is_socket(name)
}

fn is_socket(name: &str) -> bool {
    SOCKETS.split_whitespace().any(|socket| socket == name)
}

pub fn unconfined(
    command: &mut Command,
    mut exports: Exports,
    proxy: SocketAddr,
    public: &Path,
    with_secrets: &[String],
) -> io::Result<()> {
    signing::add_git_settings_in_place(&mut exports, public)?;
    let variables = crate::exports::variables(&exports, proxy, &public.to_string_lossy(), Network::Host, |name| {
        std::env::var(name).ok()
    });
    apply(command, variables, with_secrets.to_vec());
    Ok(())
}

pub fn confined(
    command: &mut Command,
    mut exports: Exports,
    plan: &Plan,
    supplies: &Supplies,
    with_secrets: &[String],
) -> io::Result<()> {
    let is_unwanted = |(name, value): &(String, String)| with_secrets.contains(name) || is_removed(name, value);
    let removed: Vec<String> = inherited().filter(is_unwanted).map(|(name, _)| name).collect();
    add_signing_settings(&mut exports, plan, supplies)?;
    let kept = |name: &str| std::env::var(name).ok().filter(|_| !removed.iter().any(|gone| gone == name));
    let mut variables = crate::exports::variables(
        &exports,
        (Ipv4Addr::LOCALHOST, plan.proxy_port).into(),
        &supplies.public.to_string_lossy(),
        if cfg!(target_os = "linux") { Network::Own } else { Network::Host },
        kept,
    );
    let inherited_search = kept("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let mut search = vec![supplies.bin.clone()];
    if cfg!(target_os = "linux") {
        let stand_ins = desktop::write_stand_ins(supplies)?;
        variables.insert("BROWSER".into(), stand_ins[0].join("xdg-open").display().to_string());
        search.extend(stand_ins);
    }
    let reach = Reach { writable: &plan.writable };
    search.extend(std::env::split_paths(&inherited_search).map(|folder| reach.as_shown(folder)));
    if !supplies.has_short_bundle {
        curl::add_stand_in(&mut search, supplies)?;
    }
    let search: Vec<_> = search.iter().map(|folder| folder.to_string_lossy()).collect();
    variables.insert("PATH".into(), search.join(":"));
    variables.insert(CONFINED_VARIABLE.into(), "1".into());
    // uv's cache and the project are on different mounts, across which it cannot link.
    variables.insert("UV_LINK_MODE".into(), "copy".into());
    apply(command, variables, removed);
    Ok(())
}

/// The person's `TMPDIR` if the session can write there, and otherwise `/tmp`.
pub fn temporary_folder(plan: &Plan, session: &SessionFolder) -> PathBuf {
    let own = std::env::var_os("TMPDIR").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let Some(own) = own else { return "/tmp".into() };
    let real = std::fs::canonicalize(&own).unwrap_or(own);
    let is_in_home = real.starts_with(&plan.home.path) || plan.home.shows(&real);
    let can_write = if is_within(&real, &plan.hidden) {
        false
    } else if is_within(&real, &plan.writable) || plan.private.contains(&real) {
        real.is_dir()
    } else if plan.is_mounted_from_host(&real) || is_within(&real, &plan.emptied) {
        false
    } else if is_in_home {
        plan.home.shows(&real) && real.is_dir()
    } else {
        session.make_temporary_folder(&real).is_ok()
    };
    if can_write { real } else { "/tmp".into() }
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
    // Every desktop and terminal sets some of the sockets, so naming those would be noise at each launch.
    removed.retain(|name| !is_socket(name) && variables.get(name).is_none_or(String::is_empty));
    removed.sort();
    if !removed.is_empty() {
        console::tell(format!("removed from the environment: {}", removed.join(", ")));
    }
}

fn add_signing_settings(exports: &mut Exports, plan: &Plan, supplies: &Supplies) -> io::Result<()> {
    let user = plan.git.as_deref().map(UserSettings::read).unwrap_or_default();
    if exports.signing_keys.is_empty() {
        // The person's own keys are out of reach, and a commit must not fail for that.
        exports.git.extend(["commit.gpgsign", "tag.gpgsign", "push.gpgsign"].map(|key| (key.into(), "false".into())));
        if let Some(advice) = user.advice_without_key(exports.withheld_signing_key.as_ref()) {
            console::tell(advice);
        }
    }
    let places =
        Places { public: &supplies.public_outside, public_inside: &supplies.public, garita_inside: &supplies.garita };
    signing::add_git_settings(exports, &user, &places)
}
