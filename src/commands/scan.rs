//! `scan`: the credentials that an agent could reach today. No value is ever printed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use garita_policy::presets::SERVICES;
use garita_policy::text;
use serde::Serialize;

use crate::cli::Format;
use crate::console::{self, BAD, BOLD, DIM, GOOD, say};
use crate::findings::{self, Setting};
use crate::run::presets::HOME;
use crate::run::{self, Layout};

const FILE_BYTES: usize = 16 << 20;
const PROJECT_DEPTH: usize = 3;
/// Under home, beside the files that sessions get filtered.
const HOME_FILES: &str = ".env .config/gh/hosts.yml .aws/credentials .netrc .git-credentials .config/git/credentials \
    .docker/config.json .kube/config .pypirc .cargo/credentials.toml .claude.json .claude/settings.json .codex/config.toml \
    .gemini/settings.json .cursor/mcp.json";
/// In a project, beside `.env` and its like.
const PROJECT_FILES: &str =
    ".npmrc .mcp.json .git/config .claude/settings.local.json .cursor/mcp.json .vscode/mcp.json .gemini/settings.json";

#[derive(Serialize)]
struct Exposure {
    place: String,
    name: String,
    can: String,
    hidden_by_run: bool,
    fix: String,
}

pub fn scan(format: Format) -> Result<()> {
    let layout = Layout::anywhere()?;
    let found = console::working("Scanning", || {
        [in_environment(), in_files(&layout), ssh_keys(&layout)].into_iter().flatten().collect::<Vec<_>>()
    });
    if format.json {
        return Ok(found.iter().try_for_each(console::json)?);
    }
    for Exposure { place, name, can, hidden_by_run, fix } in &found {
        let state = if *hidden_by_run {
            format!("{GOOD}hidden by `garita run`{GOOD:#}")
        } else {
            format!("{BAD}NOT hidden by `garita run`{BAD:#}")
        };
        say!(
            "{BOLD}{}{BOLD:#}  {}\n  {can}; {state}\n  {DIM}{}{DIM:#}",
            text::visible(place),
            text::visible(name),
            text::visible(fix)
        )?;
    }
    let exposed = found.iter().filter(|exposure| !exposure.hidden_by_run).count();
    match found.len() {
        0 => say!("No credential was found in the environment, your home folder or this folder."),
        count => say!("\nFound {count}. An unconfined agent reaches all of them, and a confined one {exposed}."),
    }?;
    Ok(())
}

/// For `run`, which looks only at the top of the project so that a launch stays quick.
pub fn warn_of_project(workdir: &Path, hidden: &[PathBuf]) {
    for file in project_files(workdir, 0).iter().filter(|file| !hidden.iter().any(|hidden| file.starts_with(hidden))) {
        if read(file).is_some_and(|content| findings::settings(&content).iter().any(Setting::is_credential)) {
            let name = file.strip_prefix(workdir).unwrap_or(file).display();
            console::tell(format!(
                "{name} seems to hold a live token, which the agent can read; `garita import {name}` moves it to the vault"
            ));
        }
    }
}

fn in_environment() -> Vec<Exposure> {
    let variables = run::inherited().filter(|(name, value)| text::is_credential(name, value));
    let exposure = |(name, value): (String, String)| {
        let service = findings::service_of(&name, &value);
        let fix = match service {
            Some("aws") => "echo \"$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY\" | garita add aws".into(),
            Some(service) if !SERVICES[service].hosts.is_empty() => format!("printenv {name} | garita add {service}"),
            _ => format!("printenv {name} | garita add NAME --host HOST --env {name}"),
        };
        Exposure {
            place: "environment".into(),
            can: power(service, ""),
            hidden_by_run: run::is_removed(&name, &value),
            fix,
            name,
        }
    };
    variables.map(exposure).collect()
}

