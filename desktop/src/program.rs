//! Runs a program of the person's desktop.

use std::process::Stdio;

use garita_gate::Desktop;
use garita_policy::{Code, Refusal};
use tokio::process::Command;

/// It runs outside the session, so it gets nothing that the session could have written: not its folder, and only the
/// variables that the launcher chose.
pub(crate) fn command(desktop: &Desktop, program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(&desktop.variables).current_dir("/");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

pub(crate) fn no_desktop() -> Refusal {
    Code::Policy.because("This session was started without a desktop.")
}
