//! Works out what one confined session may see and change, from the presets, the policy and the command line.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use garita_admin::protocol::Prepared;
use garita_sandbox::{HomePlan, MountTable, Plan};

use super::codex_worktrees::CodexWorktrees;
use super::layout::Layout;
use super::logins::Logins;
use super::reach::Reach;
use super::supplies::Supplies;
use super::{agents, home, pnpm, repository, second_mounts, stalled, system_files};
use crate::cli::Run;
use crate::client::Client;
use crate::paths::{expand_home, find_program, is_within, resolve_folder, with_target};

/// A path that the person has asked to share.
struct Asked {
    named: PathBuf,
    real: PathBuf,
}

/// A plan, and what is added to it once the session's folder exists.
pub struct Planned {
    pub plan: Plan,
    pub logins: Logins,
    pub codex_worktrees: Option<CodexWorktrees>,
}

pub fn make(
    client: &Client,
    layout: &mut Layout,
    options: &Run,
    prepared: &Prepared,
    supplies: &Supplies,
) -> Result<Planned> {
    let settings = &prepared.sandbox;
    if let Some(port) = settings.host_ports.iter().find(|port| prepared.own_ports.contains(port)) {
        bail!("sandbox.host_ports: {port} is one of Garita's own ports, which no session may reach");
    }
    let mounts = MountTable::read().context("cannot read the list of mounts")?;
    layout.stalled = stalled::in_dot_folders(&layout.home, &mounts);
    let layout = &*layout;

    let repository = repository::around(layout);
    let git_folder = repository.as_ref().map(|repository| repository.git_dir.clone());
    let project: Vec<PathBuf> = [layout.workdir.clone()].into_iter().chain(git_folder).collect();
    let to_write = asked_for(&options.write, &settings.writable)?;
    let to_read = asked_for(&options.read, &settings.readable)?;
    for asked in to_write.iter().chain(&to_read) {
        check_shareable(asked, layout, &project, &to_write)?;
    }
    let hidden = always_hidden(client, layout, &settings.hidden)?;
    let writable = outermost(real_paths(&to_write).chain(project));
    let codex_worktrees = repository
        .as_ref()
        .and_then(|repository| CodexWorktrees::prepare(layout, &options.command, repository, &writable, &hidden));
    let writable = outermost(writable.into_iter().chain(codex_worktrees.iter().map(|it| it.of_project.clone())));
    let asked: Vec<PathBuf> = real_paths(&to_write).chain(real_paths(&to_read)).chain(writable.clone()).collect();
    let state = fs::canonicalize(client.home.path())?;
    let mut plan = Plan {
        command: options.command.clone(),
        workdir: layout.workdir.clone(),
        home: HomePlan { path: layout.home.clone(), ..HomePlan::default() },
        guard: repository::guard_plan(repository.clone(), layout, &writable, &state),
        git: find_program("git".as_ref(), &writable),
        writable,
        private: private_folders(layout),
        hidden,
        tools: [supplies.tools.clone(), devices(&settings.devices)?].concat(),
        proxy_port: supplies.proxy_port,
        host_ports: BTreeSet::from_iter(settings.host_ports.iter().copied()).into_iter().collect(),
        reserved_ports: prepared.own_ports.clone(),
        ..Plan::default()
    };
    if let Some(path) = asked.iter().find(|path| is_within(path, &plan.hidden)) {
        bail!("{} is hidden from sessions, by `sandbox.hidden` or as Garita's own", path.display());
    }
    // A store that is asked for by name is shown.
    plan.hidden.extend(layout.secret_stores().into_iter().filter(|store| !asked.contains(store)));
    home::add_tools_and_caches(&mut plan, layout);
    home::hide_drafts(&mut plan, layout);
    agents::add(&mut plan, layout, &asked);
    home::filter_dotfiles(&mut plan, layout);
    pnpm::keep_store(&mut plan, layout);

    plan.emptied = second_mounts::folders_to_empty(&plan, &mounts)?;
    plan.emptied.extend(codex_worktrees.iter().filter_map(|worktrees| worktrees.folder_to_empty(&plan.home)));
    let needed = needed_by_programs(&plan, layout).into_iter().chain(repository.map(|repository| repository.top));
    let needed = needed.filter(|path| !is_within(path, &plan.hidden) && !is_within(path, &plan.writable));
    plan.readable = outermost(real_paths(&to_read).chain(needed));
    let logins = Logins::broker(&mut plan, layout, prepared);
    close_side_doors(&mut plan, &mounts, &logins.settings_with_keys());
    plan.hidden.extend(layout.stalled.iter().cloned());
    if cfg!(target_os = "linux") {
        system_files::add(&mut plan, layout, &client.home.public(), supplies)?;
    }
    Ok(Planned { plan, logins, codex_worktrees })
}

/// One on the command line must exist. One in the policy may be meant for another machine.
fn asked_for(by_flag: &[PathBuf], by_policy: &[String]) -> Result<Vec<Asked>> {
    let by_policy = by_policy.iter().map(|path| expand_home(path.as_ref())).filter(|path| path.exists());
    let locate = |named: PathBuf| {
        let real = fs::canonicalize(&named).with_context(|| format!("cannot share {}", named.display()))?;
        Ok(Asked { named, real })
    };
    by_flag.iter().cloned().chain(by_policy).map(locate).collect()
}

fn real_paths(asked: &[Asked]) -> impl Iterator<Item = PathBuf> {
    asked.iter().map(|asked| asked.real.clone())
}

