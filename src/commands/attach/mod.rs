//! `attach`: lends credentials to another machine, and keeps the link to its relay up.

mod far_command;

use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::{Result, bail};
use garita_admin::client::{Control, Error};
use garita_admin::protocol::{CredentialInfo, Failure, Prepared, Request, VERSION};
use garita_policy::presets::AGENTS;
use garita_relay::GreetingError;

use crate::cli::Attach;
use crate::client::Client;
use crate::{console, relay, run};
use far_command::{FarCommand, Spawner};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
const DAEMON_POLL_INTERVAL: Duration = Duration::from_millis(500);
/// What ssh exits with when it could not connect.
const SSH_FAILURE: i32 = 255;

/// How one run of the command has ended.
enum Ending {
    /// It gave no working link. The text says why.
    Failed(String),
    Dropped(String),
    StoppedOverThere,
    DaemonStopped,
}

pub fn attach(mut client: Client, options: &Attach) -> Result<()> {
    let spawner = Spawner::new(options.command.clone())?;
    let mut control = lend(&mut client, options, &spawner.label())?;
    let mut has_worked = false;
    let mut pause = FIRST_PAUSE;
    loop {
        match run_link(&mut control, &spawner)? {
            Ending::Failed(why) if !has_worked => bail!(why),
            Ending::Failed(_) => pause = LONGEST_PAUSE.min(2 * pause),
            Ending::Dropped(why) => {
                console::tell(format!("the link has dropped, since {why}; reconnecting"));
                pause = FIRST_PAUSE;
            }
            Ending::StoppedOverThere => {
                console::tell("the relay was stopped over there, by `garita stop` or by another `garita attach`");
                return Ok(());
            }
            Ending::DaemonStopped => {
                console::tell("the daemon has stopped; waiting until the vault is unlocked again");
                while client.find_unlocked_daemon()?.is_none() {
                    std::thread::sleep(DAEMON_POLL_INTERVAL);
                }
                control = lend(&mut client, options, &spawner.label())?;
            }
        }
        has_worked = true;
        std::thread::sleep(pause);
    }
}

/// Gives a connection that may make links to this machine, and has no other authority.
fn lend(client: &mut Client, options: &Attach, command: &str) -> Result<Control> {
    let mut control = client.authenticate()?;
    client.passphrase.forget();
    let stored: Vec<CredentialInfo> = control.call(&Request::Credentials)?;
    let mut credentials = Vec::new();
    let mut logins = Vec::new();
    for name in &options.with {
        let name = name.to_ascii_lowercase();
        let agent = name.strip_suffix(":login").unwrap_or(&name);
        if let Some(credential) = stored.iter().find(|credential| credential.name.as_str() == name) {
            credentials.push(credential.name.clone());
        } else if let Some(file) = run::lent_logins::to_lend(agent)? {
            logins.push(file);
        } else {
            let agents: Vec<&str> = AGENTS.iter().map(|agent| agent.command.as_str()).collect();
            bail!("`{name}` is neither a credential, as `garita list` shows them, nor one of {}", agents.join(", "));
        }
    }
    let prepared: Prepared = control.call(&Request::Prepare { scope: Some(Vec::new()), texts: Vec::new() })?;
    if !prepared.can_show_cards {
        console::tell(run::NOTHING_SHOWS_CARDS);
    }
    control.call::<()>(&Request::Attach { command: command.into(), credentials, logins })?;
    Ok(control)
}

fn run_link(control: &mut Control, spawner: &Spawner) -> Result<Ending> {
    let (command, socket) = spawner.spawn()?;
    let label = spawner.label();
    match garita_relay::read_greeting(&socket) {
        Ok(()) => {}
        Err(GreetingError::Missing) => return Ok(Ending::Failed(explain_missing_relay(command, &label))),
        Err(GreetingError::OtherVersion(theirs)) => {
            let theirs = garita_policy::text::clipped(&theirs, 40);
            bail!("`{label}` reaches Garita {theirs}, and this is {VERSION}. {}", what_to_install());
        }
    }
    let mut was_ready = false;
    let ended = control.exchange::<String>(&Request::Link, &[socket.as_fd()], |_| {
        was_ready = true;
        console::tell(format!("attached to `{label}`. Use `garita run` there; Ctrl-C here detaches"));
        Ok(())
    });
    drop(socket);
    let status = command.end();
    Ok(match ended {
        Err(Error::Lost | Error::Refused(Failure::Stopping)) => Ending::DaemonStopped,
        Err(error) => return Err(error.into()),
        Ok(_) if !was_ready => Ending::Failed(format!("the relay that `{label}` ran has ended as it started")),
        Ok(_) if status == Some(relay::STOPPED.into()) => Ending::StoppedOverThere,
        Ok(why) => Ending::Dropped(why),
    })
}

fn explain_missing_relay(command: FarCommand, label: &str) -> String {
    match command.end() {
        Some(SSH_FAILURE) => format!("`{label}` has failed to connect"),
        _ => format!(
            "`{label} garita relay` started no relay. If Garita is missing or older there: {}",
            what_to_install()
        ),
    }
}

fn what_to_install() -> String {
    format!(
        "Install Garita {VERSION} there, in a folder that is on the PATH of a non-interactive shell, such as \
         /usr/local/bin. The release's garita-{VERSION}-ARCH-linux-static runs in any Linux image"
    )
}
