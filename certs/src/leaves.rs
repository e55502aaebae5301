//! TLS settings for each intercepted host, kept so that a connection costs no new certificate.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use garita_policy::Host;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::server::NoServerSessionStorage;

use crate::authority::{Authority, DAY, LEAF_LIFETIME};
use crate::error::Error;
use crate::provider::local_provider;

/// An agent picks the hosts, so their number needs a bound.
const MAX_HOSTS: usize = 1024;

/// Outlives a lock, so that a `locked` refusal can still be sent inside TLS.
#[derive(Default)]
pub struct Leaves(Mutex<HashMap<Host, Leaf>>);

struct Leaf {
    issued: SystemTime,
    config: Arc<ServerConfig>,
}

impl Leaves {
    /// The host's settings, unless it has none or they are due for renewal.
    pub fn cached(&self, host: &Host, now: SystemTime) -> Option<Arc<ServerConfig>> {
        let leaves = self.0.lock();
        let leaf = leaves.get(host)?;
        // The clock may have been set back, too.
        let usable = leaf.issued - DAY..leaf.issued + LEAF_LIFETIME / 2;
        usable.contains(&now).then(|| leaf.config.clone())
    }

    pub fn issue(&self, authority: &Authority, host: &Host, now: SystemTime) -> Result<Arc<ServerConfig>, Error> {
        let (certificate, key) = authority.issue(host, now)?;
        let mut config = ServerConfig::builder_with_provider(local_provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key.into())?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        config.ignore_client_order = true;
        // An agent's clients are short-lived processes, which have nowhere to keep a ticket.
        config.send_tls13_tickets = 0;
        config.session_storage = Arc::new(NoServerSessionStorage {});
        let config = Arc::new(config);
        let mut leaves = self.0.lock();
        if leaves.len() >= MAX_HOSTS {
            leaves.clear();
        }
        leaves.insert(host.clone(), Leaf { issued: now, config: config.clone() });
        Ok(config)
    }
}

#[cfg(test)]
mod tests {
    use rustls::client::WebPkiServerVerifier;
    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::UnixTime;

    use super::*;

    #[test]
    fn a_leaf_is_renewed_before_it_ends_and_when_the_clock_falls_back() {
        let authority = Authority::new(&Authority::generate_key().unwrap()).unwrap();
        let leaves = Leaves::default();
        let host = "a.example".parse().unwrap();
        let now = SystemTime::now();
        leaves.issue(&authority, &host, now).unwrap();
        assert!(leaves.cached(&host, now + DAY).is_some());
        assert!(leaves.cached(&host, now + LEAF_LIFETIME - DAY).is_none());
        assert!(leaves.cached(&host, now - 2 * DAY).is_none());
    }

    #[test]
    fn a_root_handed_out_years_ago_verifies_a_new_leaf_on_a_slow_clock() {
        let key = Authority::generate_key().unwrap();
        let then = SystemTime::now();
        let now = then + 2000 * DAY;
        let mut roots = rustls::RootCertStore::empty();
        roots.add(Authority::new(&key).unwrap().certificate(then).unwrap()).unwrap();
        let (leaf, _) = Authority::new(&key).unwrap().issue(&"a.example".parse().unwrap(), now).unwrap();
        let slow_clock = UnixTime::since_unix_epoch((now - DAY).duration_since(SystemTime::UNIX_EPOCH).unwrap());
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), local_provider()).build().unwrap();
        verifier.verify_server_cert(&leaf, &[], &"a.example".try_into().unwrap(), &[], slow_clock).unwrap();
    }
}
