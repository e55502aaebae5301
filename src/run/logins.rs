//! Gives a session its agents' login files with placeholders in them, and keeps the real ones out of its sight.

use std::ffi::OsString;
use std::path::PathBuf;

use garita_admin::protocol::{Exports, Prepared};
use garita_logins::{HandedBack, LoginFile, Placeholders};
use garita_policy::LoginPart;
use garita_policy::presets::AGENTS;
use garita_sandbox::{Plan, SessionFolder};

use super::agents::own_agents;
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
    /// If not, the swap goes the other way, since settings that carry over may hold the placeholder.
    is_brokered: bool,
}

impl Logins {
    /// Takes the logins out of what the plan shares. It comes last, since it depends on all that the session is shown.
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
        let is_brokered = !prepared.shares_logins && can_be_kept_out(plan, &file);
        let settings_key = SettingsKey::find(plan, layout, agent, files);
        let has_key = settings_key.is_some() || file.secret(LoginPart::ApiKey).is_ok();
        let brokers_key = is_brokered && has_key && !has_other_base_url(layout, files);

        if let Some((found, placeholder)) = settings_key.zip(placeholders.key.clone()) {
            if brokers_key {
                file.key_source = Some(found.source.clone());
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
                found.swap(plan, &found.key, placeholder);
            } else {
                found.swap(plan, placeholder, &found.key);
            }
        }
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
                Ok(HandedBack::Done) => {}
                Ok(HandedBack::WithoutKey) => console::tell(format!(
                    "the API key that the session saved does not replace your login in {path}. \
                     To keep it, log in outside Garita, or use `garita add`"
                )),
                Err(error) => console::tell(format!("cannot keep what the session changed in {path}: {error}")),
            }
        }
    }
}

/// Tells the person where a login cannot be.
fn can_be_kept_out(plan: &Plan, file: &LoginFile) -> bool {
    if is_within(&file.path, &plan.hidden) {
        return false;
    }
    let target = file.target();
    let is_in_sight = |path: &PathBuf| is_within(path, &plan.writable) || is_within(path, &plan.readable);
    let is_exposed = is_in_sight(&file.path) || is_in_sight(&target) || !plan.home.shows(&file.path);
    if is_exposed && target.exists() {
        let path = target.display();
        console::tell(format!("the session can read the login in {path}, since it is given that folder as it is"));
    }
    !is_exposed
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
    let given = file.read().ok().filter(|_| file.path.exists()).map(|login| login.with_placeholders(placeholders));
    if let Some(given) = &given {
        plan.home.replaced.push((file.path.clone(), given.clone()));
    }
    Brokered { file, given }
}

fn keep_out(plan: &mut Plan, paths: impl Iterator<Item = PathBuf>) {
    for path in paths {
        if plan.home.shows(&path) {
            plan.home.session_only.push(path);
        } else if !path.starts_with(&plan.home.path) {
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

fn login_file(layout: &Layout, agent: &str) -> Option<LoginFile> {
    let name = HOME.agents.get(agent)?.login.first()?;
    Some(LoginFile { agent: agent.into(), path: layout.places(name).pop()?, key_source: None })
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
