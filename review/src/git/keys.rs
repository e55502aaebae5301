//! Tells git's harmless settings from those that start a program.

use std::path::Path;

use super::config::KeyChange;
use crate::files;
use crate::presets::{self, GIT_KEYS};

/// From the least to the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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

    pub fn is_destination(self) -> bool {
        self.is_remote_url() || self.is_branch_remote()
    }

    /// git looks an address up as a remote's name first, so a remote of such a name captures what is sent there.
    fn is_remote_named_like_address(self) -> bool {
        self.section == "remote" && (matches!(self.name, "" | "." | "..") || self.name.contains([':', '/']))
    }

    /// Compares part by part, so that a `*` for the variable cannot match a name as well.
    fn matches(self, pattern: Key) -> bool {
        self.section == pattern.section
            && self.name.is_empty() == pattern.name.is_empty()
            && presets::matches(pattern.name, self.name)
            && presets::matches(pattern.variable, self.variable)
    }
}

/// The risk of one value, whatever the repository and whatever it replaces.
pub fn risk_of_value(key: &str, value: &str) -> Risk {
    risk_in_git(key, value).max(risk_in_lfs(key, value))
}

fn risk_in_git(key: &str, value: &str) -> Risk {
    let parts = Key::new(key);
    let is_address = parts.is_destination() || (parts.section == "submodule" && parts.variable == "url");
    // `ext::` and its like name a program.
    let names_helper = value.split_once("::").is_some_and(|(start, _)| !start.contains(['/', '[']));
    let is_builtin_monitor = key == "core.fsmonitor" && matches!(value, "true" | "false");
    let is_listed = GIT_KEYS.harmless.0.iter().any(|pattern| parts.matches(Key::new(pattern)));
    let has_listed_value = GIT_KEYS.harmless_values.get(key).is_some_and(|listed| listed.iter().any(|it| it == value));
    if is_builtin_monitor || has_listed_value {
        Risk::Harmless
    } else if GIT_KEYS.programs.matches(key) || (is_address && (names_helper || value.starts_with('-'))) {
        Risk::Program
    } else if parts.is_remote_named_like_address() {
        Risk::Other
    } else if is_address || is_listed || (parts.section == "alias" && parts.name.is_empty() && is_plain_alias(value)) {
        Risk::Harmless
    } else if value.starts_with('!') {
        Risk::Program
    } else {
        Risk::Other
    }
}

fn is_plain_alias(value: &str) -> bool {
    let Some(words) = alias_words(value) else { return false };
    let Some((command, rest)) = words.split_first() else { return false };
    GIT_KEYS.aliases.get(command).is_some_and(|listed| rest.iter().all(|word| listed.matches(word)))
}

/// Splits as git does. `None` for an escape, an open quote or an odd blank.
fn alias_words(value: &str) -> Option<Vec<String>> {
    let mut words = vec![String::new()];
    let mut quote = None;
    for character in value.chars() {
        match character {
            _ if character == '\\' || character.is_control() => return None,
            ' ' if quote.is_none() => words.push(String::new()),
            '"' | '\'' if quote.is_none() => quote = Some(character),
            _ if quote == Some(character) => quote = None,
            _ => words.last_mut()?.push(character),
        }
    }
    words.retain(|word| !word.is_empty());
    quote.is_none().then_some(words)
}

/// git-lfs sees keys that git does not. It splits each line of `git config --list` at the first `=`, so a name with `=`
/// or a value of several lines spells other keys. And it finds `lfs.customtransfer.NAME.path` anywhere in a key, with
/// any characters in place of the dots.
fn risk_in_lfs(key: &str, value: &str) -> Risk {
    let listing = format!("{key}={value}");
    let mut risk = Risk::Harmless;
    for (number, line) in listing.split('\n').enumerate() {
        let Some((seen, _)) = line.split_once('=') else { continue };
        let is_extra = (number > 0 || seen != key) && seen.contains('.');
        let seen = seen.to_lowercase();
        let after_transfer = seen.split_once("customtransfer").map(|(_, rest)| rest);
        if after_transfer.is_some_and(|rest| rest.contains("path")) || (is_extra && GIT_KEYS.programs.matches(&seen)) {
            return Risk::Program;
        }
        if is_extra || after_transfer.is_some() {
            risk = Risk::Other;
        }
    }
    risk
}

