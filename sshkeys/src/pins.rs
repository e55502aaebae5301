//! Decides whether the key that a server shows is one that is pinned for it.

use garita_policy::Target;
use russh::keys::ssh_key::known_hosts::{Entry, Marker};
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKey, PublicKeyOrCertificate};

use crate::known_hosts::{line_applies_to, name_of, pattern_matches};

/// What is pinned for one host and port.
#[derive(Clone)]
pub struct Pins {
    host: String,
    exact: Entries,
    /// For a port other than 22, the entries under the host's bare name. OpenSSH falls back on them.
    without_port: Entries,
}

#[derive(Debug)]
pub enum Distrust {
    /// Nothing is pinned for this host and port, so a person may pin this key.
    Unknown(Box<PublicKey>),
    /// Another key is pinned. This holds the fingerprint of the one that was shown.
    Changed(String),
    /// An authority is pinned for the host, and has not signed what the host showed.
    Unvouched,
    Revoked,
}

impl Pins {
    pub fn of(known_hosts: &str, target: &Target) -> Self {
        let host = target.host.as_str();
        let without_port = if target.port == 22 { Entries::default() } else { Entries::named(known_hosts, host) };
        Self { host: host.into(), exact: Entries::named(known_hosts, &name_of(target)), without_port }
    }

    /// Whether a key of this kind could be accepted, so that the server should be asked for that kind first.
    pub fn has_key_of(&self, algorithm: &Algorithm) -> bool {
        let entries = if self.exact.has_plain_key() { &self.exact } else { &self.without_port };
        let is_rsa = |algorithm: &Algorithm| matches!(algorithm, Algorithm::Rsa { .. });
        entries.keys(None).any(|key| key.algorithm() == *algorithm || (is_rsa(&key.algorithm()) && is_rsa(algorithm)))
    }

    pub fn has_authority(&self) -> bool {
        self.exact.has_authority() || self.without_port.has_authority()
    }

    pub fn check(&self, offered: &PublicKeyOrCertificate) -> Result<(), Distrust> {
        let (key, certificate) = match offered {
            PublicKeyOrCertificate::PublicKey { key, .. } => (key.key_data(), None),
            PublicKeyOrCertificate::Certificate(certificate) => (certificate.public_key(), Some(certificate)),
        };
        if self.exact.accept(&self.host, key, certificate)? {
            return Ok(());
        }
        // OpenSSH tries the bare name only where the host is new under its port. A certificate counts as new
        // whatever plain keys are there. A different key under the bare name is no alarm: it is another server's.
        let is_new = certificate.is_some() || !self.exact.has_plain_key();
        if is_new && self.without_port.accept(&self.host, key, certificate)? {
            return Ok(());
        }

        if self.exact.has_plain_key() {
            Err(Distrust::Changed(key.fingerprint(HashAlg::Sha256).to_string()))
        } else if self.exact.has_authority() {
            Err(Distrust::Unvouched)
        } else {
            Err(Distrust::Unknown(Box::new(key.clone().into())))
        }
    }
}

/// The entries that apply to one name.
#[derive(Clone, Default)]
struct Entries(Vec<Entry>);

impl Entries {
    fn named(known_hosts: &str, name: &str) -> Self {
        let lines = known_hosts.lines().filter(|line| line_applies_to(line, name));
        Self(lines.filter_map(|line| line.parse().ok()).collect())
    }

    /// Whether these entries trust the key. It fails if they revoke the key, or the authority that signed it.
    fn accept(&self, host: &str, key: &KeyData, certificate: Option<&Certificate>) -> Result<bool, Distrust> {
        let signer = certificate.map(Certificate::signature_key);
        if self.keys(Some(&Marker::Revoked)).any(|revoked| revoked == key || Some(revoked) == signer) {
            return Err(Distrust::Revoked);
        }
        let is_pinned = self.keys(None).any(|pinned| pinned == key);
        Ok(is_pinned || certificate.is_some_and(|certificate| self.accept_certificate(host, certificate)))
    }

    fn accept_certificate(&self, host: &str, certificate: &Certificate) -> bool {
        let authorities: Vec<_> =
            self.keys(Some(&Marker::CertAuthority)).map(|key| key.fingerprint(HashAlg::Sha256)).collect();
        certificate.cert_type().is_host()
            && certificate.critical_options().is_empty()
            && certificate.valid_principals().iter().any(|principal| pattern_matches(principal, host))
            && certificate.validate(&authorities).is_ok()
    }

    fn has_plain_key(&self) -> bool {
        self.keys(None).next().is_some()
    }

    fn has_authority(&self) -> bool {
        self.keys(Some(&Marker::CertAuthority)).next().is_some()
    }

    fn keys(&self, marker: Option<&Marker>) -> impl Iterator<Item = &KeyData> {
        self.0.iter().filter(move |entry| entry.marker() == marker).map(|entry| entry.public_key().key_data())
    }
}
