//! The text of a known_hosts file, as sshd(8) describes it.

use std::collections::HashSet;

use aws_lc_rs::hmac;
use garita_policy::{Target, text};
use russh::keys::ssh_key;
use russh::keys::ssh_key::known_hosts::{Entry, HostPatterns};

#[derive(Debug, thiserror::Error)]
#[error("line {line} is no known_hosts entry ({problem})")]
pub struct KnownHostsError {
    pub line: usize,
    problem: ssh_key::Error,
}

pub struct Merged {
    pub text: String,
    pub added: usize,
    pub forgotten: usize,
}

/// The name under which a known_hosts line lists the target.
pub fn name_of(target: &Target) -> String {
    let host = target.host.as_str();
    if target.port == 22 { host.into() } else { format!("[{host}]:{}", target.port) }
}

/// Checks a file, and returns its entries in the stored form: one to a line, with single spaces and no comments.
pub fn check_known_hosts(file: &str) -> Result<String, KnownHostsError> {
    let mut entries = String::new();
    for (index, line) in text::clean(file).lines().enumerate() {
        let mut fields: Vec<String> = line.split_whitespace().map(String::from).collect();
        if fields.is_empty() || fields[0].starts_with('#') {
            continue;
        }
        let has_marker = fields[0].starts_with('@');
        if has_marker {
            fields[0].make_ascii_lowercase();
        }
        // The hosts, the key's type and the key follow the marker. The rest is a comment.
        fields.truncate(if has_marker { 4 } else { 3 });
        // OpenSSH has not accepted DSA keys for years, and skips these lines too.
        if fields.iter().any(|field| field == "ssh-dss") {
            continue;
        }
        let entry = fields.join(" ");
        if let Err(problem) = entry.parse::<Entry>() {
            return Err(KnownHostsError { line: index + 1, problem });
        }
        entries.push_str(&entry);
        entries.push('\n');
    }
    Ok(entries)
}

/// Removes one host's plain keys from `known`, then adds the `new` entries that it lacks. Both are in the stored form.
pub fn merge_known_hosts(known: &str, new: &str, forget: Option<&Target>) -> Merged {
    let forgotten_name = forget.map(name_of);
    let mut merged = Merged { text: String::new(), added: 0, forgotten: 0 };
    let mut seen = HashSet::new();
    for line in known.lines() {
        let is_plain_key = !line.starts_with('@');
        if is_plain_key && forgotten_name.as_ref().is_some_and(|name| line_applies_to(line, name)) {
            merged.forgotten += 1;
        } else {
            seen.insert(line);
            merged.text.extend([line, "\n"]);
        }
    }
    for line in new.lines() {
        if seen.insert(line) {
            merged.added += 1;
            merged.text.extend([line, "\n"]);
        }
    }
    merged
}

/// Looks only at the line's hosts, since parsing every key of a large file would be slow.
pub(crate) fn line_applies_to(line: &str, name: &str) -> bool {
    let Some(hosts) = line.split(' ').find(|field| !field.starts_with('@')) else { return false };
    match hosts.parse() {
        Ok(HostPatterns::HashedName { salt, hash }) => {
            let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &salt);
            hmac::verify(&key, name.as_bytes(), &hash).is_ok()
        }
        Ok(HostPatterns::Patterns(patterns)) => {
            let mut negated = patterns.iter().filter_map(|pattern| pattern.strip_prefix('!'));
            let is_excluded = negated.any(|pattern| pattern_matches(pattern, name));
            !is_excluded && patterns.iter().any(|pattern| pattern_matches(pattern, name))
        }
        Err(_) => false,
    }
}

/// `*` and `?` are OpenSSH's only wildcards, and its brackets stand for themselves.
pub(crate) fn pattern_matches(pattern: &str, name: &str) -> bool {
    if !pattern.contains(['*', '?']) {
        return pattern.eq_ignore_ascii_case(name);
    }
    let escaped = pattern.to_ascii_lowercase().replace('[', "[[]");
    glob::Pattern::new(&escaped).is_ok_and(|pattern| pattern.matches(name))
}