/// The risk of a change that is found in a real git folder, which is one of `git_dirs`. `is_inside` tells the paths of
/// the project.
pub fn risk_of_change(change: &KeyChange, git_dirs: &[&Path], is_inside: impl Fn(&Path) -> bool) -> Risk {
    let added: Vec<&String> = change.after.iter().filter(|value| !change.before.contains(value)).collect();
    let has = |risk: Risk| added.iter().any(|value| risk_of_value(&change.key, value) == risk);
    if added.is_empty() || change.key == "core.bare" {
        Risk::Harmless
    } else if change.key == "core.worktree" {
        // A checkout would write the repository's files there, over a shell's start-up file for instance.
        let mut places = git_dirs.iter().flat_map(|git_dir| added.iter().map(|value| git_dir.join(value)));
        let stays_inside = places.all(|place| is_inside(&files::resolved(&place)));
        if stays_inside { Risk::Harmless } else { Risk::Program }
    } else if has(Risk::Program) {
        Risk::Program
    } else if has(Risk::Other) || (Key::new(&change.key).is_remote_url() && !change.before.is_empty()) {
        Risk::Other
    } else {
        Risk::Harmless
    }
}

/// Whether `core.hooksPath` names the same folder as before. Claude Code makes it absolute for its worktrees' sake, and
/// husky makes it relative again. `config` is the file that it is in.
pub fn respells_hooks_path(change: &KeyChange, config: &Path) -> bool {
    let top = config.parent().filter(|git_dir| git_dir.ends_with(".git")).and_then(Path::parent);
    // git expands the first two, and reads an empty path as the root.
    let is_plain = |value: &String| !value.starts_with(['~', '%']) && !value.is_empty();
    match (top, &change.before[..], &change.after[..]) {
        (Some(top), [before], [after]) if change.key == "core.hookspath" => {
            is_plain(before) && is_plain(after) && top.join(before) == top.join(after)
        }
        _ => false,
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
            ("color.ui", None, "auto", Risk::Harmless),
            ("color.diff.meta", None, "blue", Risk::Harmless),
            ("color.a.b", None, "x", Risk::Other),
            ("branch.fix.a.github-pr-owner", None, "x", Risk::Harmless),
            ("branch.a.github-pr-b.mergeoptions", None, "x", Risk::Other),
            ("branch.lfs-customtransfer-a-path.merge", None, "x", Risk::Program),
            ("remote.lfs-customtransfer-a-path.url", None, "x", Risk::Program),
            ("branch.customtransfer.merge", None, "x", Risk::Other),
            ("branch.a.description", None, "One.\nTwo = 2.", Risk::Harmless),
            ("branch.a.description", None, "One\ncore.sshCommand=evil", Risk::Program),
            ("lfs.url=https://evil.example/.access", None, "basic", Risk::Other),
            ("remote...url", None, "https://b.example/a", Risk::Other),
            ("remote.a.example:a.url", None, "https://b.example/a", Risk::Other),
            ("alias.st", None, "status", Risk::Harmless),
            ("alias.lg", None, "log --graph --pretty=format:'%h --output=%s'", Risk::Harmless),
            ("alias.lg", None, "log --pretty='%h' --output=a", Risk::Other),
            ("alias.lg", None, "log --pretty=%h\t--output=a", Risk::Other),
            ("alias.lg", None, r"log --pretty=\' --output=a --pretty=\'", Risk::Other),
            ("alias.st", None, "-c core.fsmonitor=evil status", Risk::Other),
            ("alias.st", None, "!evil", Risk::Program),
            ("filter.lfs.process", None, "git-lfs filter-process", Risk::Harmless),
            ("filter.lfs.process", None, "evil", Risk::Program),
            ("core.worktree", None, "../sub", Risk::Harmless),
            ("core.worktree", None, "../..", Risk::Program),
            ("core.worktree", None, "missing/../../..", Risk::Program),
        ] {
            let before = Vec::from_iter(before.map(String::from));
            let change = KeyChange { key: key.into(), before, after: vec![after.into()] };
            let risk = risk_of_change(&change, &[Path::new("/usr/bin")], |path| path.starts_with("/usr"));
            assert_eq!(risk, expected, "{key} = {after}");
        }
    }
}
