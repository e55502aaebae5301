//! An authenticator in software, which lays out its data as section 6.1 of WebAuthn does.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::stored::{EDDSA, ES256, RS256, cose_key};
use super::*;

const ORIGIN: &str = "http://localhost:7468";
const ID: &[u8] = b"a credential id!";
const PRESENT: u8 = 0x01;
const VERIFIED: u8 = 0x04;
const SYNCED: u8 = 0x18;
const HAS_KEY: u8 = 0x40;

enum Key {
    P256(EcdsaKeyPair),
    Ed25519(Ed25519KeyPair),
    Rsa(RsaKeyPair),
}

impl Key {
    fn p256() -> Self {
        Self::P256(EcdsaKeyPair::generate(&signature::ECDSA_P256_SHA256_ASN1_SIGNING).unwrap())
    }

    fn algorithm(&self) -> i32 {
        match self {
            Self::P256(_) => ES256,
            Self::Ed25519(_) => EDDSA,
            Self::Rsa(_) => RS256,
        }
    }

    fn public_key_info(&self) -> Vec<u8> {
        let der: aws_lc_rs::encoding::PublicKeyX509Der = match self {
            Self::P256(key) => key.public_key().as_der().unwrap(),
            Self::Ed25519(key) => key.public_key().as_der().unwrap(),
            Self::Rsa(key) => key.public_key().as_der().unwrap(),
        };
        der.as_ref().to_vec()
    }

    fn sign(&self, message: &[u8]) -> Vec<u8> {
        match self {
            Self::P256(key) => key.sign(&SystemRandom::new(), message).unwrap().as_ref().to_vec(),
            Self::Ed25519(key) => key.sign(message).as_ref().to_vec(),
            Self::Rsa(key) => {
                let mut signature = vec![0; key.public_modulus_len()];
                key.sign(&signature::RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut signature).unwrap();
                signature
            }
        }
    }

