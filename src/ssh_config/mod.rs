//! The ssh_config that leads stock ssh to the shim.

mod filter;

use std::io;
use std::path::{Path, PathBuf};

use garita_ssh::HOST_KEY_ALIAS;

use crate::exports;
use crate::paths;
use crate::{console, public};
use filter::{hosts_only, include};

/// A file can include itself.
const MOST_FILES: usize = 1024;

/// For `garita ssh-config`. It applies only where `garita env` has set its variable.
pub fn for_shells(public: &Path, garita: &Path) -> String {
    let settings = [shim(garita) + " --alias '%n'", trust(public)].join("\n").replace('\n', "\n    ");
    format!(
        "# Leads ssh through Garita, but only in shells that ran `garita env`.\nMatch exec \"printenv {} >/dev/null\"\n    {settings}\nMatch all",
        exports::PROXY_VARIABLE
    )
}

/// Writes a session's whole configuration, and gives its path. The session finds `public` at `seen_at`.
pub fn for_session(public: &Path, seen_at: &Path, garita: &Path) -> io::Result<PathBuf> {
    let name = if public == seen_at { "ssh_config" } else { "ssh_config-confined" };
    let folder = dirs::home_dir().unwrap_or_default().join(".ssh");
    let (mut files, shim) = (vec![folder.join("config")], shim(garita));
    // An included file stays a file, since its blocks count only where the block around the `Include` does.
    let place = |folder: &Path, number: usize| folder.join(format!("{name}.d/{number}"));
    for number in 0..MOST_FILES {
        let Some(file) = files.get(number) else { break };
        let text = console::read_text(file, 4 << 20).unwrap_or_default();
        let kept = hosts_only(&text, &shim, |pattern| {
            let pattern = folder.join(paths::expand_home(pattern.as_ref()));
            let found = glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten();
            found.map(|file| (files.push(file), place(seen_at, files.len() - 1)).1).collect()
        });
        public::put(&place(public, number), kept.as_bytes(), 0o644)?;
    }
    // The first value wins, so a host's own ProxyJump comes before the shim, and then itself goes through the shim.
    let config = format!("{}\n{}Match all\nSendEnv LANG LC_*\n{shim}\n", trust(seen_at), include(&place(seen_at, 0)));
    let path = public.join(name);
    public::put(&path, config.as_bytes(), 0o644).map(|()| path)
}

/// A folder for `PATH` whose ssh, scp and sftp use a session's configuration, where no mount can give it to them.
pub fn wrappers(public: &Path) -> io::Result<PathBuf> {
    let (config, folder) = (for_session(public, public, &std::env::current_exe()?)?, public.join("bin"));
    for name in ["ssh", "scp", "sftp"] {
        if let Some(real) = paths::find_program(name.as_ref(), std::slice::from_ref(&folder)) {
            public::put(
                &folder.join(name),
                format!("#!/bin/sh\nexec {} -F {} \"$@\"\n", quoted(&real), quoted(&config)).as_bytes(),
                0o755,
            )?;
        }
    }
    Ok(folder)
}

fn shim(garita: &Path) -> String {
    format!("ProxyCommand {} ssh-proxy '%h' %p", quoted(garita).replace('%', "%%"))
}

/// A shared connection would skip the shim, so there is none.
fn trust(public: &Path) -> String {
    let known_hosts = public.join(exports::KNOWN_HOSTS).display().to_string().replace('%', "%%");
    format!(
        "HostKeyAlias {HOST_KEY_ALIAS}\nUserKnownHostsFile \"{known_hosts}\"\nStrictHostKeyChecking yes\nUpdateHostKeys no\nControlPath none"
    )
}

fn quoted(path: &Path) -> String {
    console::shell_quoted(&path.to_string_lossy())
}
