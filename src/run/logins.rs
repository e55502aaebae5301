//! Gives a session its agents' login files with placeholders in them, and keeps the real ones out of its sight.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use garita_admin::protocol::{Exports, Prepared};
use garita_logins::{HandedBack, LoginFile, Placeholders, key_in_settings, read_settings};
use garita_policy::presets::AGENTS;
use garita_policy::{LoginPart, Secret, text};
use garita_sandbox::{Plan, SessionFolder};

use super::agents::own_agents;
use super::home::fix_entries_beside;
use super::layout::Layout;
use super::presets::{AgentFiles, HOME};
use super::settings_keys::{SettingsKey, has_other_base_url};
use crate::console;
use crate::paths::is_within;

/// The logins that the daemon uses on one session's behalf.
#[derive(Default)]
pub struct Logins {
    brokered: Vec<Brokered>,
    swaps: Vec<KeySwap>,
}

struct Brokered {
    file: LoginFile,
    /// What the session finds in the file, if anything.
    given: Option<String>,
}

struct KeySwap {
    found: SettingsKey,
    placeholder: String,
    is_brokered: bool,
}

impl Logins {
    /// Takes the logins out of what the plan shares. It depends on all that the session is shown.
    pub fn broker(plan: &mut Plan, layout: &Layout, prepared: &Prepared) -> Self {
        let mut logins = Self::default();
        // Only a mount can show a session other content at the path that its agent reads.
        if cfg!(target_os = "linux") {
            for agent in own_agents(&plan.command) {
                logins.add(plan, layout, agent, prepared);
            }
        }
        logins
    }

    fn add(&mut self, plan: &mut Plan, layout: &Layout, agent: &str, prepared: &Prepared) {
        let Some(files) = HOME.agents.get(agent) else { return };
        let Some(placeholders) = prepared.login_placeholders.get(agent) else { return };
        let Some(mut file) = login_file(layout, agent) else { return };
        let is_brokered = !prepared.shares_logins && can_be_kept_out(plan, &file.path);
        let settings_key = SettingsKey::find(layout, agent, files);
        let has_key = settings_key.is_some() || file.secret(LoginPart::ApiKey).is_ok();
        let brokers_key = is_brokered
            && has_key
            && !has_other_base_url(layout, files)
            && settings_key.as_ref().is_none_or(|found| can_be_kept_out(plan, &found.source));

        if let Some((found, placeholder)) = settings_key.zip(placeholders.key.clone()) {
            if brokers_key {
                file.key_source = Some(found.source.clone());
                keep_out(plan, found.holders().filter(|path| path.is_symlink()).map(|path| target_of(path)));
                keep_out(plan, files.api_key_backups.iter().flat_map(|name| layout.all_places(name)));
            }
            self.swaps.push(KeySwap { found, placeholder, is_brokered: brokers_key });
        }
        if is_brokered {
            let key = placeholders.key.clone().filter(|_| brokers_key);
            let placeholders = Placeholders { key, ..placeholders.clone() };
            self.brokered.push(give_copy(plan, layout, files, file, &placeholders));
        }
    }

    /// Call it once the session's layers are up to date.
    pub fn swap_keys(&self, plan: &mut Plan) {
        for KeySwap { found, placeholder, is_brokered } in &self.swaps {
            if *is_brokered {
                found.hide(plan, placeholder);
            } else {
                found.restore(plan, placeholder);
            }
        }
    }

    /// The real files that hold a key which the session must not see.
    pub fn settings_with_keys(&self) -> Vec<PathBuf> {
        self.swaps.iter().filter(|swap| swap.is_brokered).flat_map(|swap| swap.found.holders()).cloned().collect()
    }

    pub fn files(&self) -> Vec<LoginFile> {
        self.brokered.iter().map(|login| login.file.clone()).collect()
    }

    /// Call it when the session has ended, before its folder is sorted.
    pub fn hand_back(&self, session: &SessionFolder) {
        for Brokered { file, given } in &self.brokered {
            let Some(written) = session.read_written(&file.path) else { continue };
            let path = file.path.display();
            match file.hand_back(given.as_deref(), &written) {
                Ok(outcome) => tell_of(&outcome, &file.path),
                Err(error) => console::tell(format!("cannot keep what the session changed in {path}: {error}")),
            }
        }
    }
}

fn tell_of(outcome: &HandedBack, file: &Path) {
    let file = file.display();
    if !outcome.changed.is_empty() {
        let names = outcome.changed.join(", ");
        console::tell(format!("the session changed these logins in {file}: {}", text::clipped(&names, 500)));
    }
    if outcome.has_own_key {
        console::tell(format!(
            "the API key that the session saved has not been put into {file}. \
             To keep it, log in outside Garita, or use `garita add`"
        ));
    }
}

