//! Generates the ssh_config files that make stock ssh connect through `garita ssh-proxy`.

mod filter;

use std::io;
use std::path::{Path, PathBuf};

use garita_sshkeys::HOST_KEY_ALIAS;

use crate::paths::{expand_home, find_program};
use crate::{console, exports, public};
use filter::{filter, include_line};

/// A file can include itself, so the number of files needs a limit.
const MAX_FILES: usize = 1024;
const MAX_FILE_BYTES: usize = 4 * 1024 * 1024;

/// The text that `garita ssh-config` prints. It applies only in shells where `garita env` has set its variable.
pub fn for_shells(public: &Path, garita: &Path) -> String {
    let mut config = "# Leads ssh through Garita, but only in shells that ran `garita env`.\n".to_owned();
    config += &format!("Match exec \"printenv {} >/dev/null\"\n", exports::PROXY_VARIABLE);
    config += &format!("    {} --alias '%n'\n", proxy_command(garita));
    for line in host_key_settings(public).lines() {
        config += &format!("    {line}\n");
    }
    config + "Match all"
}

/// Writes a session's whole configuration into the folder `public`, and returns its path.
///
/// Inside the session, that folder is at `public_in_session`, and the binary is at `garita`.
pub fn for_session(public: &Path, public_in_session: &Path, garita: &Path) -> io::Result<PathBuf> {
    let name = if public == public_in_session { "ssh_config" } else { "ssh_config-confined" };
    let copies = format!("{name}.d");
    let copies_in_session = public_in_session.join(&copies);
    let proxy_command = proxy_command(garita);
    copy_user_files(&public.join(&copies), &copies_in_session, &proxy_command)?;

    // ssh takes the first value of each setting. So a host's own ProxyJump wins over the ProxyCommand at the end, which
    // then applies to the jump host.
    let host_keys = host_key_settings(public_in_session);
    let user_settings = include_line(&copies_in_session.join("0"));
    let config = format!("{host_keys}\n{user_settings}Match all\nSendEnv LANG LC_*\n{proxy_command}\n");
    let path = public.join(name);
    public::put(&path, config.as_bytes(), 0o644)?;
    Ok(path)
}

/// Writes filtered copies of `~/.ssh/config` and of each file that it includes, named 0, 1, 2 and so on.
///
/// They are not joined into one file, since the blocks of an included file apply only where the block around its
/// `Include` does.
fn copy_user_files(copies: &Path, copies_in_session: &Path, proxy_command: &str) -> io::Result<()> {
    for (number, filtered) in filtered_user_files(copies_in_session, proxy_command).iter().enumerate() {
        public::put(&copies.join(number.to_string()), filtered.as_bytes(), 0o644)?;
    }
    Ok(())
}

/// The names in the user's `Host` lines that are not patterns.
pub fn host_names() -> Vec<String> {
    let files = filtered_user_files(Path::new(""), "");
    let lines = files.iter().flat_map(|file| file.lines()).map(filter::split_line);
    let patterns = lines
        .filter(|(keyword, _)| keyword == "host")
        .flat_map(|(_, value)| value.split_whitespace().take_while(|word| !word.starts_with('#')));
    patterns.filter(|pattern| !pattern.contains(['*', '?', '!'])).map(|name| name.trim_matches('"').into()).collect()
}

/// The user's configuration and then each file that it includes. Their `Include` lines name each other by number.
fn filtered_user_files(copies_in_session: &Path, proxy_command: &str) -> Vec<String> {
    let ssh_folder = dirs::home_dir().unwrap_or_default().join(".ssh");
    let mut files = vec![ssh_folder.join("config")];
    let mut filtered = Vec::new();
    for number in 0..MAX_FILES {
        let Some(file) = files.get(number) else {
            break;
        };
        let text = console::read_text(file, MAX_FILE_BYTES).unwrap_or_default();
        filtered.push(filter(&text, proxy_command, |pattern| {
            let mut included = Vec::new();
            for file in matching_files(&ssh_folder.join(expand_home(Path::new(pattern)))) {
                included.push(copies_in_session.join(files.len().to_string()));
                files.push(file);
            }
            included
        }));
    }
    filtered
}

fn matching_files(pattern: &Path) -> Vec<PathBuf> {
    match glob::glob(&pattern.to_string_lossy()) {
        Ok(paths) => paths.filter_map(Result::ok).collect(),
        Err(_) => Vec::new(),
    }
}

/// Writes wrappers for ssh, scp and sftp that use a session's configuration, and returns their folder for `PATH`.
/// They serve the sessions in which the configuration cannot be mounted over the system's.
pub fn wrappers(public: &Path) -> io::Result<PathBuf> {
    let config = for_session(public, public, &std::env::current_exe()?)?;
    let folder = public.join("bin");
    for name in ["ssh", "scp", "sftp"] {
        if let Some(program) = find_program(Path::new(name), std::slice::from_ref(&folder)) {
            let script = format!("#!/bin/sh\nexec {} -F {} \"$@\"\n", quoted(&program), quoted(&config));
            public::put(&folder.join(name), script.as_bytes(), 0o755)?;
        }
    }
    Ok(folder)
}

fn proxy_command(garita: &Path) -> String {
    format!("ProxyCommand {} ssh-proxy '%h' %p", escape_tokens(&quoted(garita)))
}

/// Makes ssh expect Garita's host key from every host. Connection sharing is off, since it would bypass Garita.
fn host_key_settings(public: &Path) -> String {
    let known_hosts = escape_tokens(&public.join(exports::KNOWN_HOSTS).to_string_lossy());
    format!(
        "HostKeyAlias {HOST_KEY_ALIAS}\n\
         UserKnownHostsFile \"{known_hosts}\"\n\
         StrictHostKeyChecking yes\n\
         UpdateHostKeys no\n\
         ControlPath none"
    )
}

/// ssh expands tokens such as `%h` in paths and commands.
fn escape_tokens(text: &str) -> String {
    text.replace('%', "%%")
}

fn quoted(path: &Path) -> String {
    console::shell_quoted(&path.to_string_lossy())
}
