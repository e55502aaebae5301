//! Carries an admitted channel both ways, each at the pace of its reader.

mod ends;
mod to_client;
mod to_host;

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use garita_gate::{HeldBytes, Outcome, Permit};
use garita_git::ReportReader;
use garita_policy::Refusal;
use russh::{Channel, ChannelReadHalf, ChannelWriteHalf, Sig, client, server};
use tokio_util::sync::CancellationToken;

use crate::push::{HeldPush, PushReader};
use crate::request::{GitCommand, SessionRequest};
use crate::upstream::{HostChannel, HostConnection};
use ends::Ends;
pub(crate) use to_client::STDERR;
use to_client::ToClient;
use to_host::ToHost;

const HANG_UP_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a command whose output is no longer read gets to end by itself, and so to give its own status.
const UNREAD_OUTPUT_GRACE: Duration = Duration::from_secs(1);
/// What a shell reports for a command that SIGPIPE has ended.
const BROKEN_PIPE_STATUS: u32 = 141;

/// The client's side of a channel.
pub(crate) struct ClientChannel {
    pub reader: ChannelReadHalf,
    pub writer: ChannelWriteHalf<server::Msg>,
    pub session: server::Handle,
    /// Cancelled when the client closes the channel or the connection.
    pub closed: CancellationToken,
    /// Cancelled when the client can no longer write the output anywhere.
    pub output_unread: CancellationToken,
}

/// What a running command's input holds that its own permit does not cover.
pub(crate) enum Sequel {
    /// A git push, once its refs are known.
    Push(HeldPush),
    /// Any input to a command that was permitted with none.
    Input,
}

enum EndedBy {
    Host,
    Client,
    BrokenPipe,
}

/// Stops the remote command if the relay is dropped before the command has ended.
struct RemoteCommand(Option<(ChannelWriteHalf<client::Msg>, HostConnection)>);

impl ClientChannel {
    pub fn new(channel: Channel<server::Msg>, session: server::Handle, closed: CancellationToken) -> Self {
        let (reader, writer) = channel.split();
        Self { reader, writer, session, closed, output_unread: CancellationToken::new() }
    }
}

/// The input is held back while `admit_sequel` runs.
pub(crate) async fn run<F: Future<Output = Result<Permit, Refusal>>>(
    client: &mut ClientChannel,
    request: SessionRequest,
    host: HostChannel,
    mut permit: Permit,
    held_bytes: Arc<HeldBytes>,
    admit_sequel: impl FnOnce(Sequel) -> F,
) -> Result<(), Refusal> {
    let (mut from_host, host_writer) = host.channel.split();
    let mut command = RemoteCommand(None);
    let (host_writer, _) = command.0.insert((host_writer, host.connection));
    let ends = Ends::default();
    let push = match request.git_command() {
        Some(GitCommand::Push { repository }) => Some(PushReader::new(repository, held_bytes)),
        _ => None,
    };
    let expects_status = !request.command.is_empty();
    let mut to_client = ToClient::new(&client.writer, &client.session, &ends, permit.masks(), expects_status);
    to_client.push_report = push.is_some().then(ReportReader::default);
    let mut to_host = ToHost::new(&mut client.reader, host_writer, &ends, permit.body_digest());
    let mut sequel_permit = None;

    let upload = async {
        let input_needs_approval = request.input_needs_approval;
        to_host.start(request).await?;
        let sequel = match push {
            Some(push) => to_host.read_push(push).await?.map(|(push, held)| (Sequel::Push(push), held)),
            None if input_needs_approval => to_host.first_input().await.map(|held| (Sequel::Input, held)),
            None => None,
        };
        if let Some((sequel, held)) = sequel {
            let cancellation = sequel_permit.insert(admit_sequel(sequel).await?).cancellation();
            return tokio::select! {
                biased;
                refusal = cancellation => Err(refusal),
                () = to_host.run(held) => Ok(()),
            };
        }
        to_host.run(Default::default()).await;
        Ok(())
    };
    // A client closes a channel once both directions have ended. It has not left then: its last input is still due
    // to the host, and a command that has closed its output runs on.
    let client_left = async {
        client.closed.cancelled().await;
        if ends.output() {
            pending::<()>().await;
        }
    };
    let broken_pipe = async {
        client.output_unread.cancelled().await;
        tokio::time::sleep(UNREAD_OUTPUT_GRACE).await;
    };
    let ended = tokio::select! {
        biased;
        refusal = permit.cancellation() => Err(refusal),
        () = client_left => Ok(EndedBy::Client),
        () = broken_pipe => Ok(EndedBy::BrokenPipe),
        result = upload => result.map(|()| EndedBy::Client),
        result = to_client.run(&mut from_host) => result.map(|()| EndedBy::Host),
    };

    let result = to_client.result.unwrap_or(Outcome::CLOSED);
    permit.set_result(result.clone());
    if let Some(sequel_permit) = &mut sequel_permit {
        match to_client.push_report.and_then(|report| report.rejected_refs()) {
            Some(rejected) => sequel_permit.set_rejected(rejected.is_whole_push, rejected.message),
            None => sequel_permit.set_result(result),
        }
    }
    match ended {
        Ok(EndedBy::Host) => command.ended(&permit),
        Ok(EndedBy::Client) => {}
        Ok(EndedBy::BrokenPipe) => {
            command.close_pipes();
            let _ = client.writer.exit_status(BROKEN_PIPE_STATUS).await;
        }
        // The gate has refused the sequel, and has logged that itself.
        Err(refusal) if refusal.is_logged() => return Err(refusal),
        Err(refusal) => {
            if let Some(sequel_permit) = &mut sequel_permit {
                sequel_permit.fail(refusal.clone());
            }
            return Err(permit.fail(refusal));
        }
    }
    Ok(())
}

impl RemoteCommand {
    fn ended(mut self, permit: &Permit) {
        if let Some((_, connection)) = self.0.take() {
            connection.keep_warm(permit);
        }
    }

    /// As without Garita, only a program that goes on writing is stopped, by SIGPIPE.
    fn close_pipes(mut self) {
        if let Some((channel, connection)) = self.0.take() {
            tokio::spawn(tokio::time::timeout(HANG_UP_TIMEOUT, async move {
                let _ = channel.close().await;
                connection.hang_up().await;
            }));
        }
    }
}

impl Drop for RemoteCommand {
    fn drop(&mut self) {
        let Some((channel, connection)) = self.0.take() else { return };
        // Without a terminal, a server lets a command run on after its connection has closed.
        tokio::spawn(tokio::time::timeout(HANG_UP_TIMEOUT, async move {
            let _ = channel.signal(Sig::HUP).await;
            let _ = channel.signal(Sig::TERM).await;
            let _ = channel.close().await;
            connection.hang_up().await;
        }));
    }
}
