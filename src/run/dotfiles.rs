//! Finds the dotfiles that a session gets without their tokens.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::layout::Layout;
use super::presets::HOME;
use crate::paths::is_within;
use crate::project_secrets::read_file;

/// A file that the presets do not name is read only up to this size. A larger one is a tool's code or data.
const MAX_UNKNOWN_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Shell,
    Other,
}

/// The files that the presets name, those at the top of home, and those that a shell's files name in turn.
pub fn find(layout: &Layout) -> BTreeMap<PathBuf, Syntax> {
    let mut pending = Vec::new();
    for name in &HOME.filtered {
        let is_shell = name.contains("sh") || name.ends_with("profile");
        let places = if name.contains('*') { layout.all_places(name) } else { layout.places(name) };
        pending.extend(places.into_iter().map(|path| (path, if is_shell { Syntax::Shell } else { Syntax::Other })));
    }
    let mut found = BTreeMap::new();
    while let Some((path, syntax)) = pending.pop() {
        if found.get(&path).is_some_and(|known| *known == syntax || *known == Syntax::Shell) {
            continue;
        }
        if syntax == Syntax::Shell {
            pending.extend(named_in_script(layout, &read_file(&path).unwrap_or_default()));
        }
        found.insert(path, syntax);
    }
    for entry in fs::read_dir(&layout.home).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(b".") && is_plain_dotfile(layout, &entry.path()) {
            found.entry(entry.path()).or_insert(Syntax::Other);
        }
    }
    found
}

/// Such as `~/.secrets` in `source ~/.secrets`, or the file in `export TOKEN=$(cat ~/.config/token)`.
fn named_in_script(layout: &Layout, script: &str) -> Vec<(PathBuf, Syntax)> {
    let mut named = Vec::new();
    for line in script.lines().filter(|line| line.contains('/') && !line.trim_start().starts_with('#')) {
        let line = line.replace(['"', '\''], "");
        let words: Vec<&str> = line.split(|next: char| next.is_whitespace() || ";=()<`&|".contains(next)).collect();
        let is_sourced = words.iter().any(|word| matches!(*word, "source" | "." | "for"));
        let patterns = words.iter().filter_map(|word| expand_start(layout, word)).flat_map(expand_braces);
        for pattern in patterns.filter(|pattern| !pattern.contains("**") && is_in_dot_entry(layout, pattern.as_ref())) {
            let paths = glob::glob(&pattern).into_iter().flatten().flatten().map(|path| layout.resolve(&path));
            let syntax = if is_sourced { Syntax::Shell } else { Syntax::Other };
            named.extend(paths.filter(|path| is_plain_dotfile(layout, path)).map(|path| (path, syntax)));
        }
    }
    named
}

/// A word that begins with `~/` or a variable, with that replaced.
fn expand_start(layout: &Layout, word: &str) -> Option<String> {
    let (start, rest) = word.split_once('/')?;
    let folder = match start.strip_prefix('$').map(|name| name.trim_matches(['{', '}'])) {
        None if start == "~" => layout.home.clone(),
        Some("HOME") => layout.home.clone(),
        Some(name) if !name.is_empty() => std::env::var_os(name)?.into(),
        _ => return None,
    };
    Some(format!("{}/{rest}", folder.to_str()?))
}

/// `a` and `b` for `{a,b}`.
fn expand_braces(word: String) -> Vec<String> {
    let parts = word.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)));
    match parts {
        Some((before, (choices, after))) => choices.split(',').map(|choice| [before, choice, after].concat()).collect(),
        None => vec![word],
    }
}

/// The rest of home is hidden, or is the project.
fn is_in_dot_entry(layout: &Layout, path: &Path) -> bool {
    let is_dotted = |relative: &Path| relative.as_os_str().as_encoded_bytes().starts_with(b".");
    path.strip_prefix(&layout.home).is_ok_and(is_dotted) && !is_within(path, &layout.stalled)
}

/// A small file for which the presets have no other plan, as they have for a secret store or an agent's settings.
fn is_plain_dotfile(layout: &Layout, path: &Path) -> bool {
    let relative = path.strip_prefix(&layout.home).unwrap_or(path);
    let covers = |name: &String| match name.split_once('*') {
        Some((start, _)) => relative.as_os_str().as_encoded_bytes().starts_with(start.as_bytes()),
        None => relative.starts_with(name),
    };
    !is_within(path, &layout.stalled)
        && fs::metadata(path).is_ok_and(|about| about.is_file() && about.len() <= MAX_UNKNOWN_BYTES)
        && !layout.project().is_some_and(|project| path.starts_with(project))
        && !HOME.agents.values().flat_map(|agent| &agent.settings).chain(&HOME.secret_stores).any(covers)
}
