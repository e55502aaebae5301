//! What a session gets of the home folder: its tools and caches, and the logins of the agents that it is for.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use garita_policy::presets::agent_at;
use garita_sandbox::HomePlan;

use super::layout::Layout;
use super::presets::{AgentFiles, HOME};
use crate::findings;
use crate::paths::{find_program, with_target};

const SHELLS: [&str; 7] = ["sh", "bash", "zsh", "fish", "dash", "ksh", "nu"];

/// Adds to `hidden` the originals of the files that the session gets filtered.
pub fn plan(layout: &Layout, hidden: &mut Vec<PathBuf>) -> HomePlan {
    let inside = |paths: &mut dyn Iterator<Item = &String>| {
        let places = paths.flat_map(|path| layout.places(path)).flat_map(with_target);
        places.filter_map(|path| layout.within_home(&path)).filter(|path| *path != Path::new("")).collect::<Vec<_>>()
    };
    let mut replaced = Vec::new();
    for (name, path) in
        HOME.filtered.iter().flat_map(|name| layout.places(name).into_iter().map(move |path| (name, path)))
    {
        let is_shell = name.contains("sh") || name == ".profile" || name == ".zprofile";
        let content = fs::read(&path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let Some(filtered) = content.ok().and_then(|content| findings::without_credentials(&content, is_shell)) else {
            continue;
        };
        let mut places = with_target(path);
        if let Some(relative) =
            layout.within_home(&places[0]).filter(|relative| relative.to_string_lossy().starts_with('.'))
        {
            replaced.push((relative, filtered));
            places.remove(0);
        }
        hidden.extend(places);
    }
    let caches = inside(&mut HOME.caches.iter());
    let settings = inside(&mut HOME.agents.values().flat_map(|agent| agent.settings.iter()));
    // Where a dot folder is a link, what it leads to is treated like one.
    let linked = caches
        .iter()
        .chain(&settings)
        .filter(|path| !path.to_string_lossy().starts_with('.') && layout.home.join(path).is_dir());
    let tools = inside(&mut HOME.tools.iter()).into_iter().chain(linked.cloned()).collect();
    HomePlan { path: layout.home.clone(), tools, settings, caches, replaced }
}

/// The agents whose logins a command gets: the one that it is, or those that it names, as `npx` would. Under a
/// shell it is all of them. Any other program has no need of them.
pub fn agents_of(command: &[OsString]) -> Vec<&'static AgentFiles> {
    let name = Path::new(&command[0]);
    if let Some(agent) = find_program(name, &[]).as_deref().and_then(agent_at).or_else(|| agent_at(name)) {
        return HOME.agents.get(&agent.command).into_iter().collect();
    }
    let is_named = |agent: &str| command.iter().any(|word| word.to_string_lossy().contains(agent));
    HOME.agents.iter().filter(|(name, _)| is_shell(command) || is_named(name)).map(|(_, files)| files).collect()
}

fn is_shell(command: &[OsString]) -> bool {
    Path::new(&command[0]).file_name().is_some_and(|name| SHELLS.iter().any(|shell| name == *shell))
}

/// Its login and history, which are the real ones. Adds to `private` the folders from which it runs programs.
pub fn shared_with(
    agent: &AgentFiles,
    command: &[OsString],
    layout: &Layout,
    private: &mut Vec<PathBuf>,
) -> Vec<PathBuf> {
    let folders = agent.history.iter().filter(|path| path.ends_with('/')).chain(agent.programs.iter());
    // A shell leaves no folders for agents that have never been used here.
    if !is_shell(command) || place(layout, &agent.settings[0]).is_dir() {
        folders.for_each(|folder| drop(fs::create_dir_all(place(layout, folder))));
    }
    private.extend(agent.programs.iter().flat_map(|folder| fs::canonicalize(place(layout, folder))));
    let paths = agent.login.iter().chain(agent.history.iter()).map(|path| place(layout, path));
    paths.map(|path| fs::canonicalize(&path).unwrap_or(path)).collect()
}

fn place(layout: &Layout, relative: &str) -> PathBuf {
    layout.places(relative).pop().unwrap_or_default()
}
