//! Cuts one file of the user's ssh_config down to what a session may have.

use std::path::{Path, PathBuf};

use crate::findings;

/// These say where hosts are and how to talk to them. None of them runs a local program or names a key.
const KEPT_KEYWORDS: [&str; 14] = [
    "host",
    "match",
    "hostname",
    "user",
    "port",
    "proxyjump",
    "localforward",
    "remotecommand",
    "requesttty",
    "sendenv",
    "setenv",
    "serveraliveinterval",
    "serveralivecountmax",
    "loglevel",
];

const SEPARATORS: [char; 3] = [' ', '\t', '='];

/// Returns the lines of one file that a session may have.
///
/// `proxy_command` is the line that leads ssh to Garita. `resolve_include` turns the pattern of an `Include` into the
/// paths of the session's copies of those files.
pub fn filter(text: &str, proxy_command: &str, mut resolve_include: impl FnMut(&str) -> Vec<PathBuf>) -> String {
    let mut kept = String::new();
    for line in text.trim_start_matches(garita_policy::text::BOM).lines() {
        let line = line.trim();
        let (keyword, value) = split_line(line);
        if keyword == "include" {
            for pattern in value.split_whitespace() {
                for file in resolve_include(pattern.trim_matches('"')) {
                    kept += &include_line(&file);
                }
            }
            continue;
        }
        kept += match keyword.as_str() {
            // The block is made to match nothing. Without its first line, it would join the block before it.
            "match" if value.to_ascii_lowercase().contains("exec") => "Match !all",
            // A session cannot connect directly.
            "proxyjump" | "proxycommand" if value.eq_ignore_ascii_case("none") => proxy_command,
            // The older way to write a jump.
            "proxycommand" if value.starts_with("ssh ") && value.contains("-W") => line,
            keyword if KEPT_KEYWORDS.contains(&keyword) => line,
            _ => continue,
        };
        kept.push('\n');
    }
    findings::without_credentials(&kept, false).unwrap_or(kept)
}

/// The keyword in lowercase, and its value.
pub fn split_line(line: &str) -> (String, &str) {
    let (keyword, value) = line.split_once(SEPARATORS).unwrap_or((line, ""));
    (keyword.to_ascii_lowercase(), value.trim_start_matches(SEPARATORS))
}

pub fn include_line(file: &Path) -> String {
    format!("Include \"{}\"\n", file.display())
}
