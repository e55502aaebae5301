//! Opens a connection to a host: directly or through the corporate proxy, and with verified TLS.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use garita_gate::{Dialer, Permit};
use garita_policy::{Code, Host, ProxyUrl, Refusal, Scheme, Target};
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Request};
use http_body_util::Empty;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use rustls::{CertificateError, ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;

use crate::error::root_cause;
use crate::io::{HttpVersion, ReadAhead};
use crate::message::headers::basic_auth;
use crate::message::{HEAD_TIMEOUT, Origin};

pub(crate) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub(crate) type Stream = Box<dyn Duplex>;

/// A connection that is ready for HTTP.
pub(super) struct Opened {
    pub stream: Stream,
    pub version: HttpVersion,
    /// It leads to the corporate proxy, which takes plain requests with whole URLs.
    pub is_to_proxy: bool,
}

pub(super) struct Connector {
    dialer: Dialer,
    proxy_login: Option<HeaderValue>,
    offering_http1: Arc<ClientConfig>,
    offering_both: Arc<ClientConfig>,
}

impl Connector {
    pub fn new(permit: &Permit) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(garita_certs::system_roots().iter().cloned());
        for pem in permit.snapshot().roots.values() {
            roots.add_parsable_certificates(garita_certs::parse_roots(pem).unwrap_or_default());
        }
        let config = ClientConfig::builder_with_provider(garita_certs::provider())
            .with_safe_default_protocol_versions()
            .expect("the provider has them")
            .with_root_certificates(roots)
            .with_no_client_auth();
        let offering = |protocols: &[&[u8]]| {
            let mut config = config.clone();
            config.alpn_protocols = protocols.iter().map(|name| name.to_vec()).collect();
            Arc::new(config)
        };
        Self {
            dialer: permit.dialer(),
            proxy_login: permit.proxy_login().map(|login| basic_auth(&[login.expose()])),
            offering_http1: offering(&[b"http/1.1"]),
            offering_both: offering(&[b"h2", b"http/1.1"]),
        }
    }

    pub async fn open_for_http(&self, origin: &Origin, offer_http2: bool) -> Result<Opened, Refusal> {
        let target = &origin.target;
        if origin.scheme == Scheme::Https {
            return self.start_tls(self.open(target).await?, &target.host, offer_http2).await;
        }
        let proxy = self.proxy_for(target)?;
        let stream = match proxy {
            Some(proxy) => self.open_proxy(proxy).await?,
            None => self.open(target).await?,
        };
        Ok(Opened { stream, version: HttpVersion::Http1, is_to_proxy: proxy.is_some() })
    }

    /// A stream of bytes to the target.
    pub async fn open(&self, target: &Target) -> Result<Stream, Refusal> {
        let Some(proxy) = self.proxy_for(target)? else { return Ok(Box::new(self.dialer.connect(target).await?)) };
        let stream = self.open_proxy(proxy).await?;
        let failure = format!("The proxy {} did not connect to {target}", proxy.target);
        in_time(self.send_connect(stream, target), &failure).await
    }

    /// The `Proxy-Authorization` of a plain HTTP request that the corporate proxy will read.
    pub fn login_for_plain_request(&self, origin: &Origin) -> Result<Option<HeaderValue>, Refusal> {
        if origin.scheme == Scheme::Http && self.proxy_login.is_some() && self.proxy_for(&origin.target)?.is_some() {
            return Ok(self.proxy_login.clone());
        }
        Ok(None)
    }

    /// The corporate proxy, unless the target is on this machine or the policy sends it another way.
    fn proxy_for(&self, target: &Target) -> Result<Option<&ProxyUrl>, Refusal> {
        let policy = self.dialer.policy();
        let Some(proxy) = &policy.upstream.proxy else { return Ok(None) };
        let is_listed = policy.upstream.direct.iter().any(|pattern| pattern.matches(target, target.port));
        let is_local = target.host.as_str().rsplit('.').next() == Some("localhost")
            || target.host.ip().is_some_and(|ip| ip.is_loopback() || ip.is_unspecified());
        if is_listed || is_local || self.dialer.redirection(target).is_some() {
            return Ok(None);
        }
        // The proxy resolves names, so only an address can be checked here.
        if let Some(ip) = target.host.ip() {
            policy.check_address(target, ip)?;
        }
        Ok(Some(proxy))
    }

    async fn open_proxy(&self, proxy: &ProxyUrl) -> Result<Stream, Refusal> {
        let stream = Box::new(self.dialer.connect_named(&proxy.target).await?);
        if proxy.is_tls { Ok(self.start_tls(stream, &proxy.target.host, false).await?.stream) } else { Ok(stream) }
    }

    async fn send_connect(&self, to_proxy: Stream, target: &Target) -> io::Result<Stream> {
        let failed = |error: hyper::Error| io::Error::other(root_cause(&error));
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(to_proxy)).await.map_err(failed)?;
        tokio::spawn(connection.with_upgrades());
        let mut request = Request::connect(target.to_string()).header(HOST, target.to_string());
        if let Some(login) = &self.proxy_login {
            request = request.header(PROXY_AUTHORIZATION, login);
        }
        let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
        let response = sender.send_request(request).await.map_err(failed)?;
        if !response.status().is_success() {
            return Err(io::Error::other(format!("it answered {}", response.status())));
        }
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.map_err(failed)?)))
    }

    async fn start_tls(&self, stream: Stream, host: &Host, offer_http2: bool) -> Result<Opened, Refusal> {
        let config = if offer_http2 { &self.offering_both } else { &self.offering_http1 };
        let connector = TlsConnector::from(config.clone());
        let handshake = async {
            let name = ServerName::try_from(host.as_str().to_owned()).map_err(io::Error::other)?;
            connector.connect(name, ReadAhead::new(stream)).await.map_err(explain_tls_error)
        };
        let mut tls = in_time(handshake, &format!("TLS with {host} failed")).await?;
        let version = HttpVersion::after_handshake(tls.get_mut().1);
        Ok(Opened { stream: Box::new(tls), version, is_to_proxy: false })
    }
}

fn explain_tls_error(error: io::Error) -> io::Error {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
            io::Error::other("no trusted root signed its certificate (see upstream.ca_files)")
        }
        _ => error,
    }
}

async fn in_time<T>(step: impl Future<Output = io::Result<T>>, failure: &str) -> Result<T, Refusal> {
    let problem = match tokio::time::timeout(HEAD_TIMEOUT, step).await {
        Ok(Ok(done)) => return Ok(done),
        Ok(Err(error)) => error.to_string(),
        Err(_elapsed) => "no answer in 30 s".to_owned(),
    };
    Err(Code::Upstream.because(format!("{failure}: {problem}. The request was not sent.")))
}
