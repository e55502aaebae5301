//! Refuses a client where there is no gate to ask, as on an attached machine whose link is down.

use std::io;

use garita_egress::Stream;
use garita_policy::Refusal;
use tokio::io::AsyncWriteExt;

use super::opening::read_message;
use crate::link::Socket;
use crate::wire::{Opening, Severity, SqlError};

/// It declines encryption first, since libpq shows no error that comes in answer to that request.
pub async fn turn_away(mut stream: Stream, refusal: &Refusal) -> io::Result<()> {
    while let Ok(Opening::SslRequest | Opening::GssRequest) = read_message(&mut stream).await? {
        stream.write_all(b"N").await?;
    }
    let mut socket = Socket::new(stream);
    SqlError::from(refusal).write(Severity::Fatal, &mut socket.output);
    socket.close().await;
    Ok(())
}
