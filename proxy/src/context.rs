//! The state that outlives a request: the proxy's, and that of one client connection.

use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;

use garita_certs::Leaves;
use garita_egress::Stream;
use garita_gate::{Client, Gate};
use garita_policy::{Refusal, Target};
use tokio::net::TcpStream;
use tokio_util::either::Either;

use crate::body::{HeldBody, IncomingBody, Spool};
use crate::message::Origin;

pub struct Proxy {
    pub(crate) gate: Arc<Gate>,
    pub(crate) leaves: Leaves,
    pub(crate) ssh: Box<SshChannel>,
    pub(crate) postgres: Box<PostgresChannel>,
    spool: Spool,
}

/// Takes over a connection whose CONNECT had the header `Garita-Channel: ssh`.
pub type SshChannel = dyn Fn(Arc<Client>, Target, Stream) + Send + Sync;

/// Serves a client that speaks Postgres's protocol, given the target that it dialled, if it did not come to a proxy port.
pub type PostgresChannel =
    dyn Fn(Arc<Client>, Option<Target>, Stream) -> Pin<Box<dyn Future<Output = ()> + Send>> + Send + Sync;

impl Proxy {
    /// Large bodies that wait for an approval are kept in `spool_dir`, encrypted and with no name.
    pub fn new(gate: Arc<Gate>, spool_dir: PathBuf, ssh: Box<SshChannel>, postgres: Box<PostgresChannel>) -> Arc<Self> {
        Arc::new(Self { gate, leaves: Leaves::default(), ssh, postgres, spool: Spool::new(spool_dir) })
    }
}

/// A local client's socket, or the stream on which a relay passes on a far client's.
pub(crate) type ClientStream = Either<TcpStream, Stream>;

/// What every request on one connection shares.
pub(crate) struct ClientConnection {
    pub proxy: Arc<Proxy>,
    pub client: Arc<Client>,
    pub destination: Destination,
}

/// Where the requests of a connection go.
pub(crate) enum Destination {
    /// There was no CONNECT, so each request has a whole URL.
    PerRequest,
    Connected(Arc<Origin>),
    /// The CONNECT was refused after the client had been told yes. Each request gets this refusal, which is logged.
    Refused(Refusal),
}

impl ClientConnection {
    /// Reads the whole body, if that has not been done yet. Only a session in good standing may take up room.
    pub async fn hold<'a>(&self, body: &'a mut IncomingBody) -> Result<&'a HeldBody, Refusal> {
        if let IncomingBody::Unread(unread) = body {
            self.proxy.gate.check_session(&self.client)?;
            let held = self.proxy.spool.hold(unread, self.client.held_bytes()).await?;
            *body = IncomingBody::Held(Box::new(held));
        }
        Ok(body.held().expect("it was just held"))
    }

    /// Logs the refusal of a request that has no action, and gives what to tell the client.
    pub async fn refuse(&self, description: &str, refusal: Refusal) -> Refusal {
        self.proxy.gate.refuse(&self.client, description, refusal).await
    }
}
