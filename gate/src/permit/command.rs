//! Runs a credential's `from` command.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use garita_policy::{Code, Refusal, Secret};
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use zeroize::Zeroizing;

/// Long enough for a password manager to ask for a fingerprint.
const TIMEOUT: Duration = Duration::from_secs(60);
const OUTPUT_BYTES: usize = 2 * Secret::MAX_BYTES;

#[derive(Debug, thiserror::Error)]
enum CommandError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0}")]
    Failed(ExitStatus),
    #[error("it took over {} s", TIMEOUT.as_secs())]
    TimedOut,
    #[error("{0}")]
    BadOutput(String),
}

/// The command's output may be a secret even when it fails, so none of it goes into the refusal.
pub(super) async fn fetch(command: &[String]) -> Result<Secret, Refusal> {
    let result = tokio::time::timeout(TIMEOUT, run(command)).await.unwrap_or(Err(CommandError::TimedOut));
    result.map_err(|error| {
        Code::Upstream.because(format!("`{}` gave no secret ({error}). The request was not sent.", command[0]))
    })
}

async fn run(command: &[String]) -> Result<Secret, CommandError> {
    let mut child = Command::new(&command[0])
        .args(&command[1..])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    // The buffer never grows, since growing would leave a copy behind that nothing wipes.
    let mut output = Zeroizing::new(Vec::with_capacity(OUTPUT_BYTES + 1));
    child.stdout.take().expect("it is piped").take(OUTPUT_BYTES as u64).read_to_end(&mut output).await?;
    let status = child.wait().await?;
    // A command whose output was cut off fails for that reason, and the output's size is the better explanation.
    if !status.success() && output.len() < OUTPUT_BYTES {
        return Err(CommandError::Failed(status));
    }
    Secret::from_input(&output).map_err(CommandError::BadOutput)
}