    /// The vault's record with this key, spelled out as version 1 of the format has it.
    fn record(&self) -> String {
        let id = encode(ID);
        let algorithm = self.algorithm();
        let public_key = encode(&self.public_key_info());
        format!(r#"[{{"id":"{id}","name":"Laptop","algorithm":{algorithm},"public_key":"{public_key}"}}]"#)
    }
}

/// What a browser and an authenticator say. A row of a table changes one thing.
struct Ceremony {
    client_data: Value,
    relying_party: &'static str,
    flags: u8,
    counter: u32,
    id: &'static [u8],
}

type Row = (&'static str, fn(&mut Ceremony));

impl Ceremony {
    fn new(kind: &str, challenge: &str) -> Self {
        let client_data = json!({"type": kind, "challenge": challenge, "origin": ORIGIN, "crossOrigin": false});
        Self { client_data, relying_party: "localhost", flags: PRESENT | VERIFIED, counter: 0, id: ID }
    }

    fn sign_in(passkeys: &Passkeys) -> Self {
        Self::new("webauthn.get", &passkeys.start_authentication().unwrap().challenge)
    }

    fn create(passkeys: &Passkeys) -> Self {
        Self::new("webauthn.create", &passkeys.start_registration().unwrap().challenge)
    }

    fn authenticator_data(&self, more_flags: u8) -> Vec<u8> {
        let relying_party = digest(&SHA256, self.relying_party.as_bytes());
        [relying_party.as_ref(), &[self.flags | more_flags], &self.counter.to_be_bytes()].concat()
    }

    fn assertion(&self, key: &Key) -> AuthenticationCredential {
        let client_data = self.client_data.to_string();
        let authenticator_data = self.authenticator_data(0);
        let signature = key.sign(&[&authenticator_data, digest(&SHA256, client_data.as_bytes()).as_ref()].concat());
        let response = json!({
            "clientDataJSON": encode(client_data.as_bytes()),
            "authenticatorData": encode(&authenticator_data),
            "signature": encode(&signature),
        });
        serde_json::from_value(json!({"rawId": encode(self.id), "response": response})).unwrap()
    }

    fn registration(&self, key: &Key) -> Registration {
        let mut data = self.authenticator_data(HAS_KEY);
        data.extend([0; 16]); // The authenticator's model.
        data.extend((ID.len() as u16).to_be_bytes());
        data.extend(ID);
        data.extend(cose_key(key.algorithm(), &key.public_key_info()).unwrap());
        let attestation = ciborium::Value::Map(vec![
            ("fmt".into(), "none".into()),
            ("attStmt".into(), ciborium::Value::Map(Vec::new())),
            ("authData".into(), data.into()),
        ]);
        let mut attestation_object = Vec::new();
        ciborium::into_writer(&attestation, &mut attestation_object).unwrap();
        let response = json!({
            "clientDataJSON": encode(self.client_data.to_string().as_bytes()),
            "attestationObject": encode(&attestation_object),
        });
        let credential = serde_json::from_value(json!({"rawId": encode(self.id), "response": response})).unwrap();
        Registration { name: "Laptop".into(), credential, public_key: encode(&key.public_key_info()) }
    }
}

fn encode(bytes: &[u8]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

const ACCEPTED: [Row; 3] = [
    ("as it is", |_| {}),
    ("synced between devices", |ceremony| ceremony.flags |= SYNCED),
    ("with a counter", |ceremony| ceremony.counter = 7),
];

const REFUSED: [Row; 9] = [
    ("from another port", |ceremony| ceremony.client_data["origin"] = "http://localhost:3000".into()),
    ("from a longer port", |ceremony| ceremony.client_data["origin"] = format!("{ORIGIN}1").into()),
    ("from a frame", |ceremony| ceremony.client_data["crossOrigin"] = true.into()),
    ("for another purpose", |ceremony| ceremony.client_data["type"] = "payment.get".into()),
    ("with a made-up challenge", |ceremony| ceremony.client_data["challenge"] = encode(&[1; 32]).into()),
    ("for another site", |ceremony| ceremony.relying_party = "example.com"),
    ("with no touch", |ceremony| ceremony.flags = VERIFIED),
    ("with no PIN or fingerprint", |ceremony| ceremony.flags = PRESENT),
    ("under another id", |ceremony| ceremony.id = b"another id, long"),
];

/// Each row, with whether it should be accepted.
fn rows() -> impl Iterator<Item = (Row, bool)> {
    ACCEPTED.map(|row| (row, true)).into_iter().chain(REFUSED.map(|row| (row, false)))
}

#[test]
fn a_signature_counts_only_from_this_page_and_a_verified_person() {
    let passkeys = Passkeys::new(ORIGIN);
    let key = Key::p256();
    for ((name, change), is_accepted) in rows() {
        let mut ceremony = Ceremony::sign_in(&passkeys);
        change(&mut ceremony);
        let result = passkeys.finish_authentication(&ceremony.assertion(&key), &key.record());
        assert_eq!(result.is_ok(), is_accepted, "{name}: {result:?}");
    }
}

#[test]
fn a_new_passkey_is_held_to_the_same_checks() {
    let passkeys = Passkeys::new(ORIGIN);
    let key = Key::p256();
    for ((name, change), is_accepted) in rows() {
        let mut ceremony = Ceremony::create(&passkeys);
        change(&mut ceremony);
        assert_eq!(passkeys.finish_registration(ceremony.registration(&key)).is_ok(), is_accepted, "{name}");
    }
}

#[test]
fn each_kind_of_key_is_stored_in_the_first_format_and_signs_in_from_it() {
    let passkeys = Passkeys::new(ORIGIN);
    let ed25519 = Key::Ed25519(Ed25519KeyPair::generate().unwrap());
    let rsa = Key::Rsa(RsaKeyPair::generate(KeySize::Rsa2048).unwrap());
    for key in [Key::p256(), ed25519, rsa] {
        let added = passkeys.finish_registration(Ceremony::create(&passkeys).registration(&key)).unwrap();
        assert_eq!(StoredPasskeys(vec![added]).to_json(), key.record());

        passkeys.finish_authentication(&Ceremony::sign_in(&passkeys).assertion(&key), &key.record()).unwrap();
        let by_another_key = Ceremony::sign_in(&passkeys).assertion(&Key::p256());
        assert!(passkeys.finish_authentication(&by_another_key, &key.record()).is_err());
    }
}

#[test]
fn a_challenge_serves_once_and_only_its_own_ceremony() {
    let passkeys = Passkeys::new(ORIGIN);
    let key = Key::p256();
    let assertion = Ceremony::sign_in(&passkeys).assertion(&key);
    passkeys.finish_authentication(&assertion, &key.record()).unwrap();
    let borrowed = Ceremony::new("webauthn.get", &passkeys.start_registration().unwrap().challenge).assertion(&key);
    for assertion in [assertion, borrowed] {
        let result = passkeys.finish_authentication(&assertion, &key.record());
        assert!(matches!(result, Err(PasskeyError::UnknownChallenge)));
    }
}

#[test]
fn a_key_that_could_never_sign_in_is_not_stored() {
    let passkeys = Passkeys::new(ORIGIN);
    let mut registration = Ceremony::create(&passkeys).registration(&Key::p256());
    registration.public_key = encode(b"no key");
    assert!(matches!(passkeys.finish_registration(registration), Err(PasskeyError::UnsupportedKey)));
}
