//! Which files are guarded, and which of their keys are harmless. The facts are data, under `presets/`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;
use serde::de::DeserializeOwned;

pub static FILES: LazyLock<Files> = LazyLock::new(|| load(include_str!("../presets/files.yaml")));
pub static GIT_KEYS: LazyLock<GitKeys> = LazyLock::new(|| load(include_str!("../presets/git.yaml")));
pub static HUSKY: LazyLock<Husky> = LazyLock::new(|| load(include_str!("../presets/husky.yaml")));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Files {
    pub files: Vec<GuardedFile>,
    pub command_keys: Vec<String>,
    pub script_extensions: Vec<String>,
    pub readers: Readers,
    pub package_folders: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Readers {
    pub programs: Patterns,
    pub plain_options: Patterns,
    pub launchers: Vec<String>,
    pub folders: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GuardedFile {
    pub path: PathBuf,
    pub at_end: bool,
    pub harmless_keys: Patterns,
    pub safe_values: BTreeMap<String, Vec<serde_json::Value>>,
    pub except_keys: Patterns,
    pub at_end_keys: Patterns,
    pub automatic_at: Option<String>,
    pub trust_records: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GitKeys {
    pub harmless: Patterns,
    pub programs: Patterns,
    pub harmless_values: BTreeMap<String, Vec<String>>,
    pub aliases: BTreeMap<String, Patterns>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Husky {
    pub files: BTreeMap<String, Vec<String>>,
    pub hooks: Vec<String>,
}

/// Names of keys, in which `*` stands for any text.
#[derive(Default, Deserialize)]
pub struct Patterns(pub Vec<String>);

/// Where, under home, the tools that ask before they run a changed file keep their answers.
pub fn trust_records() -> impl Iterator<Item = &'static str> {
    FILES.files.iter().flat_map(|file| &file.trust_records).map(String::as_str)
}

/// Whether a path, relative to its project, lies in a folder of fetched packages.
pub fn is_in_package(relative: &Path) -> bool {
    relative.iter().any(|part| FILES.package_folders.iter().any(|name| part == name.as_str()))
}

/// The end of a path, from where a listed file or folder begins in it. The path is relative to its project.
pub fn listed_part(relative: &Path) -> Option<&Path> {
    let folder = relative.ancestors().find_map(|part| {
        let file = FILES.files.iter().find(|file| part.ends_with(&file.path))?;
        part.ancestors().nth(file.path.iter().count())
    })?;
    relative.strip_prefix(folder).ok().filter(|_| !is_in_package(relative))
}

impl GuardedFile {
    /// The entry of a project's folder under which it lies, such as `.vscode`.
    pub fn first_name(&self) -> &OsStr {
        self.path.iter().next().unwrap_or_default()
    }
}

impl Patterns {
    pub fn matches(&self, key: &str) -> bool {
        self.0.iter().any(|pattern| matches(pattern, key))
    }
}

pub fn matches(pattern: &str, key: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == key };
    let Some(key) = key.strip_prefix(start) else { return false };
    match rest.split_once('*') {
        None => key.ends_with(rest),
        Some((middle, _)) => key.find(middle).is_some_and(|at| matches(rest, &key[at..])),
    }
}

fn load<T: DeserializeOwned>(yaml: &str) -> T {
    serde_yaml::from_str(yaml).expect("a test loads every preset")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text() {
        assert!(matches("branch.*.merge", "branch.fix.a.merge"));
        assert!(matches("branch.*.github-pr-*", "branch.a.github-pr-owner"));
        assert!(!matches("branch.*.merge", "branch.merge"));
        assert!(!matches("branch.*.merge", "branch.a.mergeoptions"));
    }

    #[test]
    fn no_key_that_starts_a_program_is_harmless() {
        for pattern in &GIT_KEYS.programs.0 {
            assert!(!GIT_KEYS.harmless.matches(&pattern.replace('*', "x")), "{pattern}");
        }
        assert!(trust_records().any(|record| record.contains("direnv")));
    }
}
