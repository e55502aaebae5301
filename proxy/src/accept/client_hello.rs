//! Reads the first message of a TLS handshake, and keeps its bytes in case the connection is tunnelled.

use std::io;

use bytes::BytesMut;
use rustls::server::{Accepted, Acceptor};
use tokio::io::AsyncReadExt;

use crate::context::ClientStream;
use crate::message::MAX_HEAD_BYTES;

pub(super) const TLS_HANDSHAKE_RECORD: u8 = 22;

/// Reads the ClientHello into `received`, or gives `None` where the client does not speak TLS.
pub(super) async fn read(tcp: &mut ClientStream, received: &mut BytesMut) -> io::Result<Option<Accepted>> {
    let mut acceptor = Acceptor::default();
    let mut parsed = 0;
    loop {
        if parsed == received.len() {
            received.reserve(4096);
            if parsed > MAX_HEAD_BYTES || tcp.read_buf(received).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        if received[0] != TLS_HANDSHAKE_RECORD {
            return Ok(None);
        }
        parsed += acceptor.read_tls(&mut &received[parsed..])?;
        if let Some(hello) = acceptor.accept().map_err(|(error, _alert)| io::Error::other(error))? {
            return Ok(Some(hello));
        }
    }
}
