//! The proxy of `upstream.proxy`: which hosts go through it, and how it is asked for a tunnel.

use std::io;

use bytes::Bytes;
use garita_gate::Route;
use garita_policy::{ProxyUrl, Refusal};
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Request};
use http_body_util::Empty;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;

use crate::error::{in_time, root_cause};
use crate::stream::Stream;
use crate::{tcp, tls};

/// The `Proxy-Authorization` of a plain HTTP request, if the corporate proxy will read it and wants a login.
pub fn authorization_for_plain_http(route: Route) -> Result<Option<HeaderValue>, Refusal> {
    Ok(for_route(route)?.and_then(|_| authorization(route)))
}

/// The proxy, unless the host is on this machine or the policy sends it another way.
pub(crate) fn for_route<'a>(route: Route<'a>) -> Result<Option<&'a ProxyUrl>, Refusal> {
    let target = route.target();
    let policy = &route.snapshot().policy;
    let Some(proxy) = &policy.upstream.proxy else { return Ok(None) };
    let is_listed = policy.upstream.direct.iter().any(|pattern| pattern.matches(target, target.port));
    let is_local = target.host.evident_ip().is_some_and(|ip| ip.is_loopback() || ip.is_unspecified());
    if is_listed || is_local || policy.redirection(target).is_some() {
        return Ok(None);
    }
    // The proxy looks names up itself, so only an address can be checked here.
    if let Some(ip) = target.host.ip() {
        route.check_address(ip)?;
    }
    Ok(Some(proxy))
}

/// A connection to the proxy itself.
pub(crate) async fn connect(route: Route<'_>, proxy: &ProxyUrl) -> Result<Stream, Refusal> {
    let stream = Box::new(tcp::connect_configured(route, &proxy.target).await?);
    if !proxy.is_tls {
        return Ok(stream);
    }
    Ok(Box::new(tls::start(route, stream, &proxy.target.host, &[b"http/1.1"]).await?))
}

/// A connection through the proxy to the route's host.
pub(crate) async fn tunnel(route: Route<'_>, proxy: &ProxyUrl) -> Result<Stream, Refusal> {
    let stream = connect(route, proxy).await?;
    let target = route.target();
    let failure = format!("The proxy {} did not connect to {target}", proxy.target);
    in_time(send_connect(route, stream), &failure).await.map_err(|mut refusal| {
        // Many proxies refuse every port but 443.
        refusal.message += &format!(" If {} needs no proxy, the user can list it in upstream.direct.", target.host);
        refusal
    })
}

async fn send_connect(route: Route<'_>, to_proxy: Stream) -> io::Result<Stream> {
    let failed = |error: hyper::Error| io::Error::other(root_cause(&error));
    let (mut sender, connection) = http1::handshake(TokioIo::new(to_proxy)).await.map_err(failed)?;
    tokio::spawn(connection.with_upgrades());
    let authority = route.target().to_string();
    let mut request = Request::connect(&authority).header(HOST, &authority);
    if let Some(login) = authorization(route) {
        request = request.header(PROXY_AUTHORIZATION, login);
    }
    let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
    let response = sender.send_request(request).await.map_err(failed)?;
    if !response.status().is_success() {
        return Err(io::Error::other(format!("it answered {}", response.status())));
    }
    Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.map_err(failed)?)))
}

fn authorization(route: Route) -> Option<HeaderValue> {
    let login = Bytes::from_owner(route.proxy_authorization()?);
    let mut value = HeaderValue::from_maybe_shared(login).expect("base64 fits a header");
    value.set_sensitive(true);
    Some(value)
}
