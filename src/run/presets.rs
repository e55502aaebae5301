//! What Garita knows about a home folder. The facts are data, in `presets/home.yaml`, as paths under home.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use garita_sandbox::BackgroundService;
use serde::Deserialize;

pub static HOME: LazyLock<HomeLayout> = LazyLock::new(|| {
    serde_yaml::from_str(include_str!("presets/home.yaml")).expect("every confined session loads this preset")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HomeLayout {
    /// Hidden from every session.
    pub secret_stores: Vec<String>,
    /// Files that a session needs but that often hold tokens. It gets them without those lines.
    pub filtered: Vec<String>,
    /// Folders that are copy-on-write like dot folders, wherever they are.
    pub tools: Vec<String>,
    /// What a session writes here carries over to later sessions.
    pub caches: Vec<String>,
    /// Folders that many tools share. Those that keep a secret right in one write it in place, with no draft.
    pub common_folders: Vec<String>,
    /// These carry over for all sessions too, but are never removed to make room.
    pub common_settings: Vec<String>,
    /// The variable by which people move a path elsewhere, and what is appended to its value.
    pub relocations: BTreeMap<String, String>,
    /// By the agent's command, as the policy's presets name it.
    pub agents: BTreeMap<String, AgentFiles>,
}

/// A `*` in these paths matches as it does in a shell.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentFiles {
    /// All of the agent's files, with its main folder first. Only its own sessions see them. What those write here
    /// carries over to later ones, and never reaches the real files.
    pub settings: Vec<String>,
    /// The first holds the tokens. Where logins are shared, the agent's sessions write the real files.
    pub login: Vec<String>,
    /// What an interrupted write of the login leaves, under a name that does not begin with the login's.
    pub login_drafts: Vec<String>,
    /// Files and their text, without which the agent asks for a login although it has been lent one.
    pub for_lent_login: BTreeMap<String, String>,
    /// Settings that may hold the agent's own API key, with the one that it prefers first.
    pub api_key_in: Vec<String>,
    /// Backups of those.
    pub api_key_backups: Vec<String>,
    /// The variables and settings that send its API key to another host.
    pub base_url_settings: Vec<String>,
    /// Folders, which end in `/`, and files. The agent's sessions write the real ones.
    pub history: Vec<String>,
    /// Folders within `history` from which the agent runs programs. Each session gets its own.
    pub programs: Vec<String>,
    /// What the agent writes for the desktop each time that it starts. It is set aside without a notice.
    pub desktop_entries: Vec<String>,
    /// Files and folders that hold keys.
    pub key_files: Vec<String>,
    /// Settings that may hold keys, such as those of MCP servers. Other sessions get the plain options of the JSON ones.
    pub settings_with_keys: Vec<String>,
    /// Instructions and programs in the main folder, which other sessions may read.
    pub open: Vec<String>,
    /// What carries on its work after it has exited. The path in it is relative to home, like the others.
    pub background_service: Option<BackgroundService>,
}