/// Whether the session can be shown other content at this path, and be kept from where it leads. If not, it says so.
fn can_be_kept_out(plan: &Plan, path: &Path) -> bool {
    if is_within(path, &plan.hidden) {
        return false;
    }
    let target = target_of(path);
    let is_in_given_folder = is_within(path, &plan.writable) || is_within(path, &plan.readable);
    let is_exposed = is_in_given_folder || is_within(&target, &plan.writable) || !plan.home.shows(path);
    if is_exposed && target.exists() {
        let target = target.display();
        console::tell(format!("the session can read the secrets in {target}, since it is given that folder as it is"));
    }
    !is_exposed
}

fn target_of(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.into())
}

fn give_copy(
    plan: &mut Plan,
    layout: &Layout,
    files: &AgentFiles,
    file: LoginFile,
    placeholders: &Placeholders,
) -> Brokered {
    let shared: Vec<PathBuf> = files.login.iter().flat_map(|name| layout.all_places(name)).collect();
    plan.shared.retain(|path| !shared.contains(path));
    keep_out(plan, copies_of_login(layout, files).into_iter().chain(file.companions()));
    for place in layout.all_places(&files.login[0]) {
        fix_entries_beside(plan, layout, &place);
    }
    let given = file.read().ok().filter(|_| file.path.exists()).map(|login| login.with_placeholders(placeholders));
    if let Some(given) = &given {
        plan.home.replaced.push((file.path.clone(), given.clone()));
    }
    Brokered { file, given }
}

fn keep_out(plan: &mut Plan, paths: impl IntoIterator<Item = PathBuf>) {
    for path in paths {
        // The plan shows where the links among an agent's files lead.
        plan.readable.retain(|readable| *readable != path);
        if plan.home.shows(&path) && !plan.is_mounted_from_host(&path) {
            plan.home.session_only.push(path);
        } else {
            plan.hidden.push(path);
        }
    }
}

/// The file at each place where it may be, with the backups and the drafts that lie beside it.
fn copies_of_login(layout: &Layout, files: &AgentFiles) -> Vec<PathBuf> {
    let name = &files.login[0];
    let mut paths = layout.all_places(name);
    for pattern in files.login_drafts.iter().chain([&format!("{name}?*")]) {
        paths.extend(layout.all_places(pattern));
    }
    paths
}

pub fn login_file(layout: &Layout, agent: &str) -> Option<LoginFile> {
    let name = HOME.agents.get(agent)?.login.first()?;
    Some(LoginFile { agent: agent.into(), path: layout.places(name).pop()?, key_source: None })
}

/// The tokens and API keys in the agents' own files for which a confined session gets placeholders.
pub struct BrokeredKeys {
    keys: Vec<Secret>,
    /// The settings that hold one of them.
    settings: Vec<PathBuf>,
}

impl BrokeredKeys {
    pub fn find(layout: &Layout) -> Self {
        let mut keys = Vec::new();
        let mut settings = Vec::new();
        for (agent, files) in &HOME.agents {
            if !cfg!(target_os = "linux") || has_other_base_url(layout, files) {
                continue;
            }
            if let Some(login) = login_file(layout, agent).and_then(|file| file.read().ok()) {
                keys.extend(login.own_keys().map(|key| Secret::new(key.as_bytes())));
            }
            for path in files.api_key_in.iter().filter_map(|name| layout.places(name).pop()) {
                if let Some(key) = read_settings(&path).and_then(|text| key_in_settings(agent, &text)) {
                    keys.push(Secret::new(key.as_bytes()));
                    settings.push(path);
                }
            }
        }
        Self { keys, settings }
    }

    pub fn contains(&self, secret: &str) -> bool {
        self.keys.iter().any(|key| key.expose() == secret.as_bytes())
    }

    pub fn has_one_in(&self, file: &Path) -> bool {
        self.settings.iter().any(|path| path == file)
    }
}

/// An agent prefers an API key in its environment to its subscription, and the key's owner pays for each call.
pub fn tell_of_overriding_keys(command: &[OsString], layout: &Layout, exports: &Exports) {
    let own = own_agents(command);
    for agent in AGENTS.iter().filter(|agent| own.contains(&agent.command.as_str())) {
        let Some(variable) = agent.login.as_ref().and_then(|login| login.overridden_by.as_ref()) else { continue };
        let has_subscription =
            || login_file(layout, &agent.command).is_some_and(|file| file.secret(LoginPart::Subscription).is_ok());
        if exports.placeholders.contains_key(variable) && has_subscription() {
            console::tell(format!(
                "{} may use the stored API key in {variable} instead of your subscription, which changes the bill. \
                 To use the subscription, name only your other credentials with `--with`, or give the key another `env`",
                agent.name
            ));
        }
    }
}
