//! `scan`: the credentials that an agent could reach today. No value is ever printed.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use garita_policy::presets::SERVICES;
use garita_policy::{sensitive, text};
use serde::Serialize;

use crate::cli::Format;
use crate::console::{self, BAD, BOLD, DIM, GOOD, say};
use crate::findings::{self, Obstacle, Token};
use crate::paths::is_within;
use crate::project_secrets::{project_files, read_file};
use crate::run::{self, BrokeredKeys, Layout};

const PROJECT_DEPTH: usize = 3;
const SETTINGS_BYTES: u64 = 64 << 10;
/// Under home, beside the agents' own files and those that sessions get filtered.
const HOME_FILES: [&str; 12] = [
    ".env",
    ".config/gh/hosts.yml",
    ".config/glab-cli/config.yml",
    ".aws/credentials",
    ".netrc",
    ".git-credentials",
    ".config/git/credentials",
    ".docker/config.json",
    ".kube/config",
    ".pypirc",
    ".cargo/credentials.toml",
    ".cursor/mcp.json",
];
const LOGS_IN: &str = "logs in to every server that accepts it";

#[derive(Serialize)]
struct Exposure {
    place: String,
    name: String,
    can: String,
    #[serde(rename = "hidden_by_run", serialize_with = "serialize_is_hidden")]
    visibility: Visibility,
    fix: String,
}

/// Which confined sessions can read it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Visibility {
    None,
    OwnAgent,
    All,
}

pub fn scan(format: Format) -> Result<()> {
    let layout = Layout::anywhere()?;
    let found = console::working("Scanning", || {
        let mut found = in_environment();
        let brokered = BrokeredKeys::find(&layout);
        let mut all_files =
            BTreeMap::from_iter(tools_settings(&layout).into_iter().map(|path| (path, Visibility::All)));
        all_files.extend(files(&layout));
        for (path, visibility) in all_files {
            found.extend(in_file(&layout, &path, visibility, &brokered));
        }
        found.extend(ssh_keys(&layout));
        found.extend(ssh_agent(&layout));
        found
    });
    if format.json {
        return Ok(console::json_lines(&found)?);
    }
    if found.is_empty() {
        return Ok(say!("No credential was found in the environment, your home folder or this folder.")?);
    }
    for exposure in &found {
        print(exposure)?;
    }
    let exposed = found.iter().filter(|exposure| exposure.visibility != Visibility::None).count();
    Ok(say!("\nFound {}. An unconfined agent reaches all of them, and a confined one up to {exposed}.", found.len())?)
}

fn print(exposure: &Exposure) -> Result<()> {
    let state = match exposure.visibility {
        Visibility::None => format!("{GOOD}hidden by `garita run`{GOOD:#}"),
        Visibility::OwnAgent => format!("{BAD}hidden by `garita run`, but not from its own agent{BAD:#}"),
        Visibility::All => format!("{BAD}NOT hidden by `garita run`{BAD:#}"),
    };
    say!("{BOLD}{}{BOLD:#}  {}", text::visible(&exposure.place), text::visible(&exposure.name))?;
    say!("  {}; {state}", text::visible(&exposure.can))?;
    Ok(say!("  {DIM}{}{DIM:#}", text::visible(&exposure.fix))?)
}

fn serialize_is_hidden<S: serde::Serializer>(visibility: &Visibility, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bool(*visibility == Visibility::None)
}

fn in_environment() -> Vec<Exposure> {
    let mut found = Vec::new();
    for (name, value) in run::inherited().filter(|(name, value)| sensitive::is_credential(name, value)) {
        let service = findings::service_of(&name, &value);
        let fix = match service {
            Some("aws") => "echo \"$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY\" | garita add aws".into(),
            Some(service) if !SERVICES[service].hosts.is_empty() => format!("printenv {name} | garita add {service}"),
            _ => format!("printenv {name} | garita add NAME --host HOST --env {name}"),
        };
        let visibility = if run::is_removed(&name, &value) { Visibility::None } else { Visibility::All };
        found.push(Exposure { place: "environment".into(), name, can: power(service, ""), visibility, fix });
    }
    found
}

/// The files to look into. Where two lists hold one, the later knows better who sees it.
pub(super) fn files(layout: &Layout) -> BTreeMap<PathBuf, Visibility> {
    let mut files = BTreeMap::new();
    if !layout.home.starts_with(&layout.workdir) {
        for path in project_files(&layout.workdir, PROJECT_DEPTH) {
            files.insert(path, Visibility::All);
        }
    }
    let stores = layout.secret_stores();
    for path in HOME_FILES.iter().flat_map(|name| layout.places(name)) {
        let is_hidden = stores.iter().any(|store| path.starts_with(store));
        files.insert(path, if is_hidden { Visibility::None } else { Visibility::All });
    }
    for path in run::dotfiles::find(layout).into_keys() {
        files.insert(path, Visibility::None);
    }
    for path in layout.agent_key_files() {
        files.insert(path, Visibility::OwnAgent);
    }
    files
}

/// The small files of the tools that no list knows: those in a dot folder, or in a folder of `~/.config`.
fn tools_settings(layout: &Layout) -> Vec<PathBuf> {
    let passed_over = [layout.secret_stores(), layout.caches(), layout.agents_settings()].concat();
    let mut files = Vec::from_iter([".*/*", ".config/*/*"].iter().flat_map(|pattern| layout.all_places(pattern)));
    files.retain(|file| {
        let is_small = fs::metadata(file).is_ok_and(|about| about.is_file() && about.len() <= SETTINGS_BYTES);
        is_small
            && !is_within(file, &passed_over)
            && file.starts_with(&layout.home)
            && file.parent() != Some(&layout.home)
    });
    files
}

