//! Runs one command over SSH through the proxy, without the ssh program.

use std::sync::Arc;

use anyhow::Result;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use russh::ChannelMsg;
use russh::keys::PublicKeyOrCertificate;
use tokio_util::task::AbortOnDropHandle;

/// The status that Garita gives a command which it refuses. ssh uses the same for its own failures.
const REFUSED_STATUS: u32 = 255;
const RELAY_BUFFER_BYTES: usize = 64 * 1024;

#[derive(Default)]
pub struct CommandOutput {
    /// `None` if a signal ended the command.
    pub status: Option<u32>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl CommandOutput {
    /// The refusal's code, if Garita refused the command. SSH has no field for a refusal, so Garita writes
    /// `garita: CODE: MESSAGE` on standard error.
    pub fn refusal_code(&self) -> Option<&str> {
        if self.status != Some(REFUSED_STATUS) {
            return None;
        }
        let refusal = std::str::from_utf8(self.stderr.strip_prefix(b"garita: ")?).ok()?;
        refusal.split(':').next()
    }
}

/// Runs a command with no input, on a stream from `ProxyClient::open_ssh`. Each of its outputs is cut soon after
/// `output_limit` bytes.
pub async fn run_command(stream: Upgraded, user: &str, command: &str, output_limit: usize) -> Result<CommandOutput> {
    // russh moves its stream to a task that outlives this future. The relay does not, so a cancelled call hangs up.
    let (mut relay_end, russh_end) = tokio::io::duplex(RELAY_BUFFER_BYTES);
    let _relay = AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::io::copy_bidirectional(&mut TokioIo::new(stream), &mut relay_end).await
    }));

    let mut session = russh::client::connect_stream(Arc::default(), russh_end, AcceptAnyHostKey).await?;
    session.authenticate_none(user).await?;
    let mut channel = session.channel_open_session().await?;
    channel.exec(false, command).await?;
    channel.eof().await?;

    let mut output = CommandOutput::default();
    while let Some(message) = channel.wait().await {
        match message {
            ChannelMsg::Data { data } if output.stdout.len() <= output_limit => output.stdout.extend(data),
            ChannelMsg::ExtendedData { data, .. } if output.stderr.len() <= output_limit => output.stderr.extend(data),
            ChannelMsg::ExitStatus { exit_status } => output.status = Some(exit_status),
            _ => {}
        }
    }
    Ok(output)
}

/// The other end is the daemon, over loopback, and this client has no secret to give away.
struct AcceptAnyHostKey;

impl russh::client::Handler for AcceptAnyHostKey {
    type Error = russh::Error;

    async fn check_server_key(&mut self, _: &PublicKeyOrCertificate) -> Result<bool, russh::Error> {
        Ok(true)
    }
}
