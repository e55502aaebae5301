//! The files of a project that often hold credentials.

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use crate::console;
use crate::findings::{Obstacle, tokens};

const FILE_BYTES: u64 = 16 << 20;
/// Beside `.env` and its like.
const KNOWN_FILES: [&str; 8] = [
    ".npmrc",
    ".mcp.json",
    ".git/config",
    ".claude/settings.local.json",
    ".codex/config.toml",
    ".cursor/mcp.json",
    ".vscode/mcp.json",
    ".gemini/settings.json",
];
const SKIPPED_FOLDERS: [&str; 3] = ["node_modules", "target", "vendor"];
/// Enough for a monorepo's `apps/api/.env`.
const NEAREST_DEPTH: usize = 2;
const NEAREST_FOLDERS: usize = 200;
const NEAREST_ENTRIES: usize = 1000;
const TEMPLATE_WORDS: [&str; 3] = ["example", "sample", "template"];

/// For `run`, which looks only at the top of the project so that a launch stays quick.
pub fn warn_of_project(workdir: &Path, hidden: &[PathBuf]) {
    for file in project_files(workdir, 0) {
        let is_hidden = hidden.iter().any(|hidden| file.starts_with(hidden));
        if !is_hidden && read_file(&file).is_some_and(|content| is_worth_importing(&content)) {
            let name = file.strip_prefix(workdir).unwrap_or(&file).to_string_lossy();
            let name = garita_policy::text::visible(&name);
            console::tell(format!(
                "{name} seems to hold a live token, which the agent can read; `garita import {name}` moves it to the vault"
            ));
        }
    }
}

fn is_worth_importing(content: &str) -> bool {
    // The person has been asked about what an import left beside its placeholders.
    let was_imported =
        content.split("garita").skip(1).any(|rest| rest.bytes().take_while(u8::is_ascii_hexdigit).count() >= 10);
    tokens(content).iter().any(|token| match token.obstacle {
        None => true,
        Some(Obstacle::UnknownHost | Obstacle::UnknownPlace) => !was_imported,
        Some(Obstacle::NotPlain | Obstacle::Renewed) => false,
    })
}

/// The files in this folder, and in its subfolders down to `depth`.
pub fn project_files(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let mut files: Vec<PathBuf> =
        KNOWN_FILES.iter().map(|name| folder.join(name)).filter(|file| file.is_file()).collect();
    for entry in entries(folder) {
        match entry {
            Entry::Folder(path) if depth > 0 => files.extend(project_files(&path, depth - 1)),
            Entry::EnvFile(path) => files.push(path),
            _ => {}
        }
    }
    files.sort();
    files
}

/// The env files in and below these folders, as far as they can be found without holding a launch up.
pub fn nearest_env_files(folders: &[&Path]) -> BTreeSet<PathBuf> {
    let mut files = BTreeSet::new();
    let mut due = VecDeque::from_iter(folders.iter().map(|folder| (folder.to_path_buf(), NEAREST_DEPTH)));
    for _ in 0..NEAREST_FOLDERS {
        let Some((folder, depth)) = due.pop_front() else { break };
        for entry in entries(&folder).take(NEAREST_ENTRIES) {
            match entry {
                Entry::Folder(path) if depth > 0 => due.push_back((path, depth - 1)),
                Entry::EnvFile(path) => {
                    files.insert(path);
                }
                _ => {}
            }
        }
    }
    files
}

enum Entry {
    /// One that is worth searching.
    Folder(PathBuf),
    EnvFile(PathBuf),
    Other,
}

fn entries(folder: &Path) -> impl Iterator<Item = Entry> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            true if is_searched(&name) => Entry::Folder(entry.path()),
            false if is_env_file(&name) => Entry::EnvFile(entry.path()),
            _ => Entry::Other,
        }
    })
}

fn is_searched(folder_name: &str) -> bool {
    !folder_name.starts_with('.') && !SKIPPED_FOLDERS.contains(&folder_name)
}

fn is_env_file(name: &str) -> bool {
    (name.starts_with(".env") || name.ends_with(".env")) && !TEMPLATE_WORDS.iter().any(|word| name.contains(word))
}

/// The text of a regular file. A FIFO, such as 1Password puts in place of a `.env`, would block.
pub fn read_file(file: &Path) -> Option<String> {
    let metadata = fs::metadata(file).ok()?;
    if !metadata.is_file() || metadata.len() > FILE_BYTES {
        return None;
    }
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).into())
}
