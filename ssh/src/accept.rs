//! Ends the client's SSH, and gives each of its channels a task. A handler only answers and hands over, since one
//! that waited for a person would stall the whole connection.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use garita_egress::Stream;
use garita_gate::{Client, Gate};
use garita_policy::{Code, Refusal, Target, text};
use russh::server::{Auth, ChannelOpenHandle, Config, Handle, Handler, Msg, Session, run_stream};
use russh::{Channel, ChannelId, ChannelOpenFailure, Disconnect, MethodKind, Pty, SshId, cipher};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::connection::ClientConnection;
use crate::end_of_write::{EndOfWrite, SERVER_ID};
use crate::pipeline::{self, Forward};
use crate::relay::{ClientChannel, STDERR};
use crate::upstream::{PACKET_BYTES, WINDOW_BYTES};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CHANNELS: usize = 256;
const MAX_USER_BYTES: usize = 256;
/// More than a window of input, so that a channel that waits for its card does not stall the others.
const BUFFERED_MESSAGES: usize = 1024;
/// What ssh itself exits with when it cannot connect.
const REFUSED_STATUS: u32 = 255;

/// Serves one client connection in the background, as if it were `target`.
pub fn serve(gate: Arc<Gate>, client: Arc<Client>, target: Target, stream: Stream) {
    tokio::spawn(serve_connection(ClientConnection { gate, client, target, user: String::new(), jump: None }, stream));
}

/// Boxed, since a jump comes back here.
fn serve_connection(connection: ClientConnection, stream: Stream) -> Pin<Box<dyn Future<Output = ()> + Send>> {
    Box::pin(async move {
        let Ok(config) = config(&connection.gate) else { return };
        let server = Server { connection: Arc::new(connection), channels: HashMap::new() };
        if let Ok(Ok(session)) = tokio::time::timeout(LOGIN_TIMEOUT, run_stream(Arc::new(config), stream, server)).await
            && let Err(error) = session.await
        {
            tracing::debug!("an SSH connection ended: {error}");
        }
    })
}

fn config(gate: &Gate) -> Result<Config, Refusal> {
    let mut config = Config::default();
    config.server_id = SshId::Standard(SERVER_ID.into());
    config.keys = vec![garita_sshkeys::host_key(&gate.secrets.snapshot()?.ca_key)];
    // The kernel has already said who this is.
    config.methods = [MethodKind::None][..].into();
    // The client picks among these, and left to itself it takes a cipher that is several times slower.
    config.preferred.cipher = vec![cipher::AES_128_GCM, cipher::AES_256_GCM].into();
    config.inactivity_timeout = None;
    config.window_size = WINDOW_BYTES;
    config.maximum_packet_size = PACKET_BYTES;
    config.max_channels = MAX_CHANNELS;
    config.channel_buffer_size = BUFFERED_MESSAGES;
    Ok(config)
}

/// A channel that the client has asked for, and that has not been accepted yet.
struct NewChannel {
    connection: Arc<ClientConnection>,
    channel: Channel<Msg>,
    reply: ChannelOpenHandle,
    session: Handle,
    /// Cancelled when the client closes the channel or the connection.
    closed: CancellationToken,
}

impl NewChannel {
    async fn serve_session(self, end_of_write: EndOfWrite) {
        self.reply.accept().await;
        let mut client = ClientChannel::new(self.channel, self.session, self.closed);
        client.output_unread = end_of_write.heard();
        let opening = pipeline::open_session(&self.connection, &mut client.reader);
        let result = match client.closed.run_until_cancelled(opening).await {
            Some(Ok(Some(channel))) => pipeline::carry(&self.connection, &mut client, channel).await,
            Some(Err(refusal)) => Err(refusal),
            Some(Ok(None)) | None => Ok(()),
        };
        // These fail only if the client has left.
        if let Err(refusal) = result {
            let _ = client.writer.extended_data_bytes(STDERR, refusal_line(&refusal) + "\r\n").await;
            let _ = client.writer.exit_status(REFUSED_STATUS).await;
        }
        let _ = client.writer.eof().await;
        let _ = client.writer.close().await;
    }

    async fn serve_forward(self, host: String, port: u32) {
        let opening = pipeline::open_forward(&self.connection, &host, port);
        let Some(opened) = self.closed.run_until_cancelled(opening).await else { return };
        let id = self.channel.id();
        match opened {
            Ok(Forward::Direct(channel)) => {
                self.reply.accept().await;
                let mut client = ClientChannel::new(self.channel, self.session, self.closed);
                // A forward has nowhere to show why it was cut. The log has that.
                let _ = pipeline::carry(&self.connection, &mut client, *channel).await;
                let _ = client.writer.close().await;
            }
            Ok(Forward::Jump(further)) => {
                self.reply.accept().await;
                let cancellation = further.jump.as_ref().expect("it is a jump").permit.cancellation();
                tokio::select! {
                    () = serve_connection(*further, Box::new(self.channel.into_stream())) => {}
                    _ = cancellation => {}
                }
                let _ = self.session.close(id).await;
            }
            Err(refusal) => {
                let failure = match refusal.code {
                    Code::Upstream => ChannelOpenFailure::ConnectFailed,
                    _ => ChannelOpenFailure::AdministrativelyProhibited,
                };
                let reason = refusal_line(&refusal);
                self.reply.reject(ChannelOpenFailure::Other { code: failure.code(), reason }).await;
            }
        }
    }
}