fn in_file(layout: &Layout, path: &Path, visibility: Visibility, brokered: &BrokeredKeys) -> Vec<Exposure> {
    let content = read_file(path).unwrap_or_default();
    let shown = shown(layout, path);
    let line_starts: Vec<usize> = content.match_indices('\n').map(|(at, _)| at + 1).collect();
    let mut found = Vec::new();
    for token in findings::tokens(&content) {
        let is_brokered = visibility == Visibility::OwnAgent && brokered.contains(&token.secret);
        for place in &token.places {
            let line = 1 + line_starts.partition_point(|start| *start <= place.span.start);
            let exposure = Exposure {
                place: format!("{shown}:{line}"),
                name: place.label.clone(),
                can: power_of_token(&token, &shown),
                visibility: if is_brokered { Visibility::None } else { visibility },
                fix: fix_for(&token, &shown, visibility, is_brokered),
            };
            found.push((place.span.start, exposure));
        }
    }
    // Gemini CLI encrypts its store, with a key that any of the user's programs can work out.
    if found.is_empty() && visibility == Visibility::OwnAgent && is_ciphertext(&content) {
        let fix = if brokered.has_one_in(path) {
            "leave it here: a confined session gets a placeholder for the API key, and sees only any other keys".into()
        } else {
            "keep the key in the vault instead, with `garita add`".into()
        };
        return vec![Exposure { place: shown, name: "encrypted keys".into(), can: power(None, ""), visibility, fix }];
    }
    found.sort_by_key(|(start, _)| *start);
    found.into_iter().map(|(_, exposure)| exposure).collect()
}

fn is_ciphertext(content: &str) -> bool {
    content.len() > 64 && content.trim().bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b':')
}

fn fix_for(token: &Token, file: &str, visibility: Visibility, is_brokered: bool) -> String {
    if is_brokered {
        return "leave it here: a confined session gets a placeholder, unless `agent_logins` is `shared`".into();
    }
    match token.obstacle {
        Some(Obstacle::Renewed) => "this is a login that its program renews; `garita import` leaves it alone".into(),
        Some(Obstacle::NotPlain) if visibility == Visibility::All => {
            "`garita import` cannot take this one; the policy's `sandbox.hidden` can hide the file".into()
        }
        Some(Obstacle::NotPlain) => "`garita import` cannot take this one".into(),
        _ => format!("garita import {file}"),
    }
}

pub(super) fn ssh_key_files(layout: &Layout) -> Vec<PathBuf> {
    let entries = fs::read_dir(layout.home.join(".ssh")).into_iter().flatten().flatten();
    let mut files: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    files.retain(|file| read_file(file).is_some_and(|content| is_private_key(&content)));
    files.sort();
    files
}

pub(super) fn is_private_key(content: &str) -> bool {
    content.contains("PRIVATE KEY-----")
}

fn ssh_keys(layout: &Layout) -> Vec<Exposure> {
    let mut found = Vec::new();
    for file in ssh_key_files(layout) {
        let place = shown(layout, &file);
        let fix = format!("garita add NAME --ssh USER@HOST < {place}");
        found.push(Exposure {
            place,
            name: "private key".into(),
            can: LOGS_IN.into(),
            visibility: Visibility::None,
            fix,
        });
    }
    found
}

pub(super) fn has_keys_in_agent(layout: &Layout) -> bool {
    ssh_agent(layout).is_some()
}

fn ssh_agent(layout: &Layout) -> Option<Exposure> {
    std::env::var_os("SSH_AUTH_SOCK")?;
    let listing =
        Command::new(layout.program_outside_project("ssh-add")?).arg("-l").stdin(Stdio::null()).output().ok()?;
    listing.status.success().then(|| Exposure {
        place: "ssh-agent".into(),
        name: format!("{} loaded", String::from_utf8_lossy(&listing.stdout).lines().count()),
        can: LOGS_IN.into(),
        visibility: Visibility::None,
        fix: "garita add NAME --ssh USER@HOST --generate".into(),
    })
}

fn power_of_token(token: &Token, file: &str) -> String {
    match token.target() {
        Some(target) => format!("acts as you at {}", target.authority(443)),
        // A token for an unknown host may be for a private installation of its service.
        None if token.obstacle == Some(Obstacle::UnknownHost) => power(None, file),
        None => power(token.service, file),
    }
}

/// What its holder can do.
fn power(service: Option<&str>, file: &str) -> String {
    match service {
        Some(service) => format!("acts as you at {}", SERVICES[service].title),
        None if file.contains(".docker") => "pushes and pulls images as you".into(),
        None if file.contains(".kube") => "acts as you in the cluster".into(),
        None if file.contains("git") => "pushes and fetches as you".into(),
        None => "does whatever its issuer allows".into(),
    }
}

/// The path as it can be typed into a shell.
pub(super) fn shown(layout: &Layout, path: &Path) -> String {
    let is_in_project = !layout.home.starts_with(&layout.workdir);
    if is_in_project && let Ok(relative) = path.strip_prefix(&layout.workdir) {
        return quoted_if_needed(relative);
    }
    match path.strip_prefix(&layout.home) {
        Ok(relative) => format!("~/{}", quoted_if_needed(relative)),
        Err(_) => quoted_if_needed(path),
    }
}

fn quoted_if_needed(path: &Path) -> String {
    let path = path.to_string_lossy();
    let is_plain = path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte));
    if is_plain { path.into() } else { console::shell_quoted(&path) }
}