fn in_files(layout: &Layout) -> Vec<Exposure> {
    let stores = layout.secret_stores();
    let in_home = HOME_FILES.split_whitespace().chain(HOME.filtered.iter().map(String::as_str)).flat_map(|name| {
        let is_hidden = |path: &PathBuf| {
            HOME.filtered.iter().any(|own| own == name) || stores.iter().any(|store| path.starts_with(store))
        };
        layout.places(name).into_iter().map(|path| (is_hidden(&path), path)).collect::<Vec<_>>()
    });
    let in_project = if layout.home.starts_with(&layout.workdir) {
        Vec::new()
    } else {
        project_files(&layout.workdir, PROJECT_DEPTH)
    };
    let mut found = Vec::new();
    for (hidden_by_run, path) in in_home.chain(in_project.into_iter().map(|path| (false, path))) {
        let (content, shown) = (read(&path).unwrap_or_default(), shown(layout, &path));
        let (mut line, mut counted) = (1, 0);
        for setting in findings::settings(&content).iter().filter(|setting| setting.is_credential()) {
            line +=
                content[std::mem::replace(&mut counted, setting.span.start)..setting.span.start].matches('\n').count();
            // A word that only stands before a token may be part of another.
            let name = if text::looks_random(setting.name) || setting.name.contains('@') { "" } else { setting.name };
            let can = power(findings::service_of(setting.name, setting.token()), &shown);
            found.push(Exposure {
                place: format!("{shown}:{line}"),
                name: name.into(),
                can,
                hidden_by_run,
                fix: format!("garita import {shown}"),
            });
        }
    }
    found
}

fn ssh_keys(layout: &Layout) -> Vec<Exposure> {
    let can = || "logs in to every server that accepts it".to_owned();
    let mut files: Vec<PathBuf> =
        fs::read_dir(layout.home.join(".ssh")).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    files.sort();
    let keys = files.iter().filter(|file| read(file).is_some_and(|content| content.contains("PRIVATE KEY-----"))).map(
        |file| {
            let place = shown(layout, file);
            Exposure {
                fix: format!("garita add NAME --ssh USER@HOST < {place}"),
                name: "private key".into(),
                can: can(),
                hidden_by_run: true,
                place,
            }
        },
    );
    let listing = std::env::var_os("SSH_AUTH_SOCK")
        .and_then(|_| Command::new("ssh-add").arg("-l").stdin(Stdio::null()).output().ok());
    let agent = listing.filter(|listing| listing.status.success()).map(|listing| Exposure {
        place: "ssh-agent".into(),
        name: format!("{} loaded", String::from_utf8_lossy(&listing.stdout).lines().count()),
        can: can(),
        hidden_by_run: true,
        fix: "garita add NAME --ssh USER@HOST --generate".into(),
    });
    keys.chain(agent).collect()
}

fn power(service: Option<&str>, file: &str) -> String {
    let by_file = [
        (".docker", "pushes and pulls images as you"),
        (".kube", "acts as you in the cluster"),
        ("git", "pushes and fetches as you"),
    ];
    match (service, by_file.iter().find(|(part, _)| file.contains(part))) {
        (Some(service), _) => format!("acts as you at {}", SERVICES[service].title),
        (None, Some((_, power))) => (*power).into(),
        (None, None) => "does whatever its issuer allows".into(),
    }
}

fn project_files(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let mut files: Vec<PathBuf> =
        PROJECT_FILES.split_whitespace().map(|name| folder.join(name)).filter(|file| file.is_file()).collect();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        let is_model = ["example", "sample", "template", "garita-held"].iter().any(|word| name.contains(word));
        match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            false if (name.starts_with(".env") || name.ends_with(".env")) && !is_model => files.push(entry.path()),
            true if depth > 0 && !name.starts_with('.') && !["node_modules", "target", "vendor"].contains(&&*name) => {
                files.extend(project_files(&entry.path(), depth - 1))
            }
            _ => {}
        }
    }
    files.sort();
    files
}

/// A FIFO of such a name, as 1Password makes, would block.
fn read(file: &Path) -> Option<String> {
    fs::metadata(file).ok().filter(|about| about.is_file() && about.len() <= FILE_BYTES as u64)?;
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).into())
}

/// The path as it can be typed into a shell.
fn shown(layout: &Layout, path: &Path) -> String {
    let in_project = path.strip_prefix(&layout.workdir).ok().filter(|_| !layout.home.starts_with(&layout.workdir));
    let (start, rest) = in_project
        .map(|rest| ("", rest))
        .or(path.strip_prefix(&layout.home).ok().map(|rest| ("~/", rest)))
        .unwrap_or(("", path));
    let rest = rest.to_string_lossy();
    let is_plain = rest.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte));
    format!("{start}{}", if is_plain { rest.into() } else { console::shell_quoted(&rest) })
}
