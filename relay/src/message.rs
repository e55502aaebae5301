//! What a relay can ask of the daemon. A message is one line of JSON.

use std::io;
use std::time::Duration;

use garita_policy::{Name, ReportedId, ReportedOpener, ReportedSession};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const MAX_OPENING_BYTES: u64 = 16 << 10;
const OPENING_TIMEOUT: Duration = Duration::from_secs(30);
/// The daemon's longest message holds the trust bundle in each of its forms.
const MAX_ANSWER_BYTES: u64 = 32 << 20;

/// The first message on a stream, which says what the stream is for. The daemon reads no other message.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Opening {
    /// The daemon says whether the vault is unlocked and what a confined network needs, now and at each change.
    Follow,
    /// The daemon answers with the placeholders and the public files, unless those are still the `known_files`.
    Prepare { scope: Option<Vec<Name>>, known_files: Option<String> },
    /// The session lasts for as long as the stream does. The relay sends one more byte when the process has ended,
    /// and the daemon a `null` whenever a card of the session has been left waiting.
    Session(ReportedSession),
    /// The rest of the stream is one client's connection.
    Connection { session: ReportedId, opener: ReportedOpener, arrival: Arrival },
    /// A confined client could not connect to `target`. This is only for the log.
    Unserved { session: ReportedId, failure: Failure, target: String },
}

/// How a client came to the relay. A target is `HOST:PORT`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arrival {
    ProxyPort,
    /// With a CONNECT, which the relay has answered in order to save a round trip.
    Connect(String),
    /// From a confined network, straight to the target.
    Direct(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    Udp,
    PortNotRedirected,
    HostPort,
}

impl Opening {
    /// Leaves what follows the message in `stream`.
    pub async fn receive(stream: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Self> {
        tokio::time::timeout(OPENING_TIMEOUT, receive_up_to(stream, MAX_OPENING_BYTES)).await?
    }
}

pub async fn send(stream: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    stream.write_all(&line).await
}

/// Reads one of the daemon's messages.
pub async fn receive<T: DeserializeOwned>(stream: &mut (impl AsyncBufRead + Unpin)) -> io::Result<T> {
    receive_up_to(stream, MAX_ANSWER_BYTES).await
}

async fn receive_up_to<T: DeserializeOwned>(stream: &mut (impl AsyncBufRead + Unpin), limit: u64) -> io::Result<T> {
    let mut line = Vec::new();
    stream.take(limit).read_until(b'\n', &mut line).await?;
    if !line.ends_with(b"\n") {
        return Err(io::ErrorKind::InvalidData.into());
    }
    Ok(serde_json::from_slice(&line)?)
}
