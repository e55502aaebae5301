//! Verified connections to servers. Each carries one channel at a time, so none can stall another, and is then kept warm.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use garita_gate::Permit;
use garita_policy::{Code, Effect, Purpose, Refusal, Secret};
use garita_sshkeys::{Distrust, LoginKey, Pins, name_of, read_key};
use parking_lot::Mutex;
use russh::client::{self, Config, Handle};
use russh::keys::{HashAlg, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate};
use russh::{Channel, Disconnect, Preferred, cipher};
use tokio::time::timeout;

use crate::describe::exhibit;
use crate::server::{PACKET_BYTES, WINDOW_BYTES};
use crate::{Duplex, Link};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// A warm connection that takes longer to open a channel has died unnoticed.
const WARM_TIMEOUT: Duration = Duration::from_secs(5);
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
const IDLE_PER_ACCOUNT: usize = 4;

/// A jump host, with the leave to go through it.
pub(crate) struct Hop {
    pub link: Arc<Link>,
    pub permit: Permit,
}

#[derive(Clone, Copy)]
pub(crate) enum Wanted<'a> {
    Session,
    Forward(&'a str, u32),
}

pub(crate) struct Far {
    pub channel: Channel<client::Msg>,
    pub lease: Lease,
}

/// The use of one connection. Dropping it closes the connection.
pub(crate) struct Lease {
    connection: Arc<Connection>,
    pool: Weak<Pool>,
    account: String,
}

struct Connection {
    handle: Handle<Verifier>,
    _through: Option<Lease>,
}

/// One for each snapshot, so that a lock, a new key or a new policy ends every idle connection.
#[derive(Default)]
struct Pool(Mutex<HashMap<String, Vec<Idle>>>);

type Idle = (Arc<Connection>, tokio::time::Instant);

impl Hop {
    pub fn way(&self) -> String {
        let own = format!("{}@{}", self.link.user, self.link.target.authority(22));
        self.link.via.as_ref().map_or(own.clone(), |earlier| format!("{}, then {own}", earlier.way()))
    }
}

/// Boxed, since a connection through a jump host needs a channel of that host's.
pub(crate) fn open<'a>(
    link: &'a Link,
    permit: &'a Permit,
    wanted: Wanted<'a>,
) -> Pin<Box<dyn Future<Output = Result<Far, Refusal>> + Send + 'a>> {
    Box::pin(async move {
        let pool = permit.snapshot().attachment(Pool::default);
        let name = permit.credential().map(|credential| &credential.name);
        let account = format!("{:?}", (name, &link.user, &link.target, link.via.as_ref().map(|hop| hop.way())));
        let lease = |connection| Lease { connection, pool: Arc::downgrade(&pool), account: account.clone() };
        let take_warm = || pool.0.lock().get_mut(&account)?.pop();
        while let Some((warm, _)) = take_warm() {
            if let Ok(Ok(channel)) = timeout(WARM_TIMEOUT, open_channel(&warm, wanted)).await {
                return Ok(Far { channel, lease: lease(warm) });
            }
        }
        let connection = Arc::new(connect(link, permit).await?);
        match timeout(CONNECT_TIMEOUT, open_channel(&connection, wanted))
            .await
            .unwrap_or(Err(russh::Error::ConnectionTimeout))
        {
            Ok(channel) => Ok(Far { channel, lease: lease(connection) }),
            Err(error) => Err(failed(link, error)),
        }
    })
}

async fn open_channel(connection: &Connection, wanted: Wanted<'_>) -> Result<Channel<client::Msg>, russh::Error> {
    match wanted {
        Wanted::Session => connection.handle.channel_open_session().await,
        Wanted::Forward(host, port) => connection.handle.channel_open_direct_tcpip(host, port, "127.0.0.1", 0).await,
    }
}

async fn connect(link: &Link, permit: &Permit) -> Result<Connection, Refusal> {
    let mut may_ask = true;
    let (mut handle, through) = loop {
        let (stream, through): (Box<dyn Duplex>, _) = match &link.via {
            None => (Box::new(permit.dialer().connect(&link.target).await?), None),
            Some(hop) => {
                let far =
                    open(&hop.link, &hop.permit, Wanted::Forward(link.target.host.as_str(), link.target.port.into()))
                        .await?;
                (Box::new(far.channel.into_stream()), Some(far.lease))
            }
        };
        // Not the permit's snapshot, which is from before a key that was pinned just now.
        let pins = Pins::of(&link.gate.snapshot()?.known_hosts, &link.target);
        let handshake =
            timeout(CONNECT_TIMEOUT, client::connect_stream(Arc::new(settings(&pins)), stream, Verifier(pins))).await;
        let target = link.target.authority(22);
        match handshake.unwrap_or(Err(russh::Error::ConnectionTimeout.into())) {
            Ok(handle) => break (handle, through),
            Err(Failure::Protocol(error)) => return Err(failed(link, error)),
            // The connection is closed while the person decides, since no server would wait for that.
            Err(Failure::Distrust(Distrust::Unknown(key))) if std::mem::take(&mut may_ask) => pin(link, &key).await?,
            Err(Failure::Distrust(Distrust::Changed(fingerprint))) => {
                return Err(Code::HostKey.because(format!(
                    "{target} showed the key {fingerprint}, which is not the pinned one. Nothing was sent. \
                     If its key has really changed, the user can run `garita ssh-trust --forget {target}`."
                )));
            }
            Err(Failure::Distrust(Distrust::Unvouched)) => {
                return Err(Code::HostKey.because(format!(
                    "{target} showed no valid certificate from the authority that is pinned for it. Nothing was sent. \
                     The user can pin its own key with `garita ssh-trust FILE`."
                )));
            }
            Err(Failure::Distrust(_)) => {
                return Err(Code::HostKey.because(format!("The key of {target} is revoked or not trusted.")));
            }
        }
    };
    let never_minted = |_| async { Err(Code::Policy.because("An SSH key is not minted.")) };
    let secret = permit.secret(never_minted).await?;
    timeout(CONNECT_TIMEOUT, log_in(&mut handle, link, &secret))
        .await
        .unwrap_or_else(|_| Err(failed(link, russh::Error::ConnectionTimeout)))?;
    Ok(Connection { handle, _through: through })
}

