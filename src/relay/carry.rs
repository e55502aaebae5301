//! Carries one client's connection to the daemon.

use std::io;
use std::time::Duration;

use garita_policy::{Refusal, ReportedOpener, Target};
use garita_proxy::own::CHANNEL_HEADER;
use garita_relay::{Arrival, Opening, Stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::state::{Relay, Session};
use crate::stand_in::{http_refusal, link_is_down};

const BUFFER_BYTES: usize = 32 << 10;
/// Closing with unread input resets a connection, and the client may then lose the refusal.
const TIME_TO_READ_REFUSAL: Duration = Duration::from_secs(10);

/// For a client of a proxy port.
pub(super) async fn from_proxy_port(
    relay: &Relay,
    session: &Session,
    opener: ReportedOpener,
    mut tcp: TcpStream,
) -> io::Result<()> {
    // A client may connect long before it speaks, and the link may drop in between.
    tcp.peek(&mut [0]).await?;
    if relay.link_is_down.is_cancelled() {
        return refuse(tcp, &link_is_down()).await;
    }
    let mut first_bytes = Vec::with_capacity(4096);
    if tcp.read_buf(&mut first_bytes).await? == 0 {
        return Ok(());
    }
    // While the vault is unlocked, the daemon says yes to every such CONNECT, and refuses the requests inside it.
    let target = plain_connect(&first_bytes).filter(|_| relay.is_unlocked());
    let arrival = target.as_ref().map_or(Arrival::ProxyPort, |target| Arrival::Connect(target.to_string()));
    let mut stream = match relay.open(&Opening::Connection { session: session.id, opener, arrival }).await {
        Ok(stream) => stream,
        Err(refusal) => return refuse_in_http(tcp, &refusal).await,
    };
    if target.is_some() {
        tcp.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    } else {
        stream.write_all(&first_bytes).await?;
    }
    both_ways(tcp, stream).await
}

/// For a confined client that has dialled a host.
pub(super) async fn from_network(relay: &Relay, opening: &Opening, tcp: TcpStream) -> io::Result<()> {
    match relay.open(opening).await {
        Ok(stream) => both_ways(tcp, stream).await,
        Err(refusal) => refuse(tcp, &refusal).await,
    }
}

/// Answers in the client's own protocol. TLS and SSH have no way to say it without a key, so those are only closed.
pub(super) async fn refuse(tcp: TcpStream, refusal: &Refusal) -> io::Result<()> {
    let mut first_bytes = [0; 4];
    let length = timeout(TIME_TO_READ_REFUSAL, tcp.peek(&mut first_bytes)).await??;
    match &first_bytes[..length] {
        [0, ..] => timeout(TIME_TO_READ_REFUSAL, garita_postgres::turn_away(Box::new(tcp), refusal)).await?,
        b"SSH-" => Ok(()),
        [b'A'..=b'Z', ..] => refuse_in_http(tcp, refusal).await,
        _ => Ok(()),
    }
}

async fn refuse_in_http(mut tcp: TcpStream, refusal: &Refusal) -> io::Result<()> {
    tcp.write_all(http_refusal(refusal).as_bytes()).await?;
    tcp.shutdown().await?;
    timeout(TIME_TO_READ_REFUSAL, tokio::io::copy(&mut tcp, &mut tokio::io::sink())).await??;
    Ok(())
}

async fn both_ways(mut tcp: TcpStream, stream: Stream) -> io::Result<()> {
    let (from_client, mut to_client) = tcp.split();
    let (from_daemon, mut to_daemon) = tokio::io::split(stream);
    let upload = async {
        let mut from_client = BufReader::with_capacity(BUFFER_BYTES, from_client);
        // The daemon may have answered and closed in the middle of an upload, and that answer must still arrive.
        let _ = tokio::io::copy_buf(&mut from_client, &mut to_daemon).await;
        let _ = to_daemon.shutdown().await;
        Ok(())
    };
    let download = async {
        let mut from_daemon = BufReader::with_capacity(BUFFER_BYTES, from_daemon);
        tokio::io::copy_buf(&mut from_daemon, &mut to_client).await?;
        to_client.shutdown().await
    };
    tokio::try_join!(upload, download)?;
    Ok(())
}

/// The target, if the bytes are exactly one CONNECT that names no other channel. All else is left to the daemon.
fn plain_connect(bytes: &[u8]) -> Option<Target> {
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut request = httparse::Request::new(&mut headers);
    let is_whole = request.parse(bytes).ok()? == httparse::Status::Complete(bytes.len());
    let names_channel = request.headers.iter().any(|header| header.name.eq_ignore_ascii_case(CHANNEL_HEADER));
    if !is_whole || names_channel || request.method != Some("CONNECT") {
        return None;
    }
    Target::parse(request.path?, 443).ok()
}