fn refusal_line(refusal: &Refusal) -> String {
    format!("garita: {}", text::visible(&refusal.to_string()))
}

struct Server {
    connection: Arc<ClientConnection>,
    /// Dropping one tells its channel that the client has closed it.
    channels: HashMap<ChannelId, DropGuard>,
}

impl Server {
    fn add_channel(&mut self, channel: Channel<Msg>, reply: ChannelOpenHandle, session: &Session) -> NewChannel {
        let closed = CancellationToken::new();
        self.channels.insert(channel.id(), closed.clone().drop_guard());
        NewChannel { connection: self.connection.clone(), channel, reply, session: session.handle(), closed }
    }

    /// Logs a request that is never granted, and gives the line that says why.
    async fn refuse(&self, what: &str) -> String {
        let message = format!("Garita refuses {what}, since it would let the server reach into this machine.");
        refusal_line(&pipeline::refuse(&self.connection, what, Code::Policy.because(message)).await)
    }

    async fn refuse_on(&self, channel: ChannelId, what: &str, session: &mut Session) -> Result<(), russh::Error> {
        session.extended_data(channel, STDERR, self.refuse(what).await + "\r\n")
    }
}

/// Each request is accepted here and judged in the channel's own task, which gets it in order with the data.
impl Handler for Server {
    type Error = russh::Error;

    async fn auth_none(&mut self, user: &str) -> Result<Auth, Self::Error> {
        match Arc::get_mut(&mut self.connection) {
            Some(connection) if user.len() <= MAX_USER_BYTES => {
                connection.user = user.into();
                Ok(Auth::Accept)
            }
            _ => Ok(Auth::reject()),
        }
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        tokio::spawn(self.add_channel(channel, reply, session).serve_session(EndOfWrite::listen()));
        Ok(())
    }

    async fn channel_open_direct_tcpip(
        &mut self,
        channel: Channel<Msg>,
        host: &str,
        port: u32,
        _: &str,
        _: u32,
        reply: ChannelOpenHandle,
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        tokio::spawn(self.add_channel(channel, reply, session).serve_forward(host.into(), port));
        Ok(())
    }

    async fn channel_close(&mut self, channel: ChannelId, _: &mut Session) -> Result<(), Self::Error> {
        self.channels.remove(&channel);
        Ok(())
    }

    async fn pty_request(
        &mut self,
        channel: ChannelId,
        _: &str,
        _: u32,
        _: u32,
        _: u32,
        _: u32,
        _: &[(Pty, u32)],
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        session.channel_success(channel)
    }

    async fn env_request(
        &mut self,
        channel: ChannelId,
        _: &str,
        _: &str,
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        session.channel_success(channel)
    }

    async fn shell_request(&mut self, channel: ChannelId, session: &mut Session) -> Result<(), Self::Error> {
        session.channel_success(channel)
    }

    async fn exec_request(&mut self, channel: ChannelId, _: &[u8], session: &mut Session) -> Result<(), Self::Error> {
        session.channel_success(channel)
    }

    async fn subsystem_request(
        &mut self,
        channel: ChannelId,
        _: &str,
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        session.channel_success(channel)
    }

    async fn x11_request(
        &mut self,
        channel: ChannelId,
        _: bool,
        _: &str,
        _: &str,
        _: u32,
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        session.channel_failure(channel)?;
        self.refuse_on(channel, "X11 forwarding", session).await
    }

    async fn agent_request(&mut self, channel: ChannelId, session: &mut Session) -> Result<bool, Self::Error> {
        self.refuse_on(channel, "agent forwarding", session).await?;
        Ok(false)
    }

    /// There may be no channel to give the reason on, and ssh does show that of a disconnection.
    async fn tcpip_forward(&mut self, _: &str, _: &mut u32, session: &mut Session) -> Result<bool, Self::Error> {
        session.disconnect(Disconnect::ByApplication, &self.refuse("remote forwarding").await, "")?;
        Ok(false)
    }

    async fn streamlocal_forward(&mut self, _: &str, session: &mut Session) -> Result<bool, Self::Error> {
        self.tcpip_forward("", &mut 0, session).await
    }
}
