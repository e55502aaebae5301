//! The way of one channel: read the request, admit it, connect, and relay.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use garita_gate::{ApprovalDetails, Client, Outcome, Permit};
use garita_policy::{Action, Code, HostKeyAction, Refusal, RequestKind, SshPurpose, Target, text};
use garita_sshkeys::name_of;
use russh::ChannelReadHalf;
use russh::keys::HashAlg;

use crate::card;
use crate::connection::{ClientConnection, Jump};
use crate::push::HeldPush;
use crate::relay::{self, ClientChannel, Sequel};
use crate::request::SessionRequest;
use crate::upstream::{self, ChannelKind, HostChannel, OpenError, UnknownHostKey};

/// Input that comes this soon to a command with an `allow` rule gets an ordinary card, before the command starts.
const FIRST_INPUT_WAIT: Duration = Duration::from_millis(100);
const HOSTS_WITH_NO_SHELL: [&str; 4] = ["github.com", "ssh.github.com", "gitlab.com", "bitbucket.org"];
const MAX_JUMPS: usize = 16;
const SHOWN_HOST_CHARACTERS: usize = 300;

/// A channel that the gate has admitted and the host has opened.
pub(crate) struct OpenChannel {
    request: SessionRequest,
    host: HostChannel,
    permit: Permit,
}

pub(crate) enum Forward {
    Direct(Box<OpenChannel>),
    /// It leads to a host for which the vault has a key, so Garita answers for that host too.
    Jump(Box<ClientConnection>),
}

/// A command, a shell or a subsystem. It is `None` where the client leaves before it has asked for anything.
pub(crate) async fn open_session(
    connection: &Arc<ClientConnection>,
    channel: &mut ChannelReadHalf,
) -> Result<Option<OpenChannel>, Refusal> {
    let mut request = match SessionRequest::read(channel).await {
        Ok(Some(request)) => request,
        Ok(None) => return Ok(None),
        Err(refusal) => return Err(refuse(connection, "unreadable", refusal).await),
    };
    if request.purpose() == SshPurpose::Command && connection.has_rule_for(&request.command) {
        request.read_input(channel, 0, FIRST_INPUT_WAIT).await;
    }
    let purpose = if is_login_test(connection, &request) { SshPurpose::Read } else { request.purpose() };
    let action = connection.action(&request.command, purpose);
    let mut permit = admit(connection, action, card::for_session(&mut request, channel)).await?;
    // The policy may have changed since the look above, and the permit has the one that counts.
    let has_rule = permit.credential().is_some_and(|credential| credential.allows_command(&request.command));
    request.input_needs_approval |= purpose == SshPurpose::Command && has_rule;
    let host = connect(connection, &mut permit, ChannelKind::Session).await?;
    Ok(Some(OpenChannel { request, host, permit }))
}

/// `ssh -T git@github.com`, which people and agents run to see whether a key works. The reply is only a greeting.
fn is_login_test(connection: &ClientConnection, request: &SessionRequest) -> bool {
    request.is_plain_shell() && HOSTS_WITH_NO_SHELL.contains(&connection.target.host.as_str())
}

/// `ssh -L`, `-W` or `-J`.
pub(crate) async fn open_forward(
    connection: &Arc<ClientConnection>,
    host: &str,
    port: u32,
) -> Result<Forward, Refusal> {
    let next_hop = next_hop(connection, host, port);
    let (noun, purpose) = match next_hop {
        Some(_) => ("jump", SshPurpose::Preparation),
        None => ("forward", SshPurpose::Write),
    };
    let description = format!("[a {noun} to {}:{port}]", text::clipped(host, SHOWN_HOST_CHARACTERS));
    let details =
        async { if next_hop.is_some() { ApprovalDetails::default() } else { card::for_forward(&description) } };
    let mut permit = admit(connection, connection.action(&description, purpose), details).await?;
    let Some(target) = next_hop else {
        let host = connect(connection, &mut permit, ChannelKind::Forward { host, port }).await?;
        return Ok(Forward::Direct(Box::new(OpenChannel { request: SessionRequest::default(), host, permit })));
    };
    let client = client_for_jump(connection).map_err(|refusal| permit.fail(refusal))?;
    permit.set_result(Outcome::CLOSED);
    Ok(Forward::Jump(Box::new(ClientConnection {
        gate: connection.gate.clone(),
        client: Arc::new(client),
        target,
        user: String::new(),
        jump: Some(Jump { connection: connection.clone(), permit }),
    })))
}

