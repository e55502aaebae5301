//! The admin page's server. Its threats are the agent and every other page in the same browser, so it has no cookie,
//! takes calls only from its own origin, and gives nothing but its own files before sign-in.

mod api;
mod assets;
mod error;
mod json;
mod layers;
mod passkeys;
mod sign_ins;
mod state;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware::{from_fn_with_state, map_response};
use axum::routing::get;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tower::ServiceExt;

use crate::daemon::Daemon;
use state::PageState;

/// Room for the largest policy.
const MAX_BODY_BYTES: usize = 16 << 20;
/// Room for a passphrase, or a passkey's signature.
const MAX_BODY_BYTES_BEFORE_SIGN_IN: usize = 16 << 10;
const MAX_CONNECTIONS: usize = 256;
/// Accepting fails again at once for as long as the daemon is out of descriptors.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Page {
    router: Router,
}

impl Page {
    pub fn new(daemon: Arc<dyn Daemon>) -> Self {
        let state = Arc::new(PageState::new(daemon));
        let public = api::public_routes().layer(DefaultBodyLimit::max(MAX_BODY_BYTES_BEFORE_SIGN_IN));
        let private = api::private_routes()
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
            .route_layer(from_fn_with_state(state.clone(), layers::require_sign_in));
        // A request meets the last layer first.
        let router = Router::new()
            .merge(public)
            .merge(private)
            .fallback(get(assets::serve))
            .layer(from_fn_with_state(state.clone(), layers::require_own_origin))
            .layer(from_fn_with_state(state.clone(), layers::require_own_host))
            .layer(map_response(layers::add_security_headers))
            .with_state(state);
        Self { router }
    }

    /// This is not `axum::serve`, which has no limit on connections.
    pub async fn serve(self, listener: TcpListener) {
        let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        loop {
            if let Err(error) = self.accept(&listener, connections.clone()).await {
                tracing::debug!("dropped a connection to the admin page: {error}");
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            }
        }
    }

    async fn accept(&self, listener: &TcpListener, connections: Arc<Semaphore>) -> io::Result<()> {
        let permit = connections.acquire_owned().await;
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let router = self.router.clone();
        let service = service_fn(move |request| router.clone().oneshot(request));
        // With a timer, hyper closes a connection whose request head takes over 30 seconds.
        let connection = http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async move {
            let _permit = permit;
            connection.await
        });
        Ok(())
    }
}
