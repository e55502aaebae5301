//! A connection to a Postgres server, which agrees on TLS in its own protocol before the handshake.

use std::io;

use garita_gate::Route;
use garita_policy::Refusal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::error::in_time;
use crate::open::{connect, while_allowed};
use crate::stream::Stream;
use crate::tls;

const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];
/// The server's key for the connection follows it.
const CANCEL_REQUEST: [u8; 8] = [0, 0, 0, 16, 4, 210, 22, 46];

#[derive(Clone, Copy, PartialEq)]
pub enum Encryption {
    VerifiedTls,
    None,
}

pub struct PostgresStream {
    pub stream: Stream,
    /// The server's own certificate, in DER, where there is TLS.
    pub certificate: Option<Vec<u8>>,
}

pub async fn open_postgres(route: Route<'_>, encryption: Encryption) -> Result<PostgresStream, Refusal> {
    while_allowed(route, negotiate(route, encryption)).await
}

/// Asks the server to stop a connection's query, which takes a new connection. It works after a revocation too,
/// since that is when a query has to be stopped, and it gives the caller nothing to send on.
pub async fn cancel_postgres_query(route: Route<'_>, encryption: Encryption, key: [u8; 8]) -> Result<(), Refusal> {
    let mut stream = negotiate(route, encryption).await?.stream;
    let request = async {
        stream.write_all(&[CANCEL_REQUEST, key].concat()).await?;
        stream.flush().await?;
        // The server says nothing, and closes the connection once it has acted.
        let _ = stream.read_u8().await;
        Ok(())
    };
    in_time(request, "Cannot cancel the query").await
}

async fn negotiate(route: Route<'_>, encryption: Encryption) -> Result<PostgresStream, Refusal> {
    let mut stream = connect(route).await?;
    if encryption == Encryption::None {
        return Ok(PostgresStream { stream, certificate: None });
    }
    let host = &route.target().host;
    let request = async {
        stream.write_all(&SSL_REQUEST).await?;
        stream.flush().await?;
        // Only this byte is read, so nothing that came before the handshake can pass for part of what follows it.
        match stream.read_u8().await? {
            b'S' => Ok(()),
            _ => Err(io::Error::other("the server does not offer TLS, and only one on loopback may go without")),
        }
    };
    in_time(request, &format!("TLS with {host} failed")).await?;
    let stream = tls::start(route, stream, host, &[b"postgresql"]).await?;
    let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).map(|own| own.to_vec());
    Ok(PostgresStream { stream: Box::new(stream), certificate })
}
