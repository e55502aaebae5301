//! The `garita` binary: reads the command line and hands over to one command.

mod attachment;
mod cli;
mod client;
mod commands;
mod console;
mod daemon;
mod daemon_lock;
mod daemon_ports;
mod desktop_probe;
mod drill;
mod exports;
mod findings;
mod mcp;
mod paths;
mod project_secrets;
mod proxy_client;
mod public;
mod relay;
mod review_cards;
mod reviews;
mod run;
mod session_network;
mod signing;
mod ssh_config;
mod stand_in;

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use cli::{AuditCommand, Cli, Command, PolicyCommand, SecretCommand};
use client::Client;
use commands::{
    audit, backup, cards, credentials, doctor, explain, grants, import, policy, scan, sessions, ssh, ssh_proxy, vault,
    watch,
};

fn main() -> ExitCode {
    if cfg!(target_feature = "crt-static") {
        garita_sandbox::use_built_in_lookups();
    }
    match dispatch(Cli::parse()) {
        Ok(code) => code,
        // The reader of the output has closed it early, as `head` does. That is no failure.
        Err(error) if error.chain().any(is_broken_pipe) => ExitCode::SUCCESS,
        Err(error) => {
            console::tell(format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// The commands that choose their own exit code return it early.
fn dispatch(cli: Cli) -> Result<ExitCode> {
    // Made only for the commands that need it, since the others also work inside a confined session.
    let client = || Client::from_environment(cli.passphrase_file.clone()).inspect(run::state::finish_interrupted);
    match cli.command {
        Command::Run(options) => return run::run(client()?, options),
        Command::Audit(AuditCommand::Verify { dir, expect }) => return audit::verify(&client()?, dir, expect),
        Command::Relay => return relay::serve(&Client::from_environment(None)?),
        Command::Attach(options) => commands::attach::attach(client()?, &options),
        Command::Setup => commands::setup::setup(&client()?),
        Command::Init => client()?.create_vault(),
        Command::Unlock => vault::unlock(&client()?),
        Command::Lock => vault::lock(&client()?),
        Command::Passwd { new_passphrase_file } => vault::passwd(&client()?, new_passphrase_file),
        Command::Serve(options) => daemon::serve(client()?, options),
        Command::Stop => commands::daemon::stop(&client()?),
        Command::Status(format) => commands::daemon::status(&client()?, format),
        Command::Add(options) => credentials::add(&client()?, options),
        Command::Remove { name } => credentials::remove(&client()?, name),
        Command::List(format) => credentials::list(&client()?, format),
        Command::Presets => credentials::presets(),
        Command::Secret(SecretCommand::Set { name, key }) => credentials::set_secret(&client()?, name, &key),
        Command::Policy(PolicyCommand::Apply { yes, file }) => policy::apply(&client()?, &file, yes),
        Command::Policy(PolicyCommand::Show) => policy::show(&client()?),
        Command::Policy(PolicyCommand::Edit) => policy::edit(&client()?),
        Command::Policy(PolicyCommand::Check { file }) => policy::check(&file),
        Command::Policy(PolicyCommand::Explain { method, url }) => explain::explain(&client()?, &method, &url),
        Command::Env => sessions::env(&client()?),
        Command::Pending(format) => cards::pending(&client()?, format),
        Command::Approve(options) => cards::approve(&client()?, options),
        Command::Grants(format) => grants::list(&client()?, format),
        Command::Deny { id } => cards::deny(&client()?, id),
        Command::Watch => watch::watch(&client()?),
        Command::Review(options) => commands::review::review(&client()?, options),
        Command::Sessions(format) => sessions::list(&client()?, format),
        Command::Revoke { id: Some(id), all: _ } if grants::is_grant_id(&id) => grants::revoke(&client()?, id),
        Command::Revoke { id, all: _ } => sessions::revoke(&client()?, id),
        Command::Audit(AuditCommand::Head) => audit::head(&client()?),
        Command::Audit(AuditCommand::Sessions(format)) => audit::sessions(&client()?, format),
        Command::Audit(AuditCommand::Activity(options)) => audit::activity(&client()?, options),
        Command::Report(options) => commands::report::report(&client()?, options),
        Command::SshProxy { host, port, alias } => return Ok(ssh_proxy::ssh_proxy(&host, port, alias.as_deref())),
        Command::SshConfig => ssh::config(&client()?),
        Command::SshTrust { file, forget } => ssh::trust(&client()?, file, forget),
        Command::SshKeygen { arguments } => signing::run_as_ssh_keygen(&arguments),
        Command::DesktopProgram { stand_in, arguments } => commands::desktop::run_in_place_of(&stand_in, &arguments),
        #[cfg(target_os = "linux")]
        Command::WaylandClipboard => commands::wayland_clipboard::serve(),
        Command::Mcp => mcp::serve(),
        Command::Admin => commands::daemon::admin(&client()?),
        Command::Scan(format) => scan::scan(format),
        Command::Import { yes, file } => import::import(&client()?, &file, yes),
        Command::Doctor { apparmor_profile: true } => doctor::apparmor_profile(),
        Command::Doctor { .. } => return doctor::doctor(&client()?),
        // It finishes interrupted sessions itself, once it has removed what was set aside before.
        Command::Clean => commands::clean::clean(&Client::from_environment(None)?),
        Command::Backup { file } => backup::backup(&client()?, &file),
        Command::Restore { file } => backup::restore(&client()?, &file),
        Command::Drill { auto } => drill::drill(auto),
        Command::Completions { shell } => cli::completions(shell),
        Command::Warden { descriptor } => Ok(garita_sandbox::warden_main(descriptor)?),
        Command::ManPages { folder } => cli::man_pages(folder),
        Command::DrillAgent => drill::agent::main(),
        #[cfg(target_os = "macos")]
        Command::Notification { title, body } => {
            let is_denied = garita_notifier::notification_is_denied(&title, &body)?;
            Ok(console::json(&is_denied)?)
        }
    }?;
    // Afterwards, so that it never delays a `lock` or a `revoke`. `run` and `review` do it first.
    if let Ok(client) = client() {
        reviews::Reviews::new(&client.home).finish_interrupted();
    }
    Ok(ExitCode::SUCCESS)
}

fn is_broken_pipe(error: &(dyn std::error::Error + 'static)) -> bool {
    let io_error = match error.downcast_ref() {
        Some(garita_admin::client::Error::Output(io_error)) => Some(io_error),
        _ => error.downcast_ref::<io::Error>(),
    };
    io_error.is_some_and(|io_error| io_error.kind() == io::ErrorKind::BrokenPipe)
}
