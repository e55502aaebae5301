//! `garita run`: starts a session, and stands in for its process until that ends.

mod environment;
mod home;
mod layout;
mod plan;
pub mod presets;
mod reach;
mod registration;
mod repository;
mod supervise;
mod supplies;

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, anyhow};
use garita_admin::client::Control;
use garita_admin::protocol::{Prepared, Request, Status};
use garita_sandbox::Confined;

pub use environment::{inherited, is_removed};
pub use layout::Layout;
pub use supplies::PROXY_FILE;

use crate::cli::Run;
use crate::console;
use crate::link::Link;
use crate::reviews::Reviews;
use registration::Registration;
use supervise::Running;

pub fn run(mut link: Link, options: Run) -> Result<ExitCode> {
    // A folder that cannot be confined is told before the passphrase is asked.
    let layout = (!options.unconfined).then(Layout::here).transpose()?;
    let mut control = link.authorised_if_possible()?;
    // This process lives as long as the agent, so it keeps no passphrase.
    link.forget_passphrase();
    let scope = (!options.with.is_empty()).then(|| options.with.clone());
    let (names, texts): (Vec<_>, _) = inherited().unzip();
    let prepared: Prepared = control.call(&Request::Prepare { scope: scope.clone(), texts })?;
    let with_secrets: Vec<String> =
        names.into_iter().zip(&prepared.holds_secret).filter_map(|(name, holds)| holds.then_some(name)).collect();

    let signals = supervise::catch_signals()?;
    let started = match &layout {
        Some(layout) => confined(&link, &mut control, layout, &options, prepared, &with_secrets)?,
        None => match unconfined(&link, &options, &prepared, &with_secrets) {
            Ok(started) => started,
            Err(error) => {
                console::tell(format!("cannot run {}: {error}", options.command[0].display()));
                return Ok(ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }));
            }
        },
    };
    let (mut running, descriptors) = started;
    let name = options.command[0].to_string_lossy().into_owned();
    let request = Request::Launch { pid: running.pid(), name, scope, confined: layout.is_some() };
    let reviews = Reviews::new(&link.home);
    let registration = Registration::start(control, link, request, descriptors).inspect_err(|_| running.kill())?;
    let status = running.supervise(signals, &reviews)?;
    if let Some(head) = registration.finish() {
        console::tell(format!("the log's head is {head}"));
    }
    Ok(supervise::pass_on(status))
}

type Started = (Running, (TcpListener, Option<std::os::fd::OwnedFd>));

fn confined(
    link: &Link,
    control: &mut Control,
    layout: &Layout,
    options: &Run,
    prepared: Prepared,
    with_secrets: &[String],
) -> Result<Started> {
    let daemon = control.call::<Status>(&Request::Status)?.proxy.context("the daemon has no address")?;
    let supplies = supplies::Supplies::new(&link.home.public(), daemon.port())?;
    let plan = plan::make(link, layout, options, &prepared, &supplies)?;
    crate::project_secrets::warn_of_project(&plan.workdir, &plan.hidden);
    let mut warden = Command::new(std::env::current_exe()?);
    warden.arg("warden");
    environment::confined(&mut warden, prepared.exports, &plan, &supplies, with_secrets);
    let unable = |error| {
        anyhow!(
            "cannot confine the session: {error}. `garita run --unconfined` runs it with all of your rights instead"
        )
    };
    let mut confined = Confined::prepare(warden, &plan).map_err(unable)?;
    let descriptors = (confined.listener.try_clone()?, confined.netlink.take());
    Ok((Running::Confined(confined), descriptors))
}

fn unconfined(link: &Link, options: &Run, prepared: &Prepared, with_secrets: &[String]) -> io::Result<Started> {
    let listener = TcpListener::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, 0)))?;
    rustix::net::listen(&listener, i32::MAX)?;
    let mut command = Command::new(&options.command[0]);
    command.args(&options.command[1..]);
    environment::unconfined(&mut command, &prepared.exports, listener.local_addr()?, &link.home.public(), with_secrets);
    if prepared.exports.has_ssh {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders =
            [crate::ssh_config::wrappers(&link.home.public())?].into_iter().chain(std::env::split_paths(&path));
        command.env("PATH", std::env::join_paths(folders).map_err(io::Error::other)?);
    }
    Ok((Running::Unconfined(command.spawn()?), (listener, None)))
}
