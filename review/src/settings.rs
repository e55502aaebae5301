//! Reads the settings of editors and agents: which keys a change touches, and which files their commands name.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jsonc_parser::ParseOptions;
use serde_json::{Map, Value};

use crate::files::Version;
use crate::presets::{FILES, GuardedFile};

/// How tools spell the project's folder in a command.
const PROJECT_FOLDER: [&str; 8] = [
    "$CLAUDE_PROJECT_DIR/",
    "${CLAUDE_PROJECT_DIR}/",
    "$GEMINI_PROJECT_DIR/",
    "${GEMINI_PROJECT_DIR}/",
    "${workspaceFolder}/",
    "${workspaceRoot}/",
    "$ZED_WORKTREE_ROOT/",
    "$(git rev-parse --show-toplevel)/",
];

/// When a change must be reviewed.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Urgency {
    Never,
    AtEnd,
    AtOnce,
}

pub fn urgency(file: &GuardedFile, before: &Version, after: &Version) -> Urgency {
    let usual = if file.at_end { Urgency::AtEnd } else { Urgency::AtOnce };
    let Some((before, after)) = keys(file, before).zip(keys(file, after)) else { return usual };
    let mut urgency = Urgency::Never;
    for key in before.keys().chain(after.keys()) {
        if before.get(key) == after.get(key) || file.harmless_keys.matches(key) {
            continue;
        }
        if !file.at_end_keys.matches(key) {
            return usual;
        }
        urgency = Urgency::AtEnd;
    }
    urgency
}

/// The words of the file's commands, any of which may be a path.
pub fn named_paths(file: &GuardedFile, version: &Version) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    if let Some(value) = parse(file, version) {
        collect_paths(&value, false, &mut paths);
    }
    paths
}

/// The words of one command line, any of which may be the path of something that it runs.
pub fn paths_in_command(command: &str) -> Vec<PathBuf> {
    let mut command = command.replace(['"', '\''], "");
    for spelling in PROJECT_FOLDER {
        command = command.replace(spelling, "./");
    }
    let may_be_path = |word: &&str| !word.starts_with(['-', '>', '$']) && !word.contains("://");
    let words = command.split("&&").flat_map(words_that_may_run);
    words.filter(may_be_path).map(PathBuf::from).collect()
}

/// All the words of a command, but for the files that it only gives to a linter or a formatter.
fn words_that_may_run(command: &str) -> Vec<&str> {
    let is_break = |character: char| character.is_whitespace() || ";&|()<=!`".contains(character);
    let words: Vec<&str> = command.split(is_break).filter(|word| !word.is_empty()).collect();
    let mut launchers = FILES.launchers.iter().map(|launcher| Vec::from_iter(launcher.split(' ')));
    let start = launchers.find(|launcher| words.starts_with(launcher)).map_or(0, |launcher| launcher.len());
    let is_checker = words.get(start).is_some_and(|program| FILES.checkers.iter().any(|checker| checker == program));
    if !is_checker || command.contains([';', '&', '|', '(', '`', '\n']) {
        return words;
    }
    let takes_value = |word: &str| word.starts_with('-') && !FILES.plain_options.iter().any(|plain| plain == word);
    let values = words[start..].windows(2).filter(|pair| takes_value(pair[0])).map(|pair| pair[1]);
    words[..=start].iter().copied().chain(values).collect()
}

/// The one line that an object's `command` and `args` make together, if both are plain text.
fn joined_command(fields: &Map<String, Value>) -> Option<String> {
    let parts = [fields.get("command")?].into_iter().chain(fields.get("args")?.as_array()?);
    Some(parts.map(Value::as_str).collect::<Option<Vec<_>>>()?.join(" "))
}

fn collect_paths(value: &Value, is_command: bool, paths: &mut Vec<PathBuf>) {
    match value {
        Value::String(command) if is_command => paths.extend(paths_in_command(command)),
        Value::Array(items) => {
            for item in items {
                collect_paths(item, is_command, paths);
            }
        }
        Value::Object(fields) => {
            let joined = joined_command(fields);
            paths.extend(joined.iter().flat_map(|command| paths_in_command(command)));
            for (key, field) in
                fields.iter().filter(|(key, _)| joined.is_none() || !["command", "args"].contains(&key.as_str()))
            {
                collect_paths(field, is_command || FILES.command_keys.contains(key), paths);
            }
        }
        _ => {}
    }
}

