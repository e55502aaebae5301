//! An ordinary client of the proxy, with no authority of its own. The MCP bridge, the SSH shim and the drill use it.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use garita_policy::Target;
use garita_proxy::own::{self, Offer};
use http::header::HOST;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::rt::{Read, Write};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use russh::ChannelMsg;
use russh::keys::PublicKeyOrCertificate;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;

use crate::exports;
use crate::link::Link;

const NOT_RUNNING: &str = "locked: Garita is not running. Ask the user to run `garita unlock`.";

pub struct Proxied {
    address: SocketAddr,
}

/// The connection under a response. Dropping it closes that, which tells the proxy that the client has left.
pub type Connection = AbortOnDropHandle<()>;

/// How a command over SSH ended. Each stream is cut soon after the limit that was given.
#[derive(Default)]
pub struct Finished {
    pub status: Option<u32>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Proxied {
    /// The proxy of the session that this process is in, or else the daemon's own.
    pub fn find() -> Result<Self> {
        let told = std::env::var(exports::PROXY_VARIABLE).or_else(|_| std::fs::read_to_string(crate::run::PROXY_FILE));
        let address = match told {
            Ok(address) => address.parse().ok(),
            Err(_) => Link::new(None)?.running()?.and_then(|(_, status)| status.proxy),
        };
        Ok(Self { address: address.context(NOT_RUNNING)? })
    }

    /// The session's credentials, and the certificate to trust.
    pub async fn offer(&self) -> Result<Offer> {
        Ok(serde_json::from_slice(&self.ask_own(Request::get(own::OFFER).body(Full::default())?).await?)?)
    }

    pub async fn ask_own(&self, request: Request<Full<Bytes>>) -> Result<Bytes> {
        let (response, _connection) = exchange(self.connect().await?, request).await?;
        Ok(unless_refused(response).await?.into_body().collect().await?.to_bytes())
    }

    /// A stream on which Garita speaks SSH for the target.
    pub async fn open_ssh(&self, target: &Target) -> Result<Upgraded> {
        let request = Request::connect(target.to_string()).header(own::CHANNEL_HEADER, "ssh").body(Full::default())?;
        let (response, _connection) = exchange(self.connect().await?, request).await?;
        Ok(hyper::upgrade::on(unless_refused(response).await?).await?)
    }

    /// Runs a command with no input.
    pub async fn exec(&self, user: &str, target: &Target, command: &str, limit: usize) -> Result<Finished> {
        // russh keeps its stream in a task of its own, so a relay that ends with this future is what hangs up.
        let (mut stream, (mut near, far)) = (TokioIo::new(self.open_ssh(target).await?), tokio::io::duplex(64 << 10));
        let _relay =
            AbortOnDropHandle::new(tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut stream, &mut near).await },
            ));
        let mut session = russh::client::connect_stream(Arc::default(), far, TrustingGarita).await?;
        session.authenticate_none(user).await?;
        let mut channel = session.channel_open_session().await?;
        channel.exec(false, command).await?;
        channel.eof().await?;
        let mut finished = Finished::default();
        while let Some(message) = channel.wait().await {
            match message {
                ChannelMsg::Data { data } if finished.stdout.len() <= limit => finished.stdout.extend(data),
                ChannelMsg::ExtendedData { data, .. } if finished.stderr.len() <= limit => finished.stderr.extend(data),
                ChannelMsg::ExitStatus { exit_status } => finished.status = Some(exit_status),
                _ => {}
            }
        }
        Ok(finished)
    }

    async fn connect(&self) -> Result<TokioIo<TcpStream>> {
        let tcp = TcpStream::connect(self.address).await.ok().context(NOT_RUNNING)?;
        tcp.set_nodelay(true)?;
        Ok(TokioIo::new(tcp))
    }

    /// `request` has a whole `https` URL. A refused CONNECT is given as the response.
    pub async fn send(
        &self,
        offer: &Offer,
        mut request: Request<Full<Bytes>>,
    ) -> Result<(Response<Incoming>, Connection)> {
        let authority = request.uri().authority().filter(|_| request.uri().scheme_str() == Some("https"));
        let target = Target::parse(authority.context("the URL must begin with https://")?.as_str(), 443)
            .map_err(anyhow::Error::msg)?;
        let (opened, connection) =
            exchange(self.connect().await?, Request::connect(target.to_string()).body(Full::default())?).await?;
        if !opened.status().is_success() {
            return Ok((opened, connection));
        }
        let tunnel = TokioIo::new(hyper::upgrade::on(opened).await?);
        let name = target.host.as_str().to_owned().try_into()?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            garita_certs::parse_roots(&offer.roots)?.into_iter().chain(garita_certs::system_roots().iter().cloned()),
        );
        let settings =
            ClientConfig::builder_with_provider(garita_certs::provider()).with_safe_default_protocol_versions()?;
        let settings = Arc::new(settings.with_root_certificates(roots).with_no_client_auth());
        let tls = tokio_rustls::TlsConnector::from(settings).connect(name, tunnel).await?;
        request.headers_mut().entry(HOST).or_insert(target.authority(443).parse()?);
        *request.uri_mut() = request.uri().path_and_query().map_or("/", |resource| resource.as_str()).parse()?;
        exchange(TokioIo::new(tls), request).await
    }
}

async fn exchange(
    io: impl Read + Write + Unpin + Send + 'static,
    request: Request<Full<Bytes>>,
) -> Result<(Response<Incoming>, Connection)> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(io).await?;
    let connection = AbortOnDropHandle::new(tokio::spawn(async { drop(connection.with_upgrades().await) }));
    Ok((sender.send_request(request).await?, connection))
}

async fn unless_refused(response: Response<Incoming>) -> Result<Response<Incoming>> {
    if response.status().is_success() {
        return Ok(response);
    }
    let refusal: serde_json::Value = serde_json::from_slice(&response.into_body().collect().await?.to_bytes())?;
    let [code, message] = ["error", "message"].map(|field| refusal[field].as_str().unwrap_or_default());
    bail!("{code}: {}", message.trim_start_matches("Garita: "))
}

/// The other end is the daemon, over loopback, and this client has no secret to give away.
struct TrustingGarita;

impl russh::client::Handler for TrustingGarita {
    type Error = russh::Error;

    async fn check_server_key(&mut self, _: &PublicKeyOrCertificate) -> Result<bool, russh::Error> {
        Ok(true)
    }
}
