//! The local certificate authority, which signs a leaf for each intercepted host.

use std::time::{Duration, SystemTime};

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use garita_policy::{Host, Secret};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, SanType, SerialNumber,
};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use yasna::models::ObjectIdentifier;
use zeroize::Zeroizing;

use crate::error::Error;

pub(crate) const DAY: Duration = Duration::from_secs(24 * 3600);
/// Certificates start this early, for clients whose clock is behind.
const BACKDATED: Duration = DAY.saturating_mul(2);
const CA_LIFETIME: Duration = DAY.saturating_mul(3650);
/// Below the 398 days that Apple's verifier allows.
pub(crate) const LEAF_LIFETIME: Duration = DAY.saturating_mul(30);
const COMMON_NAME_OID: [u64; 4] = [2, 5, 4, 3];

/// Only the key is stored. The certificate is signed afresh whenever it is handed out, with the same name
/// and key, so it is never near its end and a copy from earlier still verifies every leaf.
pub struct Authority {
    key: Zeroizing<KeyPair>,
}

impl Authority {
    pub fn generate_key() -> Result<Secret, Error> {
        Ok(Secret::new(Zeroizing::new(new_key()?).serialized_der()))
    }

    pub fn new(key: &Secret) -> Result<Self, Error> {
        Ok(Self { key: Zeroizing::new(KeyPair::try_from(&PrivatePkcs8KeyDer::from(key.expose()))?) })
    }

    pub fn certificate(&self, now: SystemTime) -> Result<CertificateDer<'static>, Error> {
        Ok(self.own_params(now).self_signed(&*self.key)?.into())
    }

    /// A certificate for the host, and its key.
    pub fn issue(
        &self,
        host: &Host,
        now: SystemTime,
    ) -> Result<(CertificateDer<'static>, PrivatePkcs8KeyDer<'static>), Error> {
        // A host name can be too long for a common name, and clients read only the alternative name.
        let mut params = common_params("Garita", now, LEAF_LIFETIME);
        params.subject_alt_names = vec![match host.ip() {
            Some(ip) => SanType::IpAddress(ip),
            None => SanType::DnsName(host.as_str().try_into()?),
        }];
        // Python's strict verification wants both key identifiers.
        params.use_authority_key_identifier_extension = true;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = new_key()?;
        let certificate = params.signed_by(&key, &Issuer::new(self.own_params(now), &*self.key))?;
        Ok((certificate.into(), key.serialize_der().into()))
    }

    /// The file in which OpenSSL looks for this root, in a folder of roots. It is named by a hash of the subject,
    /// which is put in lower case and has no outer sequence.
    pub fn hashed_file_name(&self) -> String {
        let subject = yasna::construct_der(|writer| {
            writer.write_set(|set| {
                set.next().write_sequence(|attribute| {
                    attribute.next().write_oid(&ObjectIdentifier::from_slice(&COMMON_NAME_OID));
                    attribute.next().write_utf8_string(&self.name().to_ascii_lowercase());
                });
            });
        });
        let hash = digest(&SHA1_FOR_LEGACY_USE_ONLY, &subject);
        let first_bytes = *hash.as_ref().first_chunk().expect("a hash has 20 bytes");
        format!("{:08x}.0", u32::from_le_bytes(first_bytes))
    }

    /// Trust stores look roots up by name, so each vault's has its own.
    fn name(&self) -> String {
        let mut name = String::from("Garita local CA ");
        for byte in rcgen::PublicKeyData::der_bytes(&*self.key).iter().rev().take(4) {
            name.push_str(&format!("{byte:02x}"));
        }
        name
    }

    fn own_params(&self, now: SystemTime) -> CertificateParams {
        let mut params = common_params(&self.name(), now, CA_LIFETIME);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let second = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        params.serial_number = Some(SerialNumber::from(second));
        params
    }
}

/// P-256, which every client takes, signs and verifies several times faster than the library's default.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn common_params(common_name: &str, now: SystemTime, lifetime: Duration) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = (now - BACKDATED).into();
    params.not_after = (now + lifetime).into();
    params
}
