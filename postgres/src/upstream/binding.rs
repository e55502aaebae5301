//! The hash of the server's certificate that ties a login to one TLS connection: `tls-server-end-point` of RFC 5929.

use aws_lc_rs::digest::{self, Algorithm, SHA224, SHA256, SHA384, SHA512};
use yasna::models::ObjectIdentifier;

/// It gives `None` where the certificate's signature names no hash, as Ed25519's does not.
pub fn of_certificate(certificate: &[u8]) -> Option<Vec<u8>> {
    let algorithm = hash_of(&signature_algorithm(certificate)?)?;
    Some(digest::digest(algorithm, certificate).as_ref().to_vec())
}

fn signature_algorithm(certificate: &[u8]) -> Option<ObjectIdentifier> {
    let parsed = yasna::parse_der(certificate, |reader| {
        reader.read_sequence(|certificate| {
            let _signed_part = certificate.next().read_der()?;
            let algorithm = certificate.next().read_sequence(|algorithm| {
                let identifier = algorithm.next().read_oid()?;
                let _parameters = algorithm.read_optional(|parameters| parameters.read_der())?;
                Ok(identifier)
            })?;
            let _signature = certificate.next().read_der()?;
            Ok(algorithm)
        })
    });
    parsed.ok()
}

/// The signatures with RSA (RFC 4055) and with ECDSA (RFC 5758). TLS has turned down any with an older hash.
fn hash_of(signature: &ObjectIdentifier) -> Option<&'static Algorithm> {
    match signature.components()[..] {
        [1, 2, 840, 113549, 1, 1, 14] | [1, 2, 840, 10045, 4, 3, 1] => Some(&SHA224),
        [1, 2, 840, 113549, 1, 1, 11] | [1, 2, 840, 10045, 4, 3, 2] => Some(&SHA256),
        [1, 2, 840, 113549, 1, 1, 12] | [1, 2, 840, 10045, 4, 3, 3] => Some(&SHA384),
        [1, 2, 840, 113549, 1, 1, 13] | [1, 2, 840, 10045, 4, 3, 4] => Some(&SHA512),
        _ => None,
    }
}