async fn pin(link: &Link, key: &PublicKey) -> Result<(), Refusal> {
    let fingerprint = format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256));
    let detail = vec!["This host is new. Approve only if that is its fingerprint.".into()];
    let action = link.action(&format!("[trust the host key {fingerprint}]"), Purpose::NewHostKey, Effect::Write);
    let line = format!("{} {}", name_of(&link.target), key.to_string());
    let pinned = async { link.admit(action, async { exhibit(&fingerprint, detail) }).await?.pin_host_key(line).await };
    // Another channel may be waiting on the same card, and only one of them gets its approval.
    let pinned_meanwhile = async {
        let mut changes = link.gate.changes();
        let offered = PublicKeyOrCertificate::PublicKey { key: key.clone(), hash_alg: None };
        let is_pinned = || {
            link.gate
                .snapshot()
                .is_ok_and(|snapshot| Pins::of(&snapshot.known_hosts, &link.target).check(&offered).is_ok())
        };
        while changes.changed().await.is_ok() && !is_pinned() {}
    };
    tokio::select! { biased; result = pinned => result, () = async { pinned_meanwhile.await; tokio::time::sleep(Duration::from_millis(200)).await } => Ok(()) }
}

async fn log_in(handle: &mut Handle<Verifier>, link: &Link, secret: &Secret) -> Result<(), Refusal> {
    let unusable = |_| Code::Policy.because("The credential's secret is no usable private key. Nothing was sent.");
    let LoginKey { key, certificate } = read_key(secret.expose(), None).map_err(unusable)?;
    let hash = if key.algorithm().is_rsa() {
        handle.best_supported_rsa_hash().await.ok().flatten().flatten().or(Some(HashAlg::Sha512))
    } else {
        None
    };
    let key = PrivateKeyWithHashAlg::new(Arc::new(key), hash);
    let by_certificate = match certificate {
        Some(certificate) => handle
            .authenticate_openssh_cert(&link.user, key.clone(), certificate)
            .await
            .map_err(|error| failed(link, error))?
            .success(),
        None => false,
    };
    if by_certificate
        || handle.authenticate_publickey(&link.user, key).await.map_err(|error| failed(link, error))?.success()
    {
        return Ok(());
    }
    Err(Code::Upstream
        .because(format!("{} does not accept the stored key for {}. Nothing was run.", link.target, link.user)))
}

fn settings(pins: &Pins) -> Config {
    let usual = Preferred::default();
    // A server has a key of each kind, and would otherwise show one that is not pinned.
    let mut key = usual.key.to_vec();
    key.sort_by_key(|algorithm| !pins.has_key_of(algorithm));
    let mut ciphers = usual.cipher.to_vec();
    ciphers.sort_by_key(|name| ![cipher::AES_128_GCM, cipher::AES_256_GCM].contains(name));
    let host_key_certificates = if pins.has_authority() { key.clone() } else { Vec::new() }.into();
    let mut config = Config::default();
    config.preferred = Preferred { key: key.into(), cipher: ciphers.into(), host_key_certificates, ..usual };
    (config.window_size, config.maximum_packet_size) = (WINDOW_BYTES, PACKET_BYTES);
    config.keepalive_interval = Some(Duration::from_secs(30));
    config
}

fn failed(link: &Link, error: russh::Error) -> Refusal {
    Code::Upstream.because(format!("SSH with {} failed: {error}. Nothing was run.", link.target))
}

impl Lease {
    /// For a connection whose channel has ended in good order.
    pub fn give_back(self) {
        let Self { connection, pool, account } = self;
        let Some(open) = pool.upgrade() else { return };
        let mut accounts = open.0.lock();
        let idle = accounts.entry(account.clone()).or_default();
        idle.extend((idle.len() < IDLE_PER_ACCOUNT).then(|| (connection, tokio::time::Instant::now())));
        tokio::spawn(async move {
            tokio::time::sleep(IDLE_TIMEOUT).await;
            pool.upgrade()?
                .0
                .lock()
                .get_mut(&account)
                .map(|idle| idle.retain(|(_, since)| since.elapsed() < IDLE_TIMEOUT))
        });
    }

    pub async fn hang_up(self) {
        // The answer shows that the server has read what came before.
        let _ = self.connection.handle.send_ping().await;
        let _ = self.connection.handle.disconnect(Disconnect::ByApplication, "", "").await;
    }
}

struct Verifier(Pins);

#[derive(Debug)]
enum Failure {
    Distrust(Distrust),
    Protocol(russh::Error),
}

impl From<russh::Error> for Failure {
    fn from(error: russh::Error) -> Self {
        Self::Protocol(error)
    }
}

/// Any channel that the server opens is rejected, which is russh's default.
impl client::Handler for Verifier {
    type Error = Failure;

    async fn check_server_key(&mut self, offered: &PublicKeyOrCertificate) -> Result<bool, Failure> {
        self.0.check(offered).map(|()| true).map_err(Failure::Distrust)
    }
}
