//! Signed commits in a session: the settings that point git at Garita, and the program that git then runs.

mod program;
mod settings;

pub use program::run_as_ssh_keygen;
pub use settings::{Places, UserSettings, add_git_settings, add_git_settings_in_place};
