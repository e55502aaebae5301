//! The connections that a relay passes on from another machine. Each is served as a local client's would be.

use std::sync::Arc;

use bytes::BytesMut;
use futures_util::future::BoxFuture;
use garita_egress::Stream;
use garita_gate::Client;
use garita_policy::Target;

use super::direct::UnknownProtocol;
use super::{connect, serve_proxy_port};
use crate::context::{ClientStream, Proxy};

impl Proxy {
    /// For a client of the relay's proxy port.
    pub fn serve_relayed(self: Arc<Self>, client: Client, stream: Stream) -> BoxFuture<'static, ()> {
        Box::pin(serve_proxy_port(self, Arc::new(client), ClientStream::Right(stream)))
    }

    /// For a client whose CONNECT to `target` the relay has answered itself.
    pub fn serve_relayed_connect(
        self: Arc<Self>,
        client: Client,
        stream: Stream,
        target: Target,
    ) -> BoxFuture<'static, ()> {
        let stream = ClientStream::Right(stream);
        Box::pin(connect::serve_target(self, Arc::new(client), target, BytesMut::new(), stream, false))
    }

    /// For a confined client that has dialled `target`.
    pub fn serve_relayed_direct(
        self: Arc<Self>,
        client: Client,
        stream: Stream,
        target: &Target,
    ) -> BoxFuture<'_, Result<(), UnknownProtocol>> {
        Box::pin(self.serve_dialled(Arc::new(client), ClientStream::Right(stream), target))
    }
}