/// Carries the channel until one side ends it. A push, or input that came too late, comes to the gate once more.
pub(crate) async fn carry(
    connection: &ClientConnection,
    client: &mut ClientChannel,
    channel: OpenChannel,
) -> Result<(), Refusal> {
    let command = channel.request.command.clone();
    let admit_sequel = |sequel| async {
        match sequel {
            Sequel::Push(push) => admit_push(connection, &command, push).await,
            Sequel::Input => {
                let action = connection.action(&command, SshPurpose::Write);
                admit(connection, action, async { card::for_late_input(&command) }).await
            }
        }
    };
    relay::run(client, channel.request, channel.host, channel.permit, connection.client.held_bytes(), admit_sequel)
        .await
}

async fn admit_push(connection: &ClientConnection, command: &str, push: HeldPush) -> Result<Permit, Refusal> {
    let HeldPush { repository, commands, command_bytes, pack } = push;
    let project = connection.client.project().map(Path::to_owned);
    let session_turn = connection.client.wait_for_push_turn().await?;
    let examined = garita_git::examine(&repository, commands, pack, project, session_turn).await;
    let details = card::for_push(command, &command_bytes, examined.lines, examined.summary);
    admit(connection, connection.push_action(command, examined.push), async { details }).await
}

/// Logs something that never becomes an action, and gives what to tell the client.
pub(crate) async fn refuse(connection: &ClientConnection, what: &str, refusal: Refusal) -> Refusal {
    let description = connection.action(&format!("[{what}]"), SshPurpose::Write).to_string();
    connection.gate.refuse(&connection.client, &description, refusal).await
}

async fn admit(
    connection: &ClientConnection,
    action: Action,
    details: impl Future<Output = ApprovalDetails>,
) -> Result<Permit, Refusal> {
    let push = action.push().cloned();
    let details = async {
        let mut details = details.await;
        if let Some(push) = push {
            details.title = Some(push.effect());
            details.kind = RequestKind::of_push(&push);
        }
        Ok(card::bind_to(connection, details))
    };
    connection.gate.admit(&connection.client, action, details).await
}

/// Opens the host's channel. A host key that is new, the host's or a jump host's, goes on a card first.
async fn connect(
    connection: &Arc<ClientConnection>,
    permit: &mut Permit,
    kind: ChannelKind<'_>,
) -> Result<HostChannel, Refusal> {
    let connect = async {
        let mut asked: Vec<Target> = Vec::new();
        loop {
            match upstream::open(connection, permit, kind).await {
                Ok(channel) => return Ok(channel),
                Err(OpenError::Refused(refusal)) => return Err(refusal),
                Err(OpenError::UnknownHostKey(unknown)) if asked.contains(&unknown.connection.target) => {
                    return Err(unknown.refusal());
                }
                // The connection is closed while the person decides, since no server would wait for that.
                Err(OpenError::UnknownHostKey(unknown)) => {
                    asked.push(unknown.connection.target.clone());
                    pin_host_key(&unknown).await?;
                }
            }
        }
    };
    let connected = tokio::select! {
        biased;
        refusal = permit.cancellation() => Err(refusal),
        connected = connect => connected,
    };
    connected.map_err(|refusal| permit.fail(refusal))
}

async fn pin_host_key(unknown: &UnknownHostKey) -> Result<(), Refusal> {
    let UnknownHostKey { connection, credential, key } = unknown;
    let known_hosts_line = format!("{} {}", name_of(&connection.target), key.to_string());
    let details = card::for_host_key(&known_hosts_line);
    let action = Action::PinHostKey(HostKeyAction {
        host: connection.target.clone(),
        credential: credential.clone(),
        fingerprint: format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256)),
        known_hosts_line,
    });
    // Channels that meet the same new host take turns, so that the first one's card serves them all.
    let _turn = unknown.wait_for_turn().await?;
    tokio::select! {
        biased;
        () = unknown.until_pinned() => Ok(()),
        permit = admit(connection, action, async { details }) => permit?.pin_host_key().await,
    }
}

fn client_for_jump(connection: &ClientConnection) -> Result<Client, Refusal> {
    let hops = std::iter::successors(Some(connection), |hop| Some(&*hop.jump.as_ref()?.connection));
    if hops.count() > MAX_JUMPS {
        return Err(Code::Policy.because(format!("Garita follows at most {MAX_JUMPS} jump hosts in a row.")));
    }
    connection.client.nested()
}

fn next_hop(connection: &ClientConnection, host: &str, port: u32) -> Option<Target> {
    let target = Target { host: host.parse().ok()?, port: port.try_into().ok()? };
    let snapshot = connection.gate.secrets.snapshot().ok()?;
    let has_key = snapshot.policy.ssh_credentials_at(&target).next().is_some();
    has_key.then_some(target)
}
