//! A client's CONNECT, and what follows it: SSH, plain HTTP, a tunnel, or TLS that ends here.

use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::BytesMut;
use garita_certs::Authority;
use garita_egress::ReadAhead;
use garita_gate::Client;
use garita_policy::{Code, Host, HostClass, Refusal, Scheme, Target};
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use rustls::server::Accepted;
use tokio::time::timeout;
use tokio_rustls::server::StartHandshake;

use super::framing::WatchedIo;
use super::tunnel::Tunnel;
use super::{client_hello, own, rejection, server};
use crate::batched_io::{BatchedIo, HttpVersion};
use crate::context::{ClientConnection, ClientStream, Destination, Proxy};
use crate::error::bad_request;
use crate::message::{HEAD_TIMEOUT, Origin};
use crate::reply::ReplyBody;

/// Says yes at once: clients time a CONNECT out in seconds, and show nothing of a refusal to it.
pub(super) async fn answer(
    connection: Arc<ClientConnection>,
    mut request: Request<Incoming>,
) -> Result<Response<ReplyBody>, Refusal> {
    let authority = request.uri().authority().map_or("", |authority| authority.as_str());
    let is_ssh = request.headers().get(own::CHANNEL_HEADER).is_some_and(|channel| channel == "ssh");
    let target = match check(&connection, authority, is_ssh) {
        Ok(target) => target,
        Err(refusal) => return Err(connection.refuse(&format!("CONNECT {authority}"), refusal).await),
    };
    let upgrade = hyper::upgrade::on(&mut request);
    tokio::spawn(take_over(upgrade, connection.proxy.clone(), connection.client.clone(), target, is_ssh));
    Ok(Response::new(ReplyBody::empty()))
}

/// Refuses only where the refusal could not be delivered later, as the reply to a request.
pub(super) fn check(connection: &ClientConnection, authority: &str, is_ssh: bool) -> Result<Target, Refusal> {
    let target = Target::parse(authority, 443).map_err(bad_request)?;
    let proxy = &connection.proxy;
    if let Err(refusal) = proxy.gate.check_session(&connection.client) {
        let lacks_certificate =
            refusal.code == Code::Locked && proxy.leaves.cached(&target.host, SystemTime::now()).is_none();
        if is_ssh || lacks_certificate {
            return Err(refusal);
        }
    }
    Ok(target)
}

async fn take_over(upgrade: OnUpgrade, proxy: Arc<Proxy>, client: Arc<Client>, target: Target, is_ssh: bool) {
    let Some((received, tcp)) = into_socket(upgrade).await else { return };
    serve_target(proxy, client, target, received, tcp, is_ssh).await;
}

/// `received` is what the client has sent for the target so far.
pub(super) async fn serve_target(
    proxy: Arc<Proxy>,
    client: Arc<Client>,
    target: Target,
    received: BytesMut,
    tcp: ClientStream,
    is_ssh: bool,
) {
    if is_ssh {
        (proxy.ssh)(client, target, Box::new(ReadAhead::resuming(received, tcp)));
    } else if !client.is_identified() {
        server::limit_unidentified(Box::pin(serve(proxy, client, &target, received, tcp))).await;
    } else if let Err(error) = serve(proxy, client, &target, received, tcp).await {
        tracing::debug!("the connection to {target} ended early: {error}");
    }
}

/// The socket, and what hyper had already read from it. That is copied, so that hyper's large buffer is freed.
async fn into_socket(upgrade: OnUpgrade) -> Option<(BytesMut, ClientStream)> {
    let parts = upgrade.await.ok()?.downcast::<TokioIo<WatchedIo<ReadAhead<ClientStream>>>>().ok()?;
    let (unread, tcp) = parts.io.into_inner().into_inner().into_parts();
    let mut received = BytesMut::from(&parts.read_buf[..]);
    received.extend_from_slice(&unread);
    Some((received, tcp))
}

async fn serve(
    proxy: Arc<Proxy>,
    client: Arc<Client>,
    target: &Target,
    mut received: BytesMut,
    mut tcp: ClientStream,
) -> io::Result<()> {
    let Some(hello) = timeout(HEAD_TIMEOUT, client_hello::read(&mut tcp, &mut received)).await?? else {
        // Node's fetch sends CONNECT for plain HTTP too.
        let destination = Destination::Connected(Origin::new(Scheme::Http, target.clone()).into());
        let connection = ClientConnection { proxy, client, destination };
        Box::pin(server::serve_http1(ReadAhead::resuming(received, tcp), connection, server::forward)).await;
        return Ok(());
    };
    // A client sends no name for an IP address.
    let name = hello.client_hello().server_name().map(str::parse::<Host>);
    let names_another_host = name.as_ref().is_some_and(|name| name.as_ref() != Ok(&target.host));
    let is_allowed = proxy.gate.secrets.snapshot().is_ok_and(|snapshot| {
        snapshot.policy.host_class(target) == HostClass::Allowed
            && !client.uses_login_at(&snapshot.policy, target)
            && client.can_use_tunnel(target)
    });
    let destination = if names_another_host {
        let refusal = bad_request(format!("The TLS server name differs from the CONNECT target, {target}."));
        Destination::Refused(proxy.gate.refuse(&client, &format!("CONNECT {target}"), refusal).await)
    } else if is_allowed && (name.is_some() || target.host.ip().is_some()) {
        match Box::pin(Tunnel::open(&proxy, &client, target)).await {
            Ok(tunnel) => return Box::pin(tunnel.carry(received.freeze(), tcp)).await,
            Err(refusal) => Destination::Refused(refusal),
        }
    } else {
        Destination::Connected(Origin::new(Scheme::Https, target.clone()).into())
    };
    drop(received);
    serve_tls(ClientConnection { proxy, client, destination }, target, hello, tcp).await
}

async fn serve_tls(
    connection: ClientConnection,
    target: &Target,
    hello: Accepted,
    tcp: ClientStream,
) -> io::Result<()> {
    let config = tls_config(&connection.proxy, &target.host)?;
    let handshake = async {
        let mut tls = StartHandshake::from_parts(hello, ReadAhead::new(tcp)).into_stream(config).await?;
        rejection::confirm_handshake(&connection, &mut tls).await.map(|()| tls)
    };
    let mut tls = match timeout(HEAD_TIMEOUT, handshake).await? {
        Ok(tls) => tls,
        Err(error) => {
            Box::pin(rejection::report_if_rejected(&connection, target, &error)).await;
            return Err(error);
        }
    };
    connection.client.note_accepted_certificate(target);
    let version = HttpVersion::after_handshake(tls.get_mut().1);
    let io = BatchedIo::new(tls, version);
    match version {
        HttpVersion::Http1 => Box::pin(server::serve_http1(io, connection, server::forward)).await,
        HttpVersion::Http2 => Box::pin(server::serve_http2(io, connection)).await,
    }
    Ok(())
}

fn tls_config(proxy: &Proxy, host: &Host) -> io::Result<Arc<ServerConfig>> {
    let now = SystemTime::now();
    if let Some(config) = proxy.leaves.cached(host, now) {
        return Ok(config);
    }
    let snapshot = proxy.gate.secrets.snapshot().map_err(io::Error::other)?;
    let authority = Authority::new(&snapshot.ca_key).map_err(io::Error::other)?;
    proxy.leaves.issue(&authority, host, now).map_err(io::Error::other)
}
