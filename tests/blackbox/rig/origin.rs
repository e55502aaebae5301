//! A server for every host of the tests, over TLS and plain HTTP, that remembers what has reached it.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{HeaderMap, Request, Response, Version};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

/// Each of these leads to the origin, so no test can reach the real one.
pub const HOSTS: &str = "api.example other.example git.example auth.example a.ci.example xn--bcher-kva.example \
    a-name-that-is-far-too-long-for-a-common-name-field.and-goes-on-and-on.example \
    github.com api.github.com codeload.github.com raw.githubusercontent.com lfs.github.com github-cloud.s3.amazonaws.com \
    registry.npmjs.org pypi.org upload.pypi.org files.pythonhosted.org crates.io index.crates.io static.crates.io \
    api.anthropic.com platform.claude.com claude.ai console.anthropic.com downloads.claude.ai \
    api.openai.com auth.openai.com chatgpt.com ab.chatgpt.com \
    generativelanguage.googleapis.com play.googleapis.com oauth2.googleapis.com cloudcode-pa.googleapis.com \
    www.googleapis.com mcp-proxy.anthropic.com \
    slack.com api.supabase.com db.example docs.python.org pkg.go.dev docs.rs developer.mozilla.org \
    bedrock-runtime.eu-west-1.amazonaws.com \
    bucket.s3.eu-west-1.amazonaws.com sts.eu-west-1.amazonaws.com iam.amazonaws.com ec2.eu-west-1.amazonaws.com \
    s3tables.eu-west-1.amazonaws.com s3vectors.eu-west-1.api.aws ebs.eu-west-1.amazonaws.com \
    lambda.eu-west-1.api.aws runtime.sagemaker.eu-west-1.amazonaws.com streams.dynamodb.eu-west-1.amazonaws.com \
    api.pricing.us-east-1.amazonaws.com 111122223333.s3-control.eu-west-1.amazonaws.com";

pub type Body = UnsyncBoxBody<Bytes, io::Error>;

/// Answers a request to the origin. It may block, and if it panics, the connection closes with no reply.
pub trait Handler: Fn(&Seen) -> Response<Body> + Send + Sync + 'static {}
impl<F: Fn(&Seen) -> Response<Body> + Send + Sync + 'static> Handler for F {}

/// A request that has reached the origin, with its whole body.
#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    pub host: String,
    pub path: String,
    pub query: String,
    pub version: Version,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Seen {
    /// The header's value, or the empty string if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// `USER:PASSWORD`, if the request has Basic authentication.
    pub fn basic_login(&self) -> Option<String> {
        let encoded = self.header("authorization").strip_prefix("Basic ")?;
        String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()
    }

    /// The body as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }
}

pub struct Origin {
    /// The port that speaks TLS.
    pub port: u16,
    pub plain_port: u16,
    /// The certificate that has signed the origin's own, as PEM.
    pub ca: String,
    /// As PEM, for servers of other kinds that use the same certificate.
    pub certificate_and_key: String,
    pub tls: Arc<ServerConfig>,
    server: Arc<Server>,
    runtime: Option<Runtime>,
}

impl Origin {
    pub fn start(handler: impl Handler) -> Self {
        let Identity { ca, certificate_and_key, tls } = Identity::generate();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let server =
            Arc::new(Server { handler: Box::new(handler), seen: Mutex::default(), connections: AtomicUsize::new(0) });
        let listen = |acceptor: Option<TlsAcceptor>| {
            let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
            let port = listener.local_addr().unwrap().port();
            runtime.spawn(server.clone().accept_connections(listener, acceptor));
            port
        };
        let port = listen(Some(TlsAcceptor::from(tls.clone())));
        let plain_port = listen(None);
        Self { port, plain_port, ca, certificate_and_key, tls, server, runtime: Some(runtime) }
    }

    /// The requests so far, oldest first.
    pub fn seen(&self) -> Vec<Seen> {
        self.server.seen.lock().unwrap().clone()
    }

