//! Gives a session the files of the agents that it is for, and keeps those of the others from it.
//!
//! Another agent's folder is hidden whole, but for a list of what is harmless. Keys turn up all over such a folder: in
//! backups, logs, transcripts and snapshots of the shell.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use garita_policy::presets::agent_at;
use garita_sandbox::{Plan, Settings};

use super::home::{make_copy_on_write, read};
use super::layout::Layout;
use super::plain_options::plain_options;
use super::presets::{AgentFiles, HOME};
use super::reach::Reach;
use crate::findings;
use crate::paths::{find_program, is_within};

const SHELLS: [&str; 7] = ["sh", "bash", "zsh", "fish", "dash", "ksh", "nu"];

/// `asked` holds the paths that the person has given the session by name.
pub fn add(plan: &mut Plan, layout: &Layout, asked: &[PathBuf]) {
    let own = own_agents(&plan.command);
    for (name, files) in &HOME.agents {
        let paths: Vec<PathBuf> = files.settings.iter().flat_map(|name| layout.all_places(name)).collect();
        let is_own = own.contains(&name.as_str());
        if is_own {
            give(plan, layout, files);
        } else {
            withhold(plan, layout, files, &paths, asked);
        }
        plan.home.settings.push(Settings { name: name.clone(), paths, is_own });
    }
}

/// The agent that the command is, or those that it names, as `npx` would. Under a shell it is all of them.
pub fn own_agents(command: &[OsString]) -> Vec<&'static str> {
    let program = Path::new(&command[0]);
    if let Some(agent) = find_program(program, &[]).as_deref().and_then(agent_at).or_else(|| agent_at(program)) {
        return vec![&agent.command];
    }
    let is_named = |agent: &str| command.iter().any(|word| word.to_string_lossy().contains(agent));
    HOME.agents.keys().map(String::as_str).filter(|agent| is_shell(command) || is_named(agent)).collect()
}

pub fn is_shell(command: &[OsString]) -> bool {
    Path::new(&command[0]).file_name().is_some_and(|name| SHELLS.iter().any(|shell| name == *shell))
}

/// Its settings are copy-on-write, and its login and history are the real ones.
fn give(plan: &mut Plan, layout: &Layout, files: &AgentFiles) {
    let used_place = |name: &String| layout.places(name).pop();
    // A shell leaves no folders for agents that have never been used here.
    if !is_shell(&plan.command) || used_place(&files.settings[0]).is_some_and(|folder| folder.is_dir()) {
        let folders = files.history.iter().filter(|name| name.ends_with('/')).chain(&files.programs);
        for folder in folders.filter_map(used_place) {
            let _ = fs::create_dir_all(folder);
        }
    }
    for named in files.settings.iter().filter(|name| !name.contains('*')).flat_map(|name| layout.named_places(name)) {
        make_copy_on_write(plan, layout, &named);
    }
    let real = |path: PathBuf| fs::canonicalize(&path).unwrap_or(path);
    plan.home.unannounced.extend(files.desktop_entries.iter().flat_map(|name| layout.all_places(name)));
    plan.private.extend(files.programs.iter().filter_map(used_place).map(real));
    plan.shared.extend(files.login.iter().chain(&files.history).filter_map(used_place).map(real));
    if let Some(mut service) = files.background_service.clone() {
        service.statuses = service.statuses.and_then(|folder| layout.places(folder.to_str()?).pop());
        plan.background_services.push(service);
    }
}

fn withhold(plan: &mut Plan, layout: &Layout, files: &AgentFiles, paths: &[PathBuf], asked: &[PathBuf]) {
    // Part of the project, as in a repository of dotfiles, or a folder that holds something that was asked for.
    let is_needed = |path: &Path| {
        is_within(path, &plan.writable) || asked.iter().chain([&layout.home]).any(|own| own.starts_with(path))
    };
    let (needed, closed): (Vec<&PathBuf>, Vec<&PathBuf>) = paths.iter().partition(|path| is_needed(path));
    let closed: Vec<PathBuf> = closed.into_iter().cloned().collect();

    let main_folder = layout.usual_place(&files.settings[0]).filter(|folder| closed.contains(folder));
    if main_folder.is_some() && needed.is_empty() {
        show_open_files(plan, layout, files);
    }
    for name in files.settings_with_keys.iter().filter(|name| name.ends_with(".json") && !name.contains('*')) {
        let place = layout.usual_place(name).filter(|place| is_within(place, &closed) && needed.is_empty());
        if let Some(place) = place
            && let Some(options) = read(&place).and_then(|text| plain_options(&text))
        {
            plan.home.replaced.push((place, options));
        }
    }

    // These may lie outside what is closed: in a folder that is needed, or where a link leads.
    let is_exposed = |path: &PathBuf| !is_within(path, &closed) && !asked.contains(path);
    let holds_key = |path: &PathBuf| read(path).and_then(|text| findings::without_credentials(&text, false)).is_some();
    let places = |names: &[String]| names.iter().flat_map(|name| layout.all_places(name)).collect::<Vec<_>>();
    if paths.iter().any(|path| path.exists()) {
        plan.hidden.extend(places(&files.login).into_iter().chain(places(&files.key_files)).filter(is_exposed));
        plan.hidden.extend(places(&files.settings_with_keys).into_iter().filter(is_exposed).filter(holds_key));
    }
    plan.hidden.extend(closed);
}

/// People link one agent's instructions to another's, and some agents are installed in their own folder.
fn show_open_files(plan: &mut Plan, layout: &Layout, files: &AgentFiles) {
    for inside in files.open.iter().filter_map(|name| layout.usual_place(name)) {
        let real = Reach { writable: &plan.writable }.resolve(&inside);
        if let Some(real) = real.filter(|real| !is_within(real, &plan.hidden) && !layout.home.starts_with(real)) {
            plan.tools.push((real, inside));
        }
    }
}
