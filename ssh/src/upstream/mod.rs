//! Verified connections to servers. Each carries one channel at a time, so that none can stall another, and is then
//! kept warm.

mod handshake;
mod login;

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use garita_egress::{Pool, Poolable, Pooled, Stream};
use garita_gate::Permit;
use garita_policy::Name;
use russh::client::{Handle, Msg};
use russh::{Channel, Disconnect};
use tokio::time::timeout;

pub(crate) use handshake::{OpenError, PACKET_BYTES, UnknownHostKey, WINDOW_BYTES};
use handshake::{Verifier, in_time};

use crate::connection::ClientConnection;

/// A warm connection that takes longer than this to open a channel has died unnoticed.
const WARM_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_IDLE_PER_LOGIN: usize = 4;

#[derive(Clone, Copy)]
pub(crate) enum ChannelKind<'a> {
    Session,
    Forward { host: &'a str, port: u32 },
}

pub(crate) struct HostChannel {
    pub channel: Channel<Msg>,
    pub connection: HostConnection,
}

/// Dropping it closes the connection.
pub(crate) struct HostConnection {
    handle: Handle<Verifier>,
    login: Login,
    _jump_host: Option<Box<HostConnection>>,
}

/// What two channels to one host must share in order to share a connection.
#[derive(PartialEq)]
struct Login {
    credential: Option<Name>,
    user: String,
    jump_hosts: Option<String>,
}

/// Boxed, since a connection through a jump host needs a channel of that host's.
pub(crate) fn open<'a>(
    client: &'a Arc<ClientConnection>,
    permit: &'a Permit,
    kind: ChannelKind<'a>,
) -> Pin<Box<dyn Future<Output = Result<HostChannel, OpenError>> + Send + 'a>> {
    Box::pin(async move {
        let login = Login {
            credential: permit.action().credential().cloned(),
            user: client.user.clone(),
            jump_hosts: client.jump_hosts(),
        };
        let take_warm = |idle: &mut Vec<Pooled<HostConnection>>| {
            let index = idle.iter().rposition(|pooled| pooled.connection.login == login)?;
            Some(idle.remove(index).connection)
        };
        while let Some(connection) = Pool::checkout(permit.route()?, take_warm)? {
            if let Ok(Ok(channel)) = timeout(WARM_TIMEOUT, connection.open_channel(kind)).await {
                return Ok(HostChannel { channel, connection });
            }
        }
        let connection = connect(client, permit, login).await?;
        let channel = in_time(&client.target, connection.open_channel(kind)).await?;
        Ok(HostChannel { channel, connection })
    })
}

async fn connect(client: &Arc<ClientConnection>, permit: &Permit, login: Login) -> Result<HostConnection, OpenError> {
    let mut jump_host = None;
    let stream: Stream = match &client.jump {
        None => garita_egress::open(permit.route()?).await?,
        Some(jump) => {
            let target = permit.route()?.target();
            let kind = ChannelKind::Forward { host: target.host.as_str(), port: target.port.into() };
            let forward = open(&jump.connection, &jump.permit, kind).await?;
            jump_host = Some(Box::new(forward.connection));
            Box::new(forward.channel.into_stream())
        }
    };
    let mut handle = handshake::verify(client, permit, stream).await?;
    login::log_in(&mut handle, client, permit).await?;
    Ok(HostConnection { handle, login, _jump_host: jump_host })
}

impl HostConnection {
    /// For a connection whose channel has ended in good order.
    pub fn keep_warm(self, permit: &Permit) {
        let Ok(route) = permit.route() else { return };
        let count_idle =
            |idle: &mut Vec<Pooled<Self>>| idle.iter().filter(|pooled| pooled.connection.login == self.login).count();
        if Pool::checkout(route, count_idle).is_ok_and(|idle| idle < MAX_IDLE_PER_LOGIN) {
            Pool::insert(route, Pooled::new(self));
        }
    }

    pub async fn hang_up(self) {
        // The answer to the ping shows that the server has read what came before.
        let _ = self.handle.send_ping().await;
        let _ = self.handle.disconnect(Disconnect::ByApplication, "", "").await;
    }

    async fn open_channel(&self, kind: ChannelKind<'_>) -> Result<Channel<Msg>, russh::Error> {
        match kind {
            ChannelKind::Session => self.handle.channel_open_session().await,
            ChannelKind::Forward { host, port } => {
                self.handle.channel_open_direct_tcpip(host, port, "127.0.0.1", 0).await
            }
        }
    }
}

impl Poolable for HostConnection {
    const IDLE_TIMEOUT: Duration = Duration::from_secs(300);

    fn is_closed(&mut self) -> bool {
        self.handle.is_closed()
    }
}
