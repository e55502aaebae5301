//! Starts TLS on a connection, and verifies the host against the system's roots and the policy's.

use std::io;
use std::sync::Arc;

use garita_gate::{Route, Snapshot};
use garita_policy::{Host, Refusal};
use rustls::pki_types::ServerName;
use rustls::{CertificateError, ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

use crate::error::in_time;
use crate::read_ahead::ReadAhead;
use crate::stream::Stream;

pub type TlsStream = tokio_rustls::client::TlsStream<ReadAhead<Stream>>;

/// The names that are offered by ALPN, the preferred one first.
pub type Protocols<'a> = &'a [&'a [u8]];

/// One for each snapshot, so that a session is never resumed under other roots.
struct Connector(TlsConnector);

pub(crate) async fn start(
    route: Route<'_>,
    stream: Stream,
    host: &Host,
    protocols: Protocols<'_>,
) -> Result<TlsStream, Refusal> {
    let connector = route.snapshot().attachment(|| Connector::new(route.snapshot()));
    let handshake = async {
        let name = ServerName::try_from(host.as_str().to_owned()).map_err(io::Error::other)?;
        let protocols = protocols.iter().map(|name| name.to_vec()).collect();
        connector.0.with_alpn(protocols).connect(name, ReadAhead::new(stream)).await.map_err(explain)
    };
    in_time(handshake, &format!("TLS with {host} failed")).await
}

impl Connector {
    fn new(snapshot: &Snapshot) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(garita_certs::system_roots().iter().cloned());
        for pem in snapshot.roots.values() {
            roots.add_parsable_certificates(garita_certs::parse_roots(pem).unwrap_or_default());
        }
        let config = ClientConfig::builder_with_provider(garita_certs::provider())
            .with_safe_default_protocol_versions()
            .expect("the provider has them")
            .with_root_certificates(roots)
            .with_no_client_auth();
        Self(Arc::new(config).into())
    }
}

fn explain(error: io::Error) -> io::Error {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
            io::Error::other("no trusted root signed its certificate (see upstream.ca_files)")
        }
        _ => error,
    }
}
