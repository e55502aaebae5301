//! Passkeys as the vault keeps them, and their conversion to the form that the library verifies with.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ciborium::Value;
use serde::{Deserialize, Serialize};
use spki::SubjectPublicKeyInfoRef;
use spki::der::Decode;
use spki::der::asn1::UintRef;

/// COSE's numbers for the signature algorithms.
pub(super) const ES256: i32 = -7;
pub(super) const EDDSA: i32 = -8;
pub(super) const RS256: i32 = -257;
pub(super) const ALGORITHMS: [i32; 3] = [ES256, EDDSA, RS256];

/// The vault's record `passkeys`.
pub(in crate::page) struct StoredPasskeys(pub Vec<Passkey>);

#[derive(Serialize, Deserialize)]
pub(in crate::page) struct Passkey {
    /// In base64url.
    pub id: String,
    pub name: String,
    pub algorithm: i32,
    /// A SubjectPublicKeyInfo, in base64url.
    pub public_key: String,
}

impl StoredPasskeys {
    /// The record is empty until the first passkey is added.
    pub fn parse(record: &str) -> Self {
        Self(serde_json::from_str(record).unwrap_or_default())
    }

    pub fn find(&self, id: &str) -> Option<&Passkey> {
        self.0.iter().find(|passkey| passkey.id == id)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(&self.0).expect("a passkey is plain data")
    }
}

impl Passkey {
    /// Garita keeps no signature counter. Synced passkeys have none, and each challenge serves only once.
    pub(super) fn to_library_form(&self) -> Option<passki::StoredPasskey> {
        let mut passkey = passki::StoredPasskey::default();
        passkey.credential_id = BASE64_URL_SAFE_NO_PAD.decode(&self.id).ok()?;
        passkey.algorithm = self.algorithm;
        passkey.public_key = cose_key(self.algorithm, &BASE64_URL_SAFE_NO_PAD.decode(&self.public_key).ok()?)?;
        Some(passkey)
    }
}

/// Rewrites a SubjectPublicKeyInfo as a COSE key, with the labels of RFC 9053 and RFC 8230.
pub(super) fn cose_key(algorithm: i32, public_key_info: &[u8]) -> Option<Vec<u8>> {
    const KEY_TYPE: i32 = 1;
    const ALGORITHM: i32 = 3;
    const TYPE_OKP: i32 = 1;
    const TYPE_EC2: i32 = 2;
    const TYPE_RSA: i32 = 3;
    const CURVE_P256: i32 = 1;
    const CURVE_ED25519: i32 = 6;
    const UNCOMPRESSED_POINT: u8 = 4;

    let key = SubjectPublicKeyInfoRef::from_der(public_key_info).ok()?.subject_public_key.as_bytes()?;
    let (key_type, parameters): (i32, Vec<Value>) = match (algorithm, key) {
        (ES256, [UNCOMPRESSED_POINT, point @ ..]) if point.len() == 64 => {
            let (x, y) = point.split_at(32);
            (TYPE_EC2, vec![CURVE_P256.into(), x.into(), y.into()])
        }
        (EDDSA, _) if key.len() == 32 => (TYPE_OKP, vec![CURVE_ED25519.into(), key.into()]),
        (RS256, _) => {
            let [modulus, exponent] = Vec::<UintRef>::from_der(key).ok()?.try_into().ok()?;
            (TYPE_RSA, vec![modulus.as_bytes().into(), exponent.as_bytes().into()])
        }
        _ => return None,
    };

    let mut map = vec![(KEY_TYPE.into(), key_type.into()), (ALGORITHM.into(), algorithm.into())];
    // Each type of key labels its own parameters downwards from -1.
    for (label, parameter) in [-1, -2, -3].into_iter().zip(parameters) {
        map.push((label.into(), parameter));
    }
    let mut bytes = Vec::new();
    ciborium::into_writer(&Value::Map(map), &mut bytes).ok()?;
    Some(bytes)
}
