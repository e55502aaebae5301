//! A connection that a confined client made straight to a host, with no CONNECT. It is served as one with would be.

use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use garita_egress::ReadAhead;
use garita_gate::{Client, Entrypoint};
use garita_policy::{HostClass, Policy, Target};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::client_hello::TLS_HANDSHAKE_RECORD;
use super::{connect, server};
use crate::context::{ClientConnection, ClientStream, Destination, Proxy};
use crate::message::HEAD_TIMEOUT;

/// A client that is silent for this long is waiting for the server's greeting, as those of MySQL and SMTP do.
const GREETING_TIMEOUT: Duration = Duration::from_secs(2);
/// FTP, Telnet, SMTP, POP3, IMAP, mail submission, MySQL and VNC, whose clients never speak first.
const SERVER_FIRST_PORTS: [u16; 8] = [21, 23, 25, 110, 143, 587, 3306, 5900];
/// The longest method in IANA's registry has 17 letters.
const MAX_METHOD_BYTES: usize = 20;

/// This client spoke no protocol that Garita carries. Its connection is closed, and nothing is logged yet.
pub struct UnknownProtocol(pub Arc<Client>);

#[derive(Debug, PartialEq)]
enum Protocol {
    TlsOrHttp,
    Ssh,
    Postgres,
    Unknown,
}

impl Proxy {
    /// `target` is what the client dialled. It gets no more trust than the target of a CONNECT.
    pub async fn serve_direct(
        self: Arc<Self>,
        entrypoint: &Arc<Entrypoint>,
        tcp: TcpStream,
        target: &Target,
    ) -> Result<(), UnknownProtocol> {
        let (Ok(()), Ok(peer), Ok(local)) = (tcp.set_nodelay(true), tcp.peer_addr(), tcp.local_addr()) else {
            return Ok(());
        };
        let client = Arc::new(self.gate.identify(entrypoint, peer, local).await);
        self.serve_dialled(client, ClientStream::Left(tcp), target).await
    }

    pub(super) async fn serve_dialled(
        self: Arc<Self>,
        client: Arc<Client>,
        mut tcp: ClientStream,
        target: &Target,
    ) -> Result<(), UnknownProtocol> {
        let mut received = BytesMut::new();
        let mut protocol = None;
        if client.is_identified() {
            let policy = self.gate.secrets.snapshot().ok().map(|snapshot| snapshot.policy.clone());
            let (patience, if_silent) = expectation(policy, target);
            protocol = timeout(patience, read_protocol(&mut tcp, &mut received)).await.unwrap_or(if_silent);
        } else {
            let reading = async { protocol = read_protocol(&mut tcp, &mut received).await };
            server::limit_unidentified(Box::pin(reading)).await;
        }
        let is_ssh = match protocol {
            Some(Protocol::TlsOrHttp) => false,
            Some(Protocol::Ssh) => true,
            Some(Protocol::Postgres) => {
                let is_identified = client.is_identified();
                let serving =
                    (self.postgres)(client, Some(target.clone()), Box::new(ReadAhead::resuming(received, tcp)));
                if is_identified {
                    serving.await;
                } else {
                    server::limit_unidentified(Box::pin(serving)).await;
                }
                return Ok(());
            }
            Some(Protocol::Unknown) => return Err(UnknownProtocol(client)),
            None => return Ok(()),
        };
        let connection = ClientConnection { proxy: self, client, destination: Destination::PerRequest };
        match connect::check(&connection, &target.to_string(), is_ssh) {
            Ok(target) => {
                connect::serve_target(connection.proxy, connection.client, target, received, tcp, is_ssh).await
            }
            Err(refusal) => {
                connection.refuse(&format!("CONNECT {target}"), refusal).await;
            }
        }
        Ok(())
    }
}

/// How long to wait for the client's first bytes, and what to take its silence for.
fn expectation(policy: Option<Arc<Policy>>, target: &Target) -> (Duration, Option<Protocol>) {
    if target.port == 22 || policy.as_ref().is_some_and(|policy| policy.ssh_credentials_at(target).next().is_some()) {
        (GREETING_TIMEOUT, Some(Protocol::Ssh))
    } else if matches!(target.port, 80 | 443)
        || policy.is_some_and(|policy| !matches!(policy.host_class(target), HostClass::Unlisted | HostClass::Denied))
    {
        // Browsers open connections that they may never use.
        (HEAD_TIMEOUT, None)
    } else if SERVER_FIRST_PORTS.contains(&target.port) {
        (Duration::ZERO, Some(Protocol::Unknown))
    } else {
        (GREETING_TIMEOUT, Some(Protocol::Unknown))
    }
}

/// It gives `None` if the client leaves first.
async fn read_protocol(tcp: &mut ClientStream, received: &mut BytesMut) -> Option<Protocol> {
    loop {
        received.reserve(4096);
        if tcp.read_buf(received).await.ok()? == 0 {
            return None;
        }
        if let Some(protocol) = recognize(received) {
            return Some(protocol);
        }
    }
}

/// It gives `None` while the bytes could still be the start of a method.
fn recognize(first_bytes: &[u8]) -> Option<Protocol> {
    if first_bytes.starts_with(b"SSH-") {
        return Some(Protocol::Ssh);
    }
    // The first message has a short length, and then version 3 or the 1234 of a special request.
    match first_bytes {
        [0, 0, _, _, 0, 3, ..] | [0, 0, _, _, 4, 210, ..] => return Some(Protocol::Postgres),
        [0, ..] if first_bytes.len() < 6 => return None,
        _ => {}
    }
    let method_bytes = first_bytes.iter().take_while(|byte| byte.is_ascii_uppercase() || **byte == b'-').count();
    match (method_bytes, first_bytes.get(method_bytes)) {
        (0, Some(&TLS_HANDSHAKE_RECORD)) | (1..=MAX_METHOD_BYTES, Some(b' ')) => Some(Protocol::TlsOrHttp),
        (..=MAX_METHOD_BYTES, None) => None,
        _ => Some(Protocol::Unknown),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_bytes_tell_the_protocol() {
        assert_eq!(recognize(b"\x16\x03\x01"), Some(Protocol::TlsOrHttp));
        assert_eq!(recognize(b"GET / HTTP/1.1"), Some(Protocol::TlsOrHttp));
        assert_eq!(recognize(b"SSH-2.0-x"), Some(Protocol::Ssh));
        assert_eq!(recognize(b"SS"), None);
        assert_eq!(recognize(b"\0\0\0\x08\x04\xd2\x16\x2f"), Some(Protocol::Postgres));
        // Kafka, Redis in both of its forms, and git
        for other in [&b"\0\0\0\x20\0\x12"[..], b"*1\r\n", b"PING\r\n", b"0032git-upload-pack "] {
            assert_eq!(recognize(other), Some(Protocol::Unknown));
        }
    }
}
