//! The `garita` binary: reads the command line and hands over to one command.

mod cli;
mod commands;
mod console;
mod daemon;
mod drill;
mod exports;
mod findings;
mod link;
mod mcp;
mod paths;
mod proxied;
mod public;
mod run;
mod ssh_config;

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use cli::{Audit, Cli, Command, Policy, SecretCommand};
use commands::{audit, backup, cards, credentials, doctor, import, policy, scan, sessions, ssh, vault, watch};
use link::Link;

fn main() -> ExitCode {
    match dispatch(Cli::parse()) {
        Ok(code) => code,
        // Whoever reads the output has had enough, as `head` does.
        Err(error) if error.chain().any(is_broken_pipe) => ExitCode::SUCCESS,
        Err(error) => {
            console::tell(format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn dispatch(cli: Cli) -> Result<ExitCode> {
    let link = || Link::new(cli.passphrase_file.clone());
    match cli.command {
        Command::Run(options) => return run::run(link()?, options),
        Command::Audit(Audit::Verify { dir, expect }) => return audit::verify(&link()?, dir, expect),
        Command::Init => vault::init(&link()?),
        Command::Unlock => vault::unlock(&link()?),
        Command::Lock => vault::lock(&link()?),
        Command::Passwd { new_passphrase_file } => vault::passwd(&link()?, new_passphrase_file),
        Command::Serve(options) => daemon::serve(link()?, options),
        Command::Stop => vault::stop(&link()?),
        Command::Status(format) => vault::status(&link()?, format),
        Command::Add(options) => credentials::add(&link()?, options),
        Command::Remove { name } => credentials::remove(&link()?, name),
        Command::List(format) => credentials::list(&link()?, format),
        Command::Presets => credentials::presets(),
        Command::Secret(SecretCommand::Set { name, key }) => credentials::set_secret(&link()?, name, &key),
        Command::Policy(Policy::Apply { yes, file }) => policy::apply(&link()?, &file, yes),
        Command::Policy(Policy::Show) => policy::show(&link()?),
        Command::Policy(Policy::Edit) => policy::edit(&link()?),
        Command::Policy(Policy::Check { file }) => policy::check(&file),
        Command::Policy(Policy::Explain { method, url }) => policy::explain(&link()?, &method, &url),
        Command::Env => sessions::env(&link()?),
        Command::Pending(format) => cards::pending(&link()?, format),
        Command::Approve { id } => cards::approve(&link()?, id),
        Command::Deny { id } => cards::deny(&link()?, id),
        Command::Watch => watch::watch(&link()?),
        Command::Sessions(format) => sessions::list(&link()?, format),
        Command::Revoke { id, all: _ } => sessions::revoke(&link()?, id),
        Command::Audit(Audit::Head) => audit::head(&link()?),
        Command::Audit(Audit::Sessions(format)) => audit::sessions(&link()?, format),
        Command::Audit(Audit::Activity(format)) => audit::activity(&link()?, format),
        Command::SshProxy { host, port, alias } => return ssh::proxy(&host, port, alias),
        Command::SshConfig => ssh::config(&link()?),
        Command::SshTrust { file, forget } => ssh::trust(&link()?, file, forget),
        Command::Mcp => mcp::serve(),
        Command::Admin => vault::admin(&link()?),
        Command::Scan(format) => scan::scan(format),
        Command::Import { yes, file } => import::import(&link()?, &file, yes),
        Command::Doctor { apparmor_profile: true } => doctor::apparmor_profile(),
        Command::Doctor { .. } => return doctor::doctor(&link()?),
        Command::Backup { file } => backup::backup(&link()?, &file),
        Command::Restore { file } => backup::restore(&link()?, &file),
        Command::Drill { auto } => drill::drill(auto),
        Command::Completions { shell } => cli::completions(shell),
        Command::Warden { descriptor } => Ok(garita_sandbox::warden_main(descriptor)?),
        Command::ManPages { folder } => cli::man_pages(folder),
        Command::DrillAgent => drill::agent::main(),
        #[cfg(target_os = "macos")]
        Command::Notification { title, body } => {
            Ok(console::json(&garita_notifier::notification_is_denied(&title, &body).map_err(anyhow::Error::msg)?)?)
        }
    }?;
    Ok(ExitCode::SUCCESS)
}

fn is_broken_pipe(error: &(dyn std::error::Error + 'static)) -> bool {
    let direct = error.downcast_ref::<io::Error>();
    let from_rows = error
        .downcast_ref()
        .and_then(|error| if let garita_admin::client::Error::Output(e) = error { Some(e) } else { None });
    direct.or(from_rows).is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
