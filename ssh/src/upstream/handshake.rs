//! Starts SSH with a server, and checks its host key against those that are pinned.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use garita_egress::Stream;
use garita_gate::Permit;
use garita_policy::{Code, Name, Refusal, Target};
use garita_sshkeys::{Distrust, Pins};
use russh::client::{self, Config, Handle};
use russh::keys::{PublicKey, PublicKeyOrCertificate};
use russh::{Preferred, cipher};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::timeout;

use crate::connection::ClientConnection;

/// OpenSSH's own sizes.
pub(crate) const WINDOW_BYTES: u32 = 2 << 20;
pub(crate) const PACKET_BYTES: u32 = 32 << 10;
const STEP_TIMEOUT: Duration = Duration::from_secs(30);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(30);

pub(crate) enum OpenError {
    Refused(Refusal),
    UnknownHostKey(UnknownHostKey),
}

/// A key that a host showed, where none is pinned for it.
pub(crate) struct UnknownHostKey {
    /// The client's connection to that host, which may be a jump host.
    pub connection: Arc<ClientConnection>,
    pub credential: Name,
    pub key: Box<PublicKey>,
}

/// A lock for each host whose key is being asked about.
#[derive(Default)]
struct PinningTurns(Mutex<HashMap<Target, Arc<Mutex<()>>>>);

pub(super) struct Verifier(Pins);

#[derive(Debug)]
pub(super) enum HandshakeError {
    Distrust(Distrust),
    Protocol(russh::Error),
}

pub(super) async fn verify(
    client: &Arc<ClientConnection>,
    permit: &Permit,
    stream: Stream,
) -> Result<Handle<Verifier>, OpenError> {
    let pins = current_pins(client)?;
    let handshake = client::connect_stream(Arc::new(config(&pins)), stream, Verifier(pins));
    let distrust = match timeout(STEP_TIMEOUT, handshake).await.unwrap_or(Err(russh::Error::ConnectionTimeout.into())) {
        Ok(handle) => return Ok(handle),
        Err(HandshakeError::Protocol(error)) => return Err(failed(&client.target, error).into()),
        Err(HandshakeError::Distrust(distrust)) => distrust,
    };
    match (distrust, permit.action().credential()) {
        (Distrust::Unknown(key), Some(credential)) => {
            let unknown = UnknownHostKey { connection: client.clone(), credential: credential.clone(), key };
            Err(OpenError::UnknownHostKey(unknown))
        }
        (distrust, _) => Err(explain(&distrust, &client.target).into()),
    }
}

/// One step of talking to a server, before anything has been run.
pub(super) async fn in_time<T>(
    target: &Target,
    step: impl Future<Output = Result<T, russh::Error>>,
) -> Result<T, Refusal> {
    let result = timeout(STEP_TIMEOUT, step).await.unwrap_or(Err(russh::Error::ConnectionTimeout));
    result.map_err(|error| failed(target, error))
}

impl UnknownHostKey {
    pub async fn wait_for_turn(&self) -> Result<OwnedMutexGuard<()>, Refusal> {
        let turns = self.connection.gate.secrets.snapshot()?.attachment(PinningTurns::default);
        let turn = turns.0.lock().await.entry(self.connection.target.clone()).or_default().clone();
        Ok(turn.lock_owned().await)
    }

    /// Resolves once the key is pinned, by whomever.
    pub async fn until_pinned(&self) {
        let offered = PublicKeyOrCertificate::PublicKey { key: (*self.key).clone(), hash_alg: None };
        let mut changes = self.connection.gate.journal.changes();
        while !current_pins(&self.connection).is_ok_and(|pins| pins.check(&offered).is_ok()) {
            changes.changed().await.expect("the gate outlives its connections");
        }
    }

    /// For a host that shows yet another key after one has been pinned.
    pub fn refusal(self) -> Refusal {
        explain(&Distrust::Unknown(self.key), &self.connection.target)
    }
}

/// Not those of a permit's snapshot, which may be from before a key that was pinned just now.
fn current_pins(client: &ClientConnection) -> Result<Pins, Refusal> {
    Ok(Pins::of(&client.gate.secrets.snapshot()?.known_hosts, &client.target))
}

fn config(pins: &Pins) -> Config {
    let usual = Preferred::default();
    // A server has a key of each kind, and would otherwise show one that is not pinned.
    let mut key = usual.key.to_vec();
    key.sort_by_key(|algorithm| !pins.has_key_of(algorithm));
    let mut ciphers = usual.cipher.to_vec();
    ciphers.sort_by_key(|name| ![cipher::AES_128_GCM, cipher::AES_256_GCM].contains(name));
    let host_key_certificates = if pins.has_authority() { key.clone() } else { Vec::new() }.into();
    let mut config = Config::default();
    config.preferred = Preferred { key: key.into(), cipher: ciphers.into(), host_key_certificates, ..usual };
    config.window_size = WINDOW_BYTES;
    config.maximum_packet_size = PACKET_BYTES;
    config.keepalive_interval = Some(KEEPALIVE_INTERVAL);
    config
}

fn explain(distrust: &Distrust, target: &Target) -> Refusal {
    let host = target.ssh_authority();
    Code::HostKey.because(match distrust {
        Distrust::Changed(fingerprint) => format!(
            "{host} showed the key {fingerprint}, which is not the pinned one. Nothing was sent. \
             If its key has really changed, the user can run `garita ssh-trust --forget {host}`."
        ),
        Distrust::Unvouched => format!(
            "{host} showed no valid certificate from the authority that is pinned for it. Nothing was sent. \
             The user can pin its own key with `garita ssh-trust FILE`."
        ),
        Distrust::Unknown(_) | Distrust::Revoked => format!("The key of {host} is revoked or not trusted."),
    })
}

fn failed(target: &Target, error: russh::Error) -> Refusal {
    Code::Upstream.because(format!("SSH with {target} failed: {error}. Nothing was run."))
}

impl From<Refusal> for OpenError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<russh::Error> for HandshakeError {
    fn from(error: russh::Error) -> Self {
        Self::Protocol(error)
    }
}

/// Any channel that the server opens is rejected, which is russh's default.
impl client::Handler for Verifier {
    type Error = HandshakeError;

    async fn check_server_key(&mut self, offered: &PublicKeyOrCertificate) -> Result<bool, HandshakeError> {
        self.0.check(offered).map_err(HandshakeError::Distrust)?;
        Ok(true)
    }
}