fn check_shareable(asked: &Asked, layout: &Layout, project: &[PathBuf], to_write: &[Asked]) -> Result<()> {
    // Without itself, since wherever a link leads would otherwise count as writable, and so as harmless.
    let writable: Vec<PathBuf> =
        real_paths(to_write).filter(|other| *other != asked.real).chain(project.to_vec()).collect();
    ensure!(
        Reach { writable: &writable }.resolve(&asked.named).is_some(),
        "{} leads elsewhere through a link that a session could have made; name the place itself",
        asked.named.display()
    );
    ensure!(
        !layout.home.starts_with(&asked.real),
        "{} is or holds your home folder; name the folders in it that are needed",
        asked.real.display()
    );
    Ok(())
}

/// What not even `--read` shows.
fn always_hidden(client: &Client, layout: &Layout, by_policy: &[String]) -> Result<Vec<PathBuf>> {
    let by_policy = by_policy.iter().map(|path| layout.workdir.join(expand_home(path.as_ref())));
    let by_policy = by_policy.filter(|path| !is_within(path, &layout.stalled));
    let mut hidden: Vec<PathBuf> = by_policy.flat_map(|path| with_target(resolve_folder(&path))).collect();
    hidden.extend(client.passphrase.files_to_hide());
    hidden.push(fs::canonicalize(client.home.path())?);
    Ok(hidden)
}

fn private_folders(layout: &Layout) -> Vec<PathBuf> {
    let runtime_folder = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
    other_home(layout).into_iter().chain(runtime_folder.filter(|folder| folder.starts_with("/run/user"))).collect()
}

/// The home folder that the user database gives, where that is another than `$HOME` and no folder of the system's.
fn other_home(layout: &Layout) -> Option<PathBuf> {
    let home = fs::canonicalize(garita_sandbox::passwd_home()?).ok()?;
    let is_systems = home.parent().is_none() || ["/bin", "/usr", "/dev"].iter().any(|system| home.starts_with(system));
    (home != layout.home && !is_systems).then_some(home)
}

/// Each device that `sandbox.devices` matches on this machine, and its name inside. Read-only mounts do not keep a
/// device from being written.
fn devices(patterns: &[String]) -> Result<Vec<(PathBuf, PathBuf)>> {
    // These hold other programs' terminals and memory, and the session has its own.
    let is_refused = |path: &Path| ["/dev/pts", "/dev/shm", "/dev/mqueue"].iter().any(|own| path.starts_with(own));
    let is_device = |path: &Path| {
        let has_parent_step = path.components().any(|part| part == std::path::Component::ParentDir);
        path.starts_with("/dev") && path != Path::new("/dev") && !has_parent_step && !is_refused(path)
    };
    let mut devices = Vec::new();
    for pattern in patterns {
        ensure!(
            is_device(pattern.as_ref()),
            "sandbox.devices: `{pattern}` is not a device; give a path such as /dev/dri"
        );
        let matches = glob::glob(pattern).with_context(|| format!("sandbox.devices: `{pattern}`"))?;
        for named in matches.flatten() {
            // The session has these links already.
            let is_own =
                ["/dev/ptmx", "/dev/stdin", "/dev/stdout", "/dev/stderr"].iter().any(|own| named == Path::new(own));
            if let Some(real) = fs::canonicalize(&named).ok().filter(|real| is_device(real) && !is_own) {
                devices.push((real, named));
            }
        }
    }
    Ok(devices)
}

/// What the command, the programs on `PATH` and the dotfiles need, and the session would not otherwise see.
fn needed_by_programs(plan: &Plan, layout: &Layout) -> Vec<PathBuf> {
    let reach = Reach { writable: &plan.writable };
    let mut needed =
        [reach.on_path(), reach.link_targets(layout), reach.installation(plan.command[0].as_ref())].concat();
    needed.retain(|path| is_left_out(path, plan) || is_strictly_within(path, &plan.emptied));
    needed
}

/// Whether the path is in home but not shown, or in a folder of which the session has its own.
fn is_left_out(path: &Path, plan: &Plan) -> bool {
    if plan.home.path.starts_with(path) || plan.home.shows(path) {
        return false;
    }
    path.starts_with(&plan.home.path)
        || is_strictly_within(path, &plan.private)
        || is_strictly_within(path, &["/tmp", "/var/tmp", "/run"])
}

fn is_strictly_within(path: &Path, folders: &[impl AsRef<Path>]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder) && path != folder.as_ref())
}

/// The last step, since it depends on all that the session is shown.
fn close_side_doors(plan: &mut Plan, mounts: &MountTable, with_keys: &[PathBuf]) {
    let mut emptied = std::mem::take(&mut plan.emptied);
    emptied.retain(|folder| plan.is_mounted_from_host(folder) || !is_left_out(folder, plan));
    plan.emptied = emptied;
    plan.hidden.extend(second_mounts::paths_to_hide(plan, mounts, with_keys));
    // A folder that is mounted from the host lies over the filtered copies in it.
    let replaced = plan.home.replaced.iter().map(|(path, _)| path);
    let originals = replaced.filter(|path| is_within(path, &plan.readable) && !plan.readable.contains(path));
    plan.hidden.extend(originals.cloned().collect::<Vec<_>>());
    let around_project = outermost(plan.writable.iter().filter_map(|folder| empty_folder_around(folder, plan)));
    plan.emptied.extend(around_project);
}

/// The outermost folder that exists inside only to hold this one. It is read-only, so that a write beside the project
/// fails at once rather than seeming to work.
fn empty_folder_around(folder: &Path, plan: &Plan) -> Option<PathBuf> {
    let is_only_a_holder = |holder: &&Path| {
        is_left_out(holder, plan)
            && !plan.home.leads_to_tool(holder)
            && !plan.is_mounted_from_host(holder)
            && !plan.private.iter().any(|private| private.starts_with(holder))
    };
    folder.ancestors().skip(1).take_while(is_only_a_holder).last().map(Into::into)
}

fn outermost(paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = paths.collect();
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(&*outer));
    paths
}
