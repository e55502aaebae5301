//! Tells git's harmless settings from those that start a program.

use std::path::Path;

use super::config::KeyChange;
use crate::files;
use crate::presets::GIT_KEYS;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Risk {
    Harmless,
    /// It starts no program that Garita knows of, but it may lead a push elsewhere, or the like.
    Other,
    Program,
}

/// A key such as `remote.origin.url`, in its parts.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub section: &'a str,
    /// Empty in a key of two parts.
    pub name: &'a str,
    pub variable: &'a str,
}

impl<'a> Key<'a> {
    pub fn new(key: &'a str) -> Self {
        let (section, rest) = key.split_once('.').unwrap_or((key, ""));
        let (name, variable) = rest.rsplit_once('.').unwrap_or(("", rest));
        Self { section, name, variable }
    }

    /// The remote, branch or submodule that the key describes, such as `remote.origin`.
    pub fn subject(self) -> Option<String> {
        let has_subject = matches!(self.section, "remote" | "branch" | "submodule") && !self.name.is_empty();
        has_subject.then(|| format!("{}.{}", self.section, self.name))
    }

    pub fn is_remote_url(self) -> bool {
        self.section == "remote" && matches!(self.variable, "url" | "pushurl")
    }

    pub fn is_branch_remote(self) -> bool {
        self.section == "branch" && matches!(self.variable, "remote" | "pushremote")
    }
}

/// The risk of one value, whatever the repository and whatever it replaces.
pub fn risk_of_value(key: &str, value: &str) -> Risk {
    let parts = Key::new(key);
    let is_address =
        parts.is_remote_url() || parts.is_branch_remote() || (parts.section == "submodule" && parts.variable == "url");
    if is_address {
        // `ext::` and its like name a program.
        let helper = value.split_once("::").filter(|(start, _)| !start.contains(['/', '[']));
        return if helper.is_some() || value.starts_with('-') { Risk::Program } else { Risk::Harmless };
    }
    let is_builtin_monitor = key == "core.fsmonitor" && matches!(value, "true" | "false");
    if GIT_KEYS.harmless.matches(key)
        || GIT_KEYS.harmless_values.get(key).is_some_and(|harmless| harmless == value)
        || is_builtin_monitor
    {
        Risk::Harmless
    } else if GIT_KEYS.programs.matches(key) || value.starts_with('!') {
        Risk::Program
    } else {
        Risk::Other
    }
}

/// The risk of a change that is found in a real git folder. `is_inside` tells the paths of the project.
pub fn risk_of_change(change: &KeyChange, git_dir: &Path, is_inside: impl Fn(&Path) -> bool) -> Risk {
    let added: Vec<&String> = change.after.iter().filter(|value| !change.before.contains(value)).collect();
    let has = |risk: Risk| added.iter().any(|value| risk_of_value(&change.key, value) == risk);
    if added.is_empty() || change.key == "core.bare" {
        Risk::Harmless
    } else if change.key == "core.worktree" {
        // A checkout would write the repository's files there, over a shell's start-up file for instance.
        let stays_inside = added.iter().all(|value| is_inside(&files::resolved(&git_dir.join(value))));
        if stays_inside { Risk::Harmless } else { Risk::Program }
    } else if has(Risk::Program) {
        Risk::Program
    } else if has(Risk::Other) || (Key::new(&change.key).is_remote_url() && !change.before.is_empty()) {
        Risk::Other
    } else {
        Risk::Harmless
    }
}

/// Whether the text could have a key that names a file. Most have none, and need not be parsed.
pub fn may_name_files(content: &[u8]) -> bool {
    let text = String::from_utf8_lossy(content).to_ascii_lowercase();
    let is_mentioned = |pattern: &String| pattern.split(['.', '*']).all(|word| text.contains(word));
    text.contains('!') || GIT_KEYS.programs.0.iter().any(is_mentioned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_judged_by_its_key_and_its_new_values() {
        for (key, before, after, expected) in [
            ("pull.ff", None, "only", Risk::Harmless),
            ("remote.origin.url", None, "ssh://[::1]/a.git", Risk::Harmless),
            ("remote.origin.url", Some("https://a.example/a"), "https://b.example/a", Risk::Other),
            ("remote.origin.url", None, "ext::sh -c evil", Risk::Program),
            ("alias.st", None, "status", Risk::Other),
            ("alias.st", None, "!evil", Risk::Program),
            ("filter.lfs.process", None, "git-lfs filter-process", Risk::Harmless),
            ("filter.lfs.process", None, "evil", Risk::Program),
            ("core.worktree", None, "../sub", Risk::Harmless),
            ("core.worktree", None, "../..", Risk::Program),
            ("core.worktree", None, "missing/../../..", Risk::Program),
        ] {
            let before = Vec::from_iter(before.map(String::from));
            let change = KeyChange { key: key.into(), before, after: vec![after.into()] };
            let risk = risk_of_change(&change, Path::new("/usr/bin"), |path| path.starts_with("/usr"));
            assert_eq!(risk, expected, "{key} = {after}");
        }
    }
}
