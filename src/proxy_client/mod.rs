//! An ordinary client of the proxy, with no authority of its own. The MCP server, `ssh-proxy` and the drill use it.

pub mod ssh;

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use garita_policy::{Name, Target};
use garita_proxy::own::{self, CredentialRequest, Offer};
use http::header::HOST;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::rt::{Read, Write};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use rustls::{ClientConfig, RootCertStore};
use serde::Deserialize;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;

use crate::client::Client;
use crate::exports;
use crate::run::PROXY_FILE;

const NOT_RUNNING: &str = "locked: Garita is not running. Ask the user to run `garita unlock`.";
const FORBIDDEN: &str = "cannot reach Garita, because a sandbox around this command, such as the agent's own, forbids \
                         network access. Run the command with network access.";

pub struct ProxyClient {
    address: SocketAddr,
}

/// Keeps a response's connection open. Dropping it closes that, which tells the proxy that the client has left.
pub type ConnectionGuard = AbortOnDropHandle<()>;

/// The body with which the proxy refuses a request.
#[derive(Deserialize)]
struct RefusalBody {
    error: String,
    message: String,
}

impl ProxyClient {
    /// A client of the proxy of the session that this process is in, or else of the daemon's shared one.
    pub fn find() -> Result<Self> {
        // Some agents start their MCP servers with an empty environment, so a confined session has a file as well.
        let of_session = std::env::var(exports::PROXY_VARIABLE).or_else(|_| std::fs::read_to_string(PROXY_FILE));
        let address = match of_session {
            Ok(address) => address.parse().ok(),
            Err(_) => Client::from_environment(None)?.find_daemon()?.and_then(|daemon| daemon.status.proxy),
        };
        Ok(Self { address: address.context(NOT_RUNNING)? })
    }

    /// The credentials that the session may use, and the certificates to trust.
    pub async fn offer(&self) -> Result<Offer> {
        let body = self.call_proxy(Request::get(own::OFFER).body(Full::default())?).await?;
        Ok(serde_json::from_slice(&body)?)
    }

    /// Tells the user that the agent needs a credential.
    pub async fn request_credential(&self, request: &CredentialRequest) -> Result<()> {
        let body = serde_json::to_vec(request)?;
        self.call_proxy(Request::post(own::CREDENTIAL_REQUEST).body(body.into())?).await?;
        Ok(())
    }

    /// Has a git commit or tag signed, and returns the armoured signature.
    pub async fn sign(&self, credential: &Name, object: Vec<u8>) -> Result<Bytes> {
        self.call_proxy(Request::post(format!("{}{credential}", own::SIGN)).body(object.into())?).await
    }

    /// Has the link opened in the person's browser, once they have approved it.
    pub async fn open_link(&self, link: &str) -> Result<()> {
        self.call_proxy(Request::post(own::OPEN_LINK).body(link.to_owned().into())?).await?;
        Ok(())
    }

    /// The clipboard's image of this type, or with `None` the types of image that it holds, one a line.
    pub async fn read_clipboard(&self, media_type: Option<&str>) -> Result<Bytes> {
        let url = format!("{}{}", own::CLIPBOARD, media_type.unwrap_or_default());
        self.call_proxy(Request::get(url).body(Full::default())?).await
    }

    /// Opens a stream on which Garita speaks SSH on behalf of the target.
    pub async fn open_ssh(&self, target: &Target) -> Result<Upgraded> {
        let request = Request::connect(target.to_string()).header(own::CHANNEL_HEADER, "ssh").body(Full::default())?;
        let (response, _connection) = send_on(self.connect().await?, request).await?;
        let response = error_if_refused(response).await?;
        Ok(hyper::upgrade::on(response).await?)
    }

    /// Sends a request that has a whole `https` URL. If the proxy refuses the CONNECT, that refusal is the response.
    pub async fn send_https(
        &self,
        offer: &Offer,
        mut request: Request<Full<Bytes>>,
    ) -> Result<(Response<Incoming>, ConnectionGuard)> {
        ensure!(request.uri().scheme_str() == Some("https"), "the URL must begin with https://");
        let authority = request.uri().authority().context("the URL has no host")?;
        let target = Target::parse(authority.as_str(), 443).map_err(anyhow::Error::msg)?;

        let connect = Request::connect(target.to_string()).body(Full::default())?;
        let (response, connection) = send_on(self.connect().await?, connect).await?;
        if !response.status().is_success() {
            return Ok((response, connection));
        }
        let tunnel = TokioIo::new(hyper::upgrade::on(response).await?);
        let server_name = target.host.as_str().to_owned().try_into()?;
        let tls = tls_connector(offer)?.connect(server_name, tunnel).await?;

        // Inside the tunnel, the host moves from the URL to its header.
        request.headers_mut().entry(HOST).or_insert(target.authority(443).parse()?);
        let path_and_query = request.uri().path_and_query().map_or("/", |part| part.as_str());
        *request.uri_mut() = path_and_query.parse()?;
        send_on(TokioIo::new(tls), request).await
    }

    /// Sends a request that the proxy answers itself, and returns the body of the response.
    async fn call_proxy(&self, request: Request<Full<Bytes>>) -> Result<Bytes> {
        let (response, _connection) = send_on(self.connect().await?, request).await?;
        read_body(error_if_refused(response).await?).await
    }

    async fn connect(&self) -> Result<TokioIo<TcpStream>> {
        let tcp = match TcpStream::connect(self.address).await {
            Ok(tcp) => tcp,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => bail!(FORBIDDEN),
            Err(_) => bail!(NOT_RUNNING),
        };
        tcp.set_nodelay(true)?;
        Ok(TokioIo::new(tcp))
    }
}

/// The refusal's code, if a response with these headers comes from Garita and not from the host.
pub fn refusal_code(headers: &HeaderMap) -> Option<&str> {
    headers.get("garita-error")?.to_str().ok()
}

pub async fn read_body(response: Response<Incoming>) -> Result<Bytes> {
    Ok(response.into_body().collect().await?.to_bytes())
}

/// Trusts the system's roots too, since the proxy tunnels some hosts without ending their TLS.
fn tls_connector(offer: &Offer) -> Result<TlsConnector> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(garita_certs::parse_roots(&offer.roots)?);
    roots.add_parsable_certificates(garita_certs::system_roots().iter().cloned());
    let config = ClientConfig::builder_with_provider(garita_certs::provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(TlsConnector::from(Arc::new(config)))
}

/// Sends one HTTP/1.1 request on a new connection.
async fn send_on(
    stream: impl Read + Write + Unpin + Send + 'static,
    request: Request<Full<Bytes>>,
) -> Result<(Response<Incoming>, ConnectionGuard)> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    let guard = AbortOnDropHandle::new(tokio::spawn(async {
        // A failure of the connection also shows in the response or in its body.
        let _ = connection.with_upgrades().await;
    }));
    let response = sender.send_request(request).await?;
    Ok((response, guard))
}

async fn error_if_refused(response: Response<Incoming>) -> Result<Response<Incoming>> {
    if response.status().is_success() {
        return Ok(response);
    }
    let refusal: RefusalBody = serde_json::from_slice(&read_body(response).await?)?;
    bail!("{}: {}", refusal.error, refusal.message.trim_start_matches("Garita: "))
}
