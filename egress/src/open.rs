//! The three kinds of connection that a channel can ask for.

use garita_gate::Route;
use garita_policy::Refusal;

use crate::stream::Stream;
use crate::tls::{self, Protocols, TlsStream};
use crate::{corporate_proxy, tcp};

/// A connection for unencrypted HTTP.
pub struct PlainHttp {
    pub stream: Stream,
    /// It leads to the corporate proxy, which takes requests with whole URLs.
    pub is_to_proxy: bool,
}

/// A stream of bytes to the route's host.
pub async fn open(route: Route<'_>) -> Result<Stream, Refusal> {
    while_allowed(route, connect(route)).await
}

/// The same, with verified TLS.
pub async fn open_tls(route: Route<'_>, protocols: Protocols<'_>) -> Result<TlsStream, Refusal> {
    while_allowed(route, async { tls::start(route, connect(route).await?, &route.target().host, protocols).await })
        .await
}

pub async fn open_plain_http(route: Route<'_>) -> Result<PlainHttp, Refusal> {
    let Some(proxy) = corporate_proxy::for_route(route)? else {
        return Ok(PlainHttp { stream: open(route).await?, is_to_proxy: false });
    };
    Ok(PlainHttp { stream: while_allowed(route, corporate_proxy::connect(route, proxy)).await?, is_to_proxy: true })
}

pub(crate) async fn connect(route: Route<'_>) -> Result<Stream, Refusal> {
    match corporate_proxy::for_route(route)? {
        Some(proxy) => corporate_proxy::tunnel(route, proxy).await,
        None => Ok(Box::new(tcp::connect_directly(route).await?)),
    }
}

/// Connecting can take long, and a revocation meanwhile must leave the caller with nothing to send on.
pub(crate) async fn while_allowed<T>(
    route: Route<'_>,
    step: impl Future<Output = Result<T, Refusal>>,
) -> Result<T, Refusal> {
    let connection = tokio::select! {
        biased;
        refusal = route.cancellation() => return Err(refusal),
        connection = step => connection?,
    };
    route.check()?;
    Ok(connection)
}
