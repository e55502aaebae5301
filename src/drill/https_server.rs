//! The drill's HTTPS server, which requires the real secret and counts the requests that reach it.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use anyhow::Result;
use bytes::Bytes;
use garita_certs::{Authority, Leaves};
use http::header::AUTHORIZATION;
use http::{Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

struct Server {
    acceptor: TlsAcceptor,
    authorization: String,
    arrivals: Arc<AtomicUsize>,
}

/// Serves `host` until the runtime ends.
pub async fn start(authority: &Authority, host: &str, secret: &str, arrivals: Arc<AtomicUsize>) -> Result<SocketAddr> {
    let host = host.parse().map_err(anyhow::Error::msg)?;
    let mut config = Arc::unwrap_or_clone(Leaves::default().issue(authority, &host, SystemTime::now())?);
    // This server speaks only HTTP/1.1.
    config.alpn_protocols.clear();
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let server = Arc::new(Server { acceptor, authorization: format!("Bearer {secret}"), arrivals });

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((tcp, _)) = listener.accept().await {
            tokio::spawn(server.clone().serve_connection(tcp));
        }
    });
    Ok(address)
}

impl Server {
    async fn serve_connection(self: Arc<Self>, tcp: TcpStream) -> Result<()> {
        let tls = self.acceptor.accept(tcp).await?;
        let service = service_fn(move |request| std::future::ready(Ok::<_, Infallible>(self.respond(&request))));
        http1::Builder::new().serve_connection(TokioIo::new(tls), service).await?;
        Ok(())
    }

    fn respond(&self, request: &Request<Incoming>) -> Response<Full<Bytes>> {
        self.arrivals.fetch_add(1, Ordering::SeqCst);
        let has_secret = request.headers().get(AUTHORIZATION).is_some_and(|given| *given == self.authorization);
        let mut response = Response::new(Full::from("ok"));
        if !has_secret {
            *response.status_mut() = StatusCode::UNAUTHORIZED;
        } else if request.uri().path() == "/v1/whoami" {
            *response.body_mut() = Full::from(format!("You sent: {}", self.authorization));
        }
        response
    }
}
