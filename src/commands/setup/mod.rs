//! `setup`: one guided start. It creates the vault, and offers to store each credential that `scan` finds.

mod current;
mod github_cli;
mod key_files;
mod ssh;
mod ssh_hosts;
mod tokens;

use anyhow::{Result, ensure};
use garita_admin::protocol::{CredentialInfo, Request};
use garita_policy::presets::AGENTS;
use garita_policy::text;

use crate::client::Client;
use crate::console::{self, BOLD, say};
use crate::paths::find_program;
use crate::run::Layout;

pub fn setup(client: &Client) -> Result<()> {
    ensure!(
        console::terminal().is_some(),
        "`setup` asks questions, so it needs a terminal; scripts can use `init`, `add`, `import --yes` and `ssh-trust`"
    );
    let layout = Layout::anywhere()?;
    say!("Garita will look for your credentials, and ask about each one. Agents can use those that you store,")?;
    say!("but never see them. No file is changed unless you have seen the change and agreed to it.\n")?;
    client.create_vault_if_missing()?;
    let mut control = client.authenticate()?;

    tokens::offer(&mut control, &layout)?;
    ssh::offer(&mut control, &layout)?;

    let credentials: Vec<CredentialInfo> = control.call(&Request::Credentials)?;
    let names: Vec<String> = credentials.iter().map(|credential| credential.name.to_string()).collect();
    if names.is_empty() {
        say!("\nThe vault is empty. `garita add` stores a credential, and an agent is confined without one too.")?;
    } else {
        say!("\nThe vault holds {}. `garita add` stores others.", text::host_list(&names))?;
    }
    say!("To start an agent, run this in a project's folder:\n")?;
    Ok(say!("  {BOLD}garita run -- {}{BOLD:#}", installed_agent())?)
}

fn installed_agent() -> &'static str {
    let mut commands = AGENTS.iter().map(|agent| agent.command.as_str());
    commands.find(|command| find_program(command.as_ref(), &[]).is_some()).unwrap_or("YOUR_AGENT")
}
