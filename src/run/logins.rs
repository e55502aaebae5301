//! Gives a session its agents' login files with placeholders in them, and keeps the real ones out of its sight.

use std::collections::BTreeMap;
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
use crate::console;
use crate::paths::is_within;

/// The logins that the daemon uses on one session's behalf.
#[derive(Default)]
pub struct Logins(Vec<Brokered>);

struct Brokered {
    file: LoginFile,
    /// What the session finds in the file, if anything.
    given: Option<String>,
}

impl Logins {
    /// Takes the logins out of what the plan shares. It comes last, since it depends on all that the session is shown.
    pub fn broker(plan: &mut Plan, layout: &Layout, prepared: &Prepared) -> Self {
        // Only a mount can show a session other content at the path that its agent reads.
        if !cfg!(target_os = "linux") {
            return Self::default();
        }
        let mut logins = Vec::new();
        for agent in own_agents(&plan.command) {
            logins.extend(broker_one(plan, layout, agent, &prepared.login_placeholders));
        }
        Self(logins)
    }

    pub fn files(&self) -> Vec<LoginFile> {
        self.0.iter().map(|login| login.file.clone()).collect()
    }

    /// Call it when the session has ended, before its folder is sorted.
    pub fn hand_back(&self, session: &SessionFolder) {
        for Brokered { file, given } in &self.0 {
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

fn broker_one(
    plan: &mut Plan,
    layout: &Layout,
    agent: &str,
    placeholders: &BTreeMap<String, Placeholders>,
) -> Option<Brokered> {
    let placeholders = placeholders.get(agent)?;
    let files = HOME.agents.get(agent)?;
    let file = login_file(layout, agent)?;
    let target = file.target();
    let is_in_sight = |path: &PathBuf| is_within(path, &plan.writable) || is_within(path, &plan.readable);
    if is_within(&file.path, &plan.hidden) {
        return None;
    }
    if is_in_sight(&file.path) || is_in_sight(&target) || !plan.home.shows(&file.path) {
        if target.exists() {
            let path = target.display();
            console::tell(format!("the session can read the login in {path}, since it is given that folder as it is"));
        }
        return None;
    }

    let shared: Vec<PathBuf> = files.login.iter().flat_map(|name| layout.all_places(name)).collect();
    plan.shared.retain(|path| !shared.contains(path));
    for path in copies_of_login(layout, files).into_iter().chain(file.companions()) {
        if plan.home.shows(&path) {
            plan.home.session_only.push(path);
        } else if !path.starts_with(&layout.home) {
            plan.hidden.push(path);
        }
    }
    let given = file.read().ok().filter(|_| target.exists()).map(|login| login.with_placeholders(placeholders));
    if let Some(given) = &given {
        plan.home.replaced.push((file.path.clone(), given.clone()));
    }
    Some(Brokered { file, given })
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
    Some(LoginFile { agent: agent.into(), path: layout.places(name).pop()? })
}

/// An agent prefers an API key in its environment to its subscription, and the key's owner pays for each call.
pub fn tell_of_overriding_keys(command: &[OsString], layout: &Layout, exports: &Exports) {
    let own = own_agents(command);
    for agent in AGENTS.iter().filter(|agent| own.contains(&agent.command.as_str())) {
        let Some(variable) = agent.login.as_ref().and_then(|login| login.overridden_by.as_ref()) else { continue };
        let has_subscription = || {
            let login = login_file(layout, &agent.command).and_then(|file| file.read().ok());
            login.is_some_and(|login| login.secret(LoginPart::Subscription).is_some())
        };
        if exports.placeholders.contains_key(variable) && has_subscription() {
            console::tell(format!(
                "{} may use the stored API key in {variable} instead of your subscription, which changes the bill. \
                 To use the subscription, name only your other credentials with `--with`, or give the key another `env`",
                agent.name
            ));
        }
    }
}
