//! What Garita knows about a home folder. The facts are data, in `presets/home.yaml`, as paths under home.

use std::collections::BTreeMap;
use std::sync::LazyLock;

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
    /// Tool folders whose names have no dot.
    pub tools: Vec<String>,
    /// What a session writes here carries over to later sessions.
    pub caches: Vec<String>,
    /// The variables by which people move a path elsewhere.
    pub relocations: BTreeMap<String, String>,
    /// By the agent's command, as the policy's presets name it.
    pub agents: BTreeMap<String, AgentFiles>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentFiles {
    /// What a session writes here carries over to later sessions, and never reaches the real files.
    pub settings: Vec<String>,
    /// The agent's sessions write the real files, and other sessions do not see them.
    pub login: Vec<String>,
    /// Folders, which end in `/`, and files. The agent's sessions write the real ones.
    pub history: Vec<String>,
    /// Folders within `history` from which the agent runs programs. Each session gets its own.
    pub programs: Vec<String>,
    /// Files and folders that hold keys, which only the agent's own sessions see.
    pub key_files: Vec<String>,
    /// Settings that may hold keys. Other sessions get them without the keys.
    pub settings_with_keys: Vec<String>,
}