    /// Each request as `METHOD /path`.
    pub fn requests(&self) -> Vec<String> {
        self.seen().iter().map(|seen| format!("{} {}", seen.method, seen.path)).collect()
    }

    /// How many connections have been accepted so far.
    pub fn connections(&self) -> usize {
        self.server.connections.load(Ordering::SeqCst)
    }
}

impl Drop for Origin {
    fn drop(&mut self) {
        // A handler may still be blocked, and an ordinary drop would wait for it.
        self.runtime.take().unwrap().shutdown_background();
    }
}

struct Server {
    handler: Box<dyn Handler>,
    seen: Mutex<Vec<Seen>>,
    connections: AtomicUsize,
}

impl Server {
    async fn accept_connections(self: Arc<Self>, listener: TcpListener, acceptor: Option<TlsAcceptor>) {
        while let Ok((tcp, _)) = listener.accept().await {
            self.connections.fetch_add(1, Ordering::SeqCst);
            let _ = tcp.set_nodelay(true);
            match &acceptor {
                Some(acceptor) => tokio::spawn(self.clone().serve_tls(tcp, acceptor.clone())),
                None => tokio::spawn(self.clone().serve_http(tcp, Version::HTTP_11)),
            };
        }
    }

    async fn serve_tls(self: Arc<Self>, tcp: TcpStream, acceptor: TlsAcceptor) {
        let Ok(stream) = acceptor.accept(tcp).await else {
            return;
        };
        let (_, connection) = stream.get_ref();
        let version = if connection.alpn_protocol() == Some(b"h2") { Version::HTTP_2 } else { Version::HTTP_11 };
        self.serve_http(stream, version).await;
    }

    async fn serve_http(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        version: Version,
    ) {
        let stream = TokioIo::new(stream);
        let service = service_fn(move |request| self.clone().respond(request));
        // Many tests cut their connections on purpose, so an error here is no failure.
        if version == Version::HTTP_2 {
            let _ = http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await;
        } else {
            let _ = http1::Builder::new().serve_connection(stream, service).await;
        }
    }

    async fn respond(self: Arc<Self>, request: Request<Incoming>) -> io::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let host_header = head.headers.get("host").and_then(|host| host.to_str().ok());
        let authority = head.uri.authority().map(|authority| authority.as_str());
        let seen = Seen {
            method: head.method.to_string(),
            host: host_header.or(authority).unwrap_or_default().into(),
            path: head.uri.path().into(),
            query: head.uri.query().unwrap_or_default().into(),
            version: head.version,
            body: body.collect().await.map_err(io::Error::other)?.to_bytes(),
            headers: head.headers,
        };
        self.seen.lock().unwrap().push(seen.clone());
        tokio::task::spawn_blocking(move || (self.handler)(&seen)).await.map_err(io::Error::other)
    }
}

/// A new certificate authority, and one certificate from it for all of [`HOSTS`] and for loopback.
struct Identity {
    ca: String,
    certificate_and_key: String,
    tls: Arc<ServerConfig>,
}

impl Identity {
    fn generate() -> Self {
        let mut ca_params = CertificateParams::default();
        ca_params.distinguished_name.push(DnType::CommonName, "Test origin CA");
        ca_params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca_params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca_params, KeyPair::generate().unwrap()).unwrap();

        let names: Vec<String> =
            HOSTS.split_whitespace().chain(["localhost", "127.0.0.1", "127.0.0.2"]).map(String::from).collect();
        let mut leaf_params = CertificateParams::new(names).unwrap();
        leaf_params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().unwrap();
        let leaf = leaf_params.signed_by(&key, &ca).unwrap();

        let mut tls = ServerConfig::builder_with_provider(garita_certs::provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![leaf.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())
            .unwrap();
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Self { ca: ca.pem(), certificate_and_key: leaf.pem() + &key.serialize_pem(), tls: Arc::new(tls) }
    }
}
