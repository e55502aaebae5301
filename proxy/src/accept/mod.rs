//! Accepts clients: identifies each one, answers its CONNECT, ends its TLS, and hands its requests to the pipeline.

mod client_hello;
mod connect;
mod direct;
mod framing;
pub mod own;
mod rejection;
mod relayed;
mod server;
mod tunnel;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use garita_egress::ReadAhead;
use garita_gate::{Client, Entrypoint};
use http::{Method, Request};
use hyper::body::Incoming;
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use crate::context::{ClientConnection, ClientStream, Destination, Proxy};
use crate::message::HEAD_TIMEOUT;
use crate::pipeline;
use crate::reply::RefusalFormat;
pub use direct::UnknownProtocol;

const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);
/// Room for a CONNECT.
const FIRST_READ_BYTES: usize = 1024;

impl Proxy {
    /// Serves one listener until its session ends, if it has one.
    pub async fn serve(self: Arc<Self>, listener: TcpListener, entrypoint: Arc<Entrypoint>) {
        let accepting = accept_forever(self, listener, entrypoint.clone());
        match entrypoint.session() {
            Some(session) => tokio::select! {
                () = session.ended() => {}
                () = accepting => {}
            },
            None => accepting.await,
        }
    }
}

async fn accept_forever(proxy: Arc<Proxy>, listener: TcpListener, entrypoint: Arc<Entrypoint>) {
    loop {
        match listener.accept().await {
            Ok((tcp, peer)) => {
                tokio::spawn(serve_client(proxy.clone(), entrypoint.clone(), tcp, peer));
            }
            // Most likely no descriptor is left. The connection stays queued until one is.
            Err(error) => {
                tracing::debug!("cannot accept a connection: {error}");
                tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            }
        }
    }
}

async fn serve_client(proxy: Arc<Proxy>, entrypoint: Arc<Entrypoint>, tcp: TcpStream, peer: SocketAddr) {
    // Without this, HTTP/2 waits 40 ms for each delayed acknowledgement.
    if tcp.set_nodelay(true).is_err() {
        return;
    }
    let Ok(local) = tcp.local_addr() else { return };
    let client = Arc::new(proxy.gate.identify(&entrypoint, peer, local).await);
    serve_proxy_port(proxy, client, ClientStream::Left(tcp)).await;
}

async fn serve_proxy_port(proxy: Arc<Proxy>, client: Arc<Client>, tcp: ClientStream) {
    if client.is_identified() {
        serve_by_first_byte(proxy, client, tcp).await;
    } else {
        server::limit_unidentified(Box::pin(serve_by_first_byte(proxy, client, tcp))).await;
    }
}

/// A session with no network of its own finds its databases at the proxy's port too.
async fn serve_by_first_byte(proxy: Arc<Proxy>, client: Arc<Client>, mut tcp: ClientStream) {
    let mut received = BytesMut::with_capacity(FIRST_READ_BYTES);
    let Ok(Ok(1..)) = timeout(HEAD_TIMEOUT, tcp.read_buf(&mut received)).await else { return };
    // Postgres begins with a length, and HTTP with a letter.
    let is_postgres = received[0] == 0;
    let tcp = ReadAhead::resuming(received, tcp);
    if is_postgres {
        (proxy.postgres)(client, None, Box::new(tcp)).await;
    } else {
        server::serve_http1(tcp, ClientConnection { proxy, client, destination: Destination::PerRequest }, route).await;
    }
}

/// Answers a request that is addressed to the proxy, as opposed to one inside a CONNECT.
async fn route(connection: Arc<ClientConnection>, request: Request<Incoming>) -> server::Answer {
    let mut format = RefusalFormat::for_request(request.headers());
    let result = if request.method() == Method::CONNECT {
        Box::pin(connect::answer(connection, request)).await.map_err(Into::into)
    } else if request.uri().scheme_str() == Some(own::SCHEME) {
        Box::pin(own::answer(&connection, request)).await.map_err(Into::into)
    } else {
        pipeline::handle(&connection, request, &mut format).await
    };
    server::to_answer(result, format)
}
