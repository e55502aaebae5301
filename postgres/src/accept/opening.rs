//! What a client says before it has logged in. Its TLS ends here, with a certificate from Garita's own authority.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use garita_certs::{Authority, Leaves};
use garita_egress::Stream;
use garita_gate::{Client, Gate};
use garita_policy::{Code, Host, Refusal, Target};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::TlsAcceptor;

use super::{other_login, readiness};
use crate::link::Socket;
use crate::login::Login;
use crate::wire::{Fields, Opening, Startup, to_client};

pub enum Opened {
    Login { startup: Startup, password: Bytes },
    OtherLogin { startup: Startup, server: Target },
    ReadinessCheck(Login),
    Cancel([u8; 8]),
    Refused(Refusal),
}

pub async fn read(
    gate: &Gate,
    client: &Client,
    leaves: &Leaves,
    dialled: Option<&Target>,
    mut stream: Stream,
) -> io::Result<(Socket, Opened)> {
    // A client may ask for each of the two kinds of encryption before it says who it is.
    for _ in 0..3 {
        let acceptor = match read_message(&mut stream).await? {
            Ok(Opening::SslRequest) => acceptor(gate, leaves, dialled),
            Ok(Opening::GssRequest) => None,
            Ok(Opening::Startup(startup)) => {
                let mut socket = Socket::new(stream);
                if startup.wants_later_version || !startup.extensions.is_empty() {
                    to_client::negotiate_version(&mut socket.output, &startup.extensions);
                }
                if let Some(login) = readiness::login_for(gate, client, dialled, &startup) {
                    return Ok((socket, Opened::ReadinessCheck(login)));
                }
                return match other_login::server_of(gate, client, dialled, &startup) {
                    Some(server) => Ok((socket, Opened::OtherLogin { startup, server })),
                    None => ask_for_password(socket, startup).await,
                };
            }
            Ok(Opening::Cancel(key)) => return Ok((Socket::new(stream), Opened::Cancel(key))),
            Err(refusal) => return Ok((Socket::new(stream), Opened::Refused(refusal))),
        };
        stream.write_all(if acceptor.is_some() { b"S" } else { b"N" }).await?;
        stream.flush().await?;
        if let Some(acceptor) = acceptor {
            stream = Box::new(acceptor.accept(stream).await?);
        }
    }
    Err(io::ErrorKind::InvalidData.into())
}

/// It reads no further than the message, since a TLS handshake may follow.
pub(super) async fn read_message(stream: &mut Stream) -> io::Result<Result<Opening, Refusal>> {
    let length = stream.read_u32().await? as usize;
    if length > Opening::MAX_BYTES {
        let message = format!("The connection's first message is larger than {} bytes.", Opening::MAX_BYTES);
        return Ok(Err(Code::TooLarge.because(message)));
    }
    let mut body = vec![0; length.saturating_sub(4)];
    stream.read_exact(&mut body).await?;
    Ok(Opening::read(body.into()))
}

async fn ask_for_password(mut socket: Socket, startup: Startup) -> io::Result<(Socket, Opened)> {
    to_client::ask_for_password(&mut socket.output);
    let (kind, body) = socket.exchange().await?;
    let opened = match Fields(body).string().filter(|_| kind == b'p') {
        Some(password) => Opened::Login { startup, password },
        None => Opened::Refused(Code::BadRequest.because("The client sent no password.")),
    };
    Ok((socket, opened))
}

/// It gives `None` if the vault is locked, and there is no certificate from before.
fn acceptor(gate: &Gate, leaves: &Leaves, dialled: Option<&Target>) -> Option<TlsAcceptor> {
    let host = dialled.map_or_else(|| Host::from(IpAddr::from(Ipv4Addr::LOCALHOST)), |target| target.host.clone());
    let now = SystemTime::now();
    let issue = || leaves.issue(&Authority::new(&gate.secrets.snapshot().ok()?.ca_key).ok()?, &host, now).ok();
    let mut config = Arc::unwrap_or_clone(leaves.cached(&host, now).or_else(issue)?);
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Some(Arc::new(config).into())
}