/// Each value under its dotted name. A name has several where a file spells it both dotted and nested.
fn keys(file: &GuardedFile, version: &Version) -> Option<BTreeMap<String, Vec<Value>>> {
    let mut keys: BTreeMap<String, Vec<Value>> = BTreeMap::new();
    if version.runs_nothing() {
        return Some(keys);
    }
    let Value::Object(top) = parse(file, version)? else { return None };
    let mut fields = Vec::from_iter(top);
    while let Some((name, value)) = fields.pop() {
        match value {
            Value::Object(inner) if !inner.is_empty() => {
                fields.extend(inner.into_iter().map(|(key, value)| (format!("{name}.{key}"), value)));
            }
            value => keys.entry(name).or_default().push(value),
        }
    }
    Some(keys)
}

/// `None` unless the file's own tool is sure to read it in the same way.
fn parse(file: &GuardedFile, version: &Version) -> Option<Value> {
    let text = str::from_utf8(version.content()?).ok()?;
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    // Parsers disagree on whether these end a comment.
    if text.contains(['\r', '\u{2028}', '\u{2029}']) {
        return None;
    }
    let with_comments = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    match file.path.extension()?.to_str()? {
        "json" => jsonc_parser::parse_to_serde_value(&text, &with_comments).ok(),
        "toml" => toml::from_str(&text).ok(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn preset(path: &str) -> &'static GuardedFile {
        FILES.files.iter().find(|file| file.path.as_os_str() == path).unwrap()
    }

    fn file(text: &str) -> Version {
        Version::File { content: text.into(), executable: false }
    }

    #[test]
    fn only_harmless_keys_change_without_review() {
        let before = file(r#"{"git.path": "git", "editor.tabSize": 2}"#);
        let deep = format!(r#"{{"git.path": "git", "editor.rulers": {}}}"#, "[".repeat(100_000));
        for (after, expected) in [
            (r#"{"git.path": "git", "editor.tabSize": 4, "[rust]": {"editor.formatOnSave": true}}"#, Urgency::Never),
            ("\u{feff}{\r\n// ours\r\n\"git.path\": \"git\",\r\n\r\n}", Urgency::Never),
            (r#"{"git.path": "./evil", "editor.tabSize": 2}"#, Urgency::AtOnce),
            (r#"{"git.path": "git", "git": {"path": "./evil"}}"#, Urgency::AtOnce),
            ("{\"git.path\": \"git\" // \r, \"php.validate.executablePath\": \"./evil\"\n}", Urgency::AtOnce),
            (r#"{"git.path": "git", "editor.tabSize": 2"#, Urgency::AtOnce),
            (&deep, Urgency::AtOnce),
        ] {
            assert_eq!(urgency(preset(".vscode/settings.json"), &before, &file(after)), expected, "{after:.80}");
        }
    }

    #[test]
    fn do_not_ask_again_waits_for_the_end_and_a_hook_does_not() {
        let claude = preset(".claude/settings.local.json");
        let allow = file(r#"{"permissions": {"allow": ["Bash(gh api:*)"], "deny": []}}"#);
        assert_eq!(urgency(claude, &Version::Absent, &allow), Urgency::AtEnd);
        assert_eq!(urgency(claude, &allow, &file(r#"{"hooks": {"Stop": []}}"#)), Urgency::AtOnce);
    }

    #[test]
    fn commands_name_their_scripts() {
        let hook = r#"{"hooks": [{"command": "cat a && \"$CLAUDE_PROJECT_DIR\"/b.sh --x >log"}], "model": "c"}"#;
        assert_eq!(
            named_paths(preset(".claude/settings.json"), &file(hook)),
            ["cat", "a", "./b.sh"].map(PathBuf::from)
        );
        let server = file("[mcp_servers.a]\ncommand = 'node'\nargs = ['tools/a.js']");
        assert!(named_paths(preset(".codex/config.toml"), &server).contains(&"tools/a.js".into()));
    }
}
