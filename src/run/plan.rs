//! Works out what one confined session may see and change, from the presets, the policy and the command line.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use garita_admin::protocol::Prepared;
use garita_sandbox::{HomePlan, Plan};

use super::layout::Layout;
use super::presets::HOME;
use super::reach::Reach;
use super::supplies::Supplies;
use super::{home, repository};
use crate::cli::Run;
use crate::link::Link;
use crate::paths::{expand_home, find_program, is_within, resolve_folder, with_target};

pub fn make(link: &Link, layout: &Layout, options: &Run, prepared: &Prepared, supplies: &Supplies) -> Result<Plan> {
    let (settings, state) = (&prepared.sandbox, fs::canonicalize(link.home.path())?);
    if let Some(port) = settings.host_ports.iter().find(|port| prepared.own_ports.contains(port)) {
        bail!("sandbox.host_ports: {port} is one of Garita's own ports, which no session may reach");
    }
    let repository = repository::around(layout);
    let (top, git_folder) = repository.clone().map(|repository| (repository.top, repository.git_dir)).unzip();
    let [to_write, to_read] =
        [asked_for(&options.write, &settings.writable)?, asked_for(&options.read, &settings.readable)?];
    let real = |asked: &[(PathBuf, PathBuf)]| Vec::from_iter(asked.iter().map(|(_, real)| real.clone()));
    let project = Vec::from_iter([layout.workdir.clone()].into_iter().chain(git_folder));
    let writable = outermost(real(&to_write).into_iter().chain(project.clone()));
    let reach = Reach { writable: &writable };
    for (path, real) in to_write.iter().chain(&to_read) {
        // Without itself, since wherever a link leads would otherwise count as writable, and so as harmless.
        let others = to_write.iter().map(|(_, other)| other.clone()).filter(|other| other != real);
        check_shareable(path, real, layout, Reach { writable: &Vec::from_iter(others.chain(project.clone())) })?;
    }

    let by_policy = settings.hidden.iter().map(|path| layout.workdir.join(expand_home(path.as_ref())));
    let mut hidden = Vec::from_iter(by_policy.flat_map(|path| with_target(resolve_folder(&path))));
    hidden.extend(link.passphrase_files().into_iter().chain([state.clone()]));
    let asked = [real(&to_write), real(&to_read), writable.clone()].concat();
    if let Some(path) = asked.iter().find(|path| is_within(path, &hidden)) {
        bail!("{} is hidden from sessions, by `sandbox.hidden` or as Garita's own", path.display());
    }
    // A store or a login that is asked for by name is shown.
    let agents = home::agents_of(&options.command);
    let others = HOME.agents.values().filter(|other| agents.iter().all(|agent| agent.login != other.login));
    let logins = others.flat_map(|other| other.login.iter()).flat_map(|login| layout.places(login));
    hidden.extend(layout.secret_stores().into_iter().chain(logins).filter(|store| !asked.contains(store)));

    let (home, mut private) = (home::plan(layout, &mut hidden), Vec::from_iter(other_home(layout)));
    let needed = [reach.on_path(), reach.link_targets(layout), reach.installation(options.command[0].as_ref())];
    let needed = needed.into_iter().flatten().filter(|path| is_out_of_sight(path, &home, &private)).chain(top);
    let needed = needed.filter(|path| !is_within(path, &hidden) && !is_within(path, &writable));
    let readable = outermost(real(&to_read).into_iter().chain(needed));

    let shared =
        agents.iter().flat_map(|agent| home::shared_with(agent, &options.command, layout, &mut private)).collect();
    let runtime_folder = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
    private.extend(runtime_folder.filter(|folder| folder.starts_with("/run/user")));
    Ok(Plan {
        command: options.command.clone(),
        workdir: layout.workdir.clone(),
        guard: repository::guard_plan(repository, layout, &writable, &state),
        git: find_program("git".as_ref(), &writable),
        host_ports: Vec::from_iter(BTreeSet::from_iter(settings.host_ports.iter().copied())),
        reserved_ports: prepared.own_ports.clone(),
        state: state.join("sandbox"),
        home,
        writable,
        shared,
        readable,
        private,
        hidden,
        tools: supplies.tools.clone(),
        proxy_port: supplies.proxy_port,
    })
}

/// Each path, and where it really is. One on the command line must exist; one in the policy may be for another machine.
fn asked_for(by_flag: &[PathBuf], by_policy: &[String]) -> Result<Vec<(PathBuf, PathBuf)>> {
    let by_policy = by_policy.iter().map(|path| expand_home(path.as_ref())).filter(|path| path.exists());
    let locate = |path: PathBuf| {
        let real = fs::canonicalize(&path).with_context(|| format!("cannot share {}", path.display()))?;
        Ok((path, real))
    };
    by_flag.iter().cloned().chain(by_policy).map(locate).collect()
}

fn check_shareable(path: &Path, real: &Path, layout: &Layout, reach: Reach) -> Result<()> {
    ensure!(
        reach.resolve(path).is_some(),
        "{} leads elsewhere through a link that a session could have made; name the place itself",
        path.display()
    );
    ensure!(
        !layout.home.starts_with(real),
        "{} is or holds your home folder; name the folders in it that are needed",
        real.display()
    );
    Ok(())
}

/// The home folder that the user database gives, where that is another than `$HOME` and no folder of the system's.
fn other_home(layout: &Layout) -> Option<PathBuf> {
    let home = fs::canonicalize(garita_sandbox::passwd_home()?).ok()?;
    let is_systems = home.parent().is_none() || ["/bin", "/usr", "/dev"].iter().any(|system| home.starts_with(system));
    (home != layout.home && !is_systems).then_some(home)
}

/// Whether a session would miss this path unless it is shown on purpose.
fn is_out_of_sight(path: &Path, home: &HomePlan, private: &[PathBuf]) -> bool {
    let mut covers = private.iter().map(PathBuf::as_path).chain(["/tmp", "/var/tmp", "/run"].map(Path::new));
    match path.strip_prefix(&home.path) {
        _ if home.path.starts_with(path) => false,
        Ok(inside) => !home.shows(inside),
        Err(_) => covers.any(|cover| path.starts_with(cover) && path != cover),
    }
}

fn outermost(paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(paths);
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(&*outer));
    paths
}
