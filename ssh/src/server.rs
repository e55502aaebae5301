//! The end of the client's connection. A handler only answers and hands over: nothing here waits for a person.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use garita_policy::Code;
use russh::server::{Auth, ChannelOpenHandle, Config, Handler, Msg, Session};
use russh::{Channel, ChannelId, Disconnect, MethodKind, Pty, cipher};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Duplex, Link, channel};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);
const MOST_CHANNELS: usize = 256;
/// OpenSSH's own sizes.
pub(crate) const WINDOW_BYTES: u32 = 2 << 20;
pub(crate) const PACKET_BYTES: u32 = 32 << 10;

/// Boxed, since a jump comes back here.
pub(crate) fn serve(link: Link, stream: Box<dyn Duplex>) -> Pin<Box<dyn Future<Output = ()> + Send>> {
    Box::pin(async move {
        let Ok(snapshot) = link.gate.snapshot() else { return };
        let mut config = Config::default();
        config.keys = vec![garita_sshkeys::host_key(&snapshot.ca_key)];
        // The kernel has said who this is.
        config.methods = [MethodKind::None][..].into();
        // The client picks among these, and left to itself it takes a cipher that is several times slower.
        config.preferred.cipher = vec![cipher::AES_128_GCM, cipher::AES_256_GCM].into();
        config.inactivity_timeout = None;
        (config.window_size, config.maximum_packet_size, config.max_channels) =
            (WINDOW_BYTES, PACKET_BYTES, MOST_CHANNELS);
        // More than a window of input, so that a channel that waits for its card does not stall the others.
        config.channel_buffer_size = 1024;
        drop(snapshot);
        let connection = Connection { link: Arc::new(link), open: HashMap::new() };
        if let Ok(Ok(session)) =
            tokio::time::timeout(LOGIN_TIMEOUT, russh::server::run_stream(Arc::new(config), stream, connection)).await
        {
            session.await.unwrap_or_else(|error| tracing::debug!("an SSH connection ended: {error}"));
        }
    })
}

struct Connection {
    link: Arc<Link>,
    /// Dropping one tells its channel that the client has left.
    open: HashMap<ChannelId, DropGuard>,
}

impl Connection {
    fn departure(&mut self, channel: ChannelId) -> CancellationToken {
        let token = CancellationToken::new();
        self.open.insert(channel, token.clone().drop_guard());
        token
    }

    /// Logs a wish that is never granted, and gives the line that says why.
    async fn refuse(&self, what: &str) -> String {
        let Link { gate, client, target, user, .. } = &*self.link;
        let refusal = Code::Policy
            .because(format!("Garita refuses {what}, since it would let the server reach into this machine."));
        format!(
            "garita: {}",
            gate.refuse(client, &format!("ssh {user}@{} [{what}]", target.authority(22)), refusal).await
        )
    }

    async fn refuse_on(&self, channel: ChannelId, what: &str, session: &mut Session) -> Result<(), russh::Error> {
        session.extended_data(channel, 1, self.refuse(what).await + "\r\n")
    }
}

/// Each request is accepted here and judged in the channel's own task, which gets it in order with the data.
impl Handler for Connection {
    type Error = russh::Error;

    async fn auth_none(&mut self, user: &str) -> Result<Auth, Self::Error> {
        let Some(link) = Arc::get_mut(&mut self.link).filter(|_| user.len() <= 256) else { return Ok(Auth::reject()) };
        link.user = user.into();
        Ok(Auth::Accept)
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        let departure = self.departure(channel.id());
        tokio::spawn(channel::session(self.link.clone(), channel, reply, session.handle(), departure));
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
        let departure = self.departure(channel.id());
        tokio::spawn(channel::forward(
            self.link.clone(),
            channel,
            reply,
            (host.into(), port),
            session.handle(),
            departure,
        ));
        Ok(())
    }

    async fn channel_close(&mut self, channel: ChannelId, _: &mut Session) -> Result<(), Self::Error> {
        self.open.remove(&channel);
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
        self.refuse_on(channel, "agent forwarding", session).await.map(|()| false)
    }

    /// There may be no channel to give the reason on, and ssh does show that of a disconnection.
    async fn tcpip_forward(&mut self, _: &str, _: &mut u32, session: &mut Session) -> Result<bool, Self::Error> {
        session.disconnect(Disconnect::ByApplication, &self.refuse("remote forwarding").await, "").map(|()| false)
    }

    async fn streamlocal_forward(&mut self, _: &str, session: &mut Session) -> Result<bool, Self::Error> {
        self.tcpip_forward("", &mut 0, session).await
    }
}
