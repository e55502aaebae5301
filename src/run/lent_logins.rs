//! Agents' logins that are lent to another machine: the real files here, and the copies with placeholders there.

use anyhow::{Context, Result};
use garita_admin::protocol::Prepared;
use garita_logins::{Adopted, LoginFile};
use garita_policy::LoginPart;

use super::layout::Layout;
use super::logins::login_file;
use super::presets::HOME;
use super::settings_keys::{SettingsKey, has_other_base_url};
use crate::{console, public};

/// The real files of an agent's login, or `None` if that is no agent's command.
pub fn to_lend(agent: &str) -> Result<Option<LoginFile>> {
    let layout = Layout::anywhere()?;
    let Some((files, mut file)) = HOME.agents.get(agent).zip(login_file(&layout, agent)) else { return Ok(None) };
    if !has_other_base_url(&layout, files) {
        file.key_source = SettingsKey::find(&layout, agent, files).map(|found| found.source);
    }
    if file.secret(LoginPart::Subscription).is_err() && file.secret(LoginPart::ApiKey).is_err() {
        console::tell(format!(
            "{} has no login yet. One that is made over there goes into that file, after a card",
            file.path.display()
        ));
    }
    Ok(Some(file))
}

/// Puts the copies where this machine's agents look. An unconfined session can be shown no other file there.
pub fn adopt(prepared: &Prepared, confined: bool) -> Result<()> {
    for (agent, copy) in &prepared.lent_logins {
        let layout = Layout::anywhere()?;
        let Some(file) = login_file(&layout, agent) else { continue };
        let path = file.path.display();
        match file.adopt(copy) {
            Ok(Adopted::KeptOwnLogin) if !confined => {
                console::tell(format!(
                    "{path} holds a login of this machine's own, so {agent} uses that and not the lent one"
                ));
            }
            Ok(_) => add_first_settings(&layout, agent)?,
            Err(error) => console::tell(format!("cannot put the lent login into {path}: {error}")),
        }
    }
    Ok(())
}

/// Only where the agent has never run, so no setting of the person's is changed.
fn add_first_settings(layout: &Layout, agent: &str) -> Result<()> {
    for (name, text) in &HOME.agents[agent].for_lent_login {
        if let Some(path) = layout.places(name).pop().filter(|path| path.symlink_metadata().is_err()) {
            public::put(&path, text.as_bytes(), 0o600).with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    Ok(())
}
