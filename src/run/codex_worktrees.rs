//! Gives Codex a real folder for the worktrees that it makes of the project.
//!
//! By default it keeps those of all projects among its settings. A session has only a copy of its settings, so work in
//! a worktree there could not be seen from outside, and git outside would prune the worktree.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use garita_logins::read_settings;
use garita_review::Repository;
use garita_sandbox::{HomePlan, Plan};
use sha2::{Digest, Sha256};
use toml::Table;

use super::agents::{is_shell, own_agents};
use super::layout::Layout;
use super::reach::Reach;
use crate::paths::{is_within, with_target};

const SECTION: &str = "desktop";
const KEY: &str = "git-worktree-root";

pub struct CodexWorktrees {
    /// Where Codex keeps worktrees outside.
    of_all_projects: PathBuf,
    pub of_project: PathBuf,
    settings: PathBuf,
}

impl CodexWorktrees {
    /// Makes the project's folder, if the session may run Codex and cannot write to its worktrees already.
    pub fn prepare(
        layout: &Layout,
        command: &[OsString],
        repository: &Repository,
        writable: &[PathBuf],
        hidden: &[PathBuf],
    ) -> Option<Self> {
        let codex_home = layout.places(".codex").pop()?;
        let may_run_codex = own_agents(command).contains(&"codex") && (!is_shell(command) || codex_home.is_dir());
        // Only a mount can show a session other settings.
        if !cfg!(target_os = "linux") || !may_run_codex {
            return None;
        }
        let settings = layout.places(".codex/config.toml").pop()?;
        // Such settings may have been written by a session, which would then choose where the next one can write.
        if with_target(settings.clone()).iter().any(|file| is_within(file, writable)) {
            return None;
        }
        let root = configured_root(&settings).unwrap_or(codex_home.join("worktrees"));
        fs::create_dir_all(&root).ok()?;
        let of_all_projects = Reach { writable }.resolve(&root)?;
        let of_project = of_all_projects.join(folder_name(&repository.git_dir));
        if is_within(&of_all_projects, writable) || is_within(&of_project, hidden) || of_project.is_symlink() {
            return None;
        }
        fs::create_dir_all(&of_project).ok()?;
        Some(Self { of_all_projects, of_project, settings })
    }

    /// Other projects' worktrees are as much out of the session's sight as those projects are.
    pub fn folder_to_empty(&self, home: &HomePlan) -> Option<PathBuf> {
        Some(self.of_all_projects.clone()).filter(|folder| home.shows(folder))
    }

    /// Names the project's folder in the session's copy of the settings. Call it once its layers are up to date.
    pub fn tell_codex(&self, plan: &mut Plan) {
        let text = read_settings(&plan.source_of_settings(&self.settings)).unwrap_or_default();
        // Codex itself says what is wrong with a file that it cannot read.
        let Ok(mut settings) = text.parse::<Table>() else { return };
        let Some(section) = settings.entry(SECTION).or_insert(Table::new().into()).as_table_mut() else { return };
        section.insert(KEY.into(), self.of_project.to_string_lossy().into_owned().into());
        plan.home.replaced.push((self.settings.clone(), settings.to_string()));
    }
}

fn configured_root(settings: &Path) -> Option<PathBuf> {
    let settings: Table = read_settings(settings)?.parse().ok()?;
    Some(PathBuf::from(settings.get(SECTION)?.get(KEY)?.as_str()?)).filter(|root| root.is_absolute())
}

/// Such as `garita-shop-3fa91c07e2b4`. All worktrees of one repository get the same.
fn folder_name(git_dir: &Path) -> String {
    let project = git_dir.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    format!("garita-{project}-{}", hex::encode(&Sha256::digest(git_dir.as_os_str().as_bytes())[..6]))
}
