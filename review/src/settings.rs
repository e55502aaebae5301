//! Reads the settings of editors and agents: which keys a change touches, and which files their commands name.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use serde_json::{Map, Value};

use crate::command_line::paths_in_command;
use crate::files::Version;
use crate::jetbrains;
use crate::presets::{FILES, GuardedFile};

/// When a change must be reviewed.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Urgency {
    Never,
    AtEnd,
    AtOnce,
}

pub fn urgency(file: &GuardedFile, before: &Version, after: &Version) -> Urgency {
    let usual = if file.at_end { Urgency::AtEnd } else { Urgency::AtOnce };
    match keys_to_review(file, before, after) {
        Some(keys) if keys.is_empty() => Urgency::Never,
        Some(keys) if keys.iter().all(|key| file.at_end_keys.matches(key)) => Urgency::AtEnd,
        _ => usual,
    }
}

/// The changed keys that are not harmless, if the file is of a kind that has harmless ones.
pub fn keys_in_question(path: &Path, before: &Version, after: &Version) -> BTreeSet<String> {
    let file = FILES.files.iter().find(|file| path.ends_with(&file.path) && !file.harmless_keys.0.is_empty());
    file.and_then(|file| keys_to_review(file, before, after)).unwrap_or_default()
}

/// `None` if either version cannot be read as settings.
fn keys_to_review(file: &GuardedFile, before: &Version, after: &Version) -> Option<BTreeSet<String>> {
    let before = keys(file, before)?;
    let after = keys(file, after)?;
    let changed = before.keys().chain(after.keys()).filter(|key| before.get(*key) != after.get(*key));
    Some(changed.filter(|key| !is_harmless(file, key, after.get(*key))).cloned().collect())
}

/// The words of the file's commands, any of which may be a path.
pub fn named_paths(file: &GuardedFile, version: &Version) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    let Some(mut value) = parse(file, version) else { return paths };
    if let Some(automatic_at) = &file.automatic_at {
        let manual = take_manual_tasks(&mut value, automatic_at);
        collect_paths(&manual, false, &mut paths);
        // A task that starts by itself may start the others.
        if !value.to_string().contains("dependsOn") {
            paths.retain(|path| is_script(path));
        }
    }
    collect_paths(&value, false, &mut paths);
    paths
}

/// Takes out the tasks that only the person starts. VS Code lists tasks under `tasks`, and Zed at the top.
fn take_manual_tasks(value: &mut Value, automatic_at: &str) -> Value {
    let list = if value.is_array() { Some(value) } else { value.get_mut("tasks") };
    let Some(Value::Array(tasks)) = list else { return Value::Null };
    tasks.extract_if(.., |task| task.pointer(automatic_at).is_none_or(|when| when == "default")).collect()
}

fn is_script(path: &Path) -> bool {
    path.extension().is_none_or(|own| FILES.script_extensions.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

fn is_harmless(file: &GuardedFile, key: &str, values: Option<&Vec<Value>>) -> bool {
    // VS Code lets a block such as `[python]` hold the same keys as the top level.
    let in_language = key.strip_prefix('[').and_then(|rest| rest.split_once("]."));
    let key = in_language.map_or(key, |(_, key)| key);
    let has_safe_value = values
        .zip(file.safe_values.get(key))
        .is_some_and(|(values, safe)| values.iter().all(|value| safe.iter().any(|safe| is_within(value, safe))));
    key.is_empty() || has_safe_value || (file.harmless_keys.matches(key) && !file.except_keys.matches(key))
}

/// Any part of a safe list is safe.
fn is_within(value: &Value, safe: &Value) -> bool {
    match (value, safe) {
        (Value::Array(items), Value::Array(safe)) => items.iter().all(|item| safe.contains(item)),
        _ => value == safe,
    }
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
            if let Some(line) = command_with_arguments(fields).filter(|_| !is_command) {
                paths.extend(paths_in_command(&line));
                for (key, field) in fields.iter().filter(|(key, _)| !matches!(key.as_str(), "command" | "args")) {
                    collect_paths(field, FILES.command_keys.contains(key), paths);
                }
                return;
            }
            for (key, field) in fields {
                collect_paths(field, is_command || FILES.command_keys.contains(key), paths);
            }
        }
        _ => {}
    }
}

/// `command` and `args` as one line, unless a block for one system may give the arguments to another program.
fn command_with_arguments(fields: &Map<String, Value>) -> Option<String> {
    if ["linux", "osx"].iter().any(|system| fields.contains_key(*system)) {
        return None;
    }
    let words = [fields.get("command")?].into_iter().chain(fields.get("args")?.as_array()?);
    Some(words.map(Value::as_str).collect::<Option<Vec<&str>>>()?.join(" "))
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
            // The dot lets a pattern for its entries match it.
            Value::Object(_) => keys.entry(format!("{name}.")).or_default().push(value),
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
        "xml" => jetbrains::parse(&text),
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
    fn a_task_names_source_code_only_if_it_may_start_by_itself() {
        let serve = r#"{"label": "serve", "command": "node a.js"}"#;
        let on_open = r#""runOptions": {"runOn": "folderOpen"}"#;
        for (path, text, is_named) in [
            (".vscode/tasks.json", format!(r#"{{"tasks": [{serve}, {{"command": "x", {on_open}}}]}}"#), false),
            (".vscode/tasks.json", format!(r#"{{"tasks": [{{"command": "node a.js", {on_open}}}]}}"#), true),
            (".vscode/tasks.json", format!(r#"{{"tasks": [{serve}, {{"dependsOn": "serve", {on_open}}}]}}"#), true),
            (".vscode/tasks.json", format!(r#"{{"tasks": [{serve}, {{"dependsOn": "serve"}}]}}"#), false),
            (".zed/tasks.json", format!("[{serve}]"), false),
            (".zed/tasks.json", r#"[{"command": "node a.js", "hooks": ["create_worktree"]}]"#.into(), true),
            (".mcp.json", format!(r#"{{"tasks": [{serve}]}}"#), true),
        ] {
            assert_eq!(named_paths(preset(path), &file(&text)).contains(&"a.js".into()), is_named, "{path}: {text}");
        }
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
