//! The connections that a relay passes on from another machine. Each is served as a local client's would be.

use std::sync::Arc;

use bytes::BytesMut;
use garita_egress::Stream;
use garita_gate::Client;
use garita_policy::Target;

use super::direct::UnknownProtocol;
use super::{connect, serve_proxy_port};
use crate::context::{ClientStream, Proxy};

impl Proxy {
    /// For a client of the relay's proxy port.
    pub async fn serve_relayed(self: Arc<Self>, client: Client, stream: Stream) {
        serve_proxy_port(self, Arc::new(client), ClientStream::Right(stream)).await;
    }

    /// For a client whose CONNECT to `target` the relay has answered itself.
    pub async fn serve_relayed_connect(self: Arc<Self>, client: Client, stream: Stream, target: Target) {
        let stream = ClientStream::Right(stream);
        connect::serve_target(self, Arc::new(client), target, BytesMut::new(), stream, false).await;
    }

    /// For a confined client that has dialled `target`.
    pub async fn serve_relayed_direct(
        self: Arc<Self>,
        client: Client,
        stream: Stream,
        target: &Target,
    ) -> Result<(), UnknownProtocol> {
        self.serve_dialled(Arc::new(client), ClientStream::Right(stream), target).await
    }
}
