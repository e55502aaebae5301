//! The client's side of SCRAM-SHA-256 (RFC 5802 and RFC 7677). The usual library keeps copies of the password that
//! nothing wipes.

use std::borrow::Cow;
use std::io;
use std::num::NonZeroU32;

use aws_lc_rs::{digest, hmac, pbkdf2};
use base64::prelude::{BASE64_STANDARD, Engine};
use garita_policy::Secret;
use zeroize::Zeroizing;

use super::binding;

const PLAIN: &str = "SCRAM-SHA-256";
const BOUND: &str = "SCRAM-SHA-256-PLUS";
/// Servers use 4096. With fewer, an impostor could guess the password from the proof more cheaply.
const ITERATIONS: std::ops::RangeInclusive<u32> = 4096..=5_000_000;

pub struct Scram {
    pub mechanism: &'static str,
    /// Says whether the login is bound to the TLS connection.
    header: &'static str,
    binding: Vec<u8>,
    nonce: String,
}

pub struct Answer {
    pub message: String,
    server_signature: hmac::Tag,
}

struct Challenge<'a> {
    nonce: &'a str,
    salt: Vec<u8>,
    iterations: NonZeroU32,
}

impl Scram {
    /// `mechanisms` is the server's list.
    pub fn begin(mechanisms: &[u8], certificate: Option<&[u8]>) -> io::Result<Self> {
        let offers = |wanted: &str| mechanisms.split(|byte| *byte == 0).any(|offered| offered == wanted.as_bytes());
        let (mechanism, header, binding) = match certificate.and_then(binding::of_certificate) {
            Some(binding) if offers(BOUND) => (BOUND, "p=tls-server-end-point,,", binding),
            // A server that did offer binding learns from the `y` that its offer was removed on the way.
            Some(_) => (PLAIN, "y,,", Vec::new()),
            None => (PLAIN, "n,,", Vec::new()),
        };
        if !offers(mechanism) {
            return Err(io::Error::other("the server does not offer SCRAM-SHA-256"));
        }
        let mut nonce = [0; 18];
        getrandom::fill(&mut nonce).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self { mechanism, header, binding, nonce: BASE64_STANDARD.encode(nonce) })
    }

    /// Postgres takes the user's name from the startup message.
    pub fn first_message(&self) -> String {
        format!("{}n=,r={}", self.header, self.nonce)
    }

    /// Blocks while it hashes the password.
    pub fn answer(&self, challenge: &[u8], password: &Secret) -> io::Result<Answer> {
        let invalid = || io::Error::other("the server's SCRAM challenge is malformed, or its iteration count unusual");
        let challenge_text = str::from_utf8(challenge).map_err(|_| invalid())?;
        let challenge = Challenge::parse(challenge_text).filter(|challenge| challenge.nonce.starts_with(&self.nonce));
        let Challenge { nonce, salt, iterations } = challenge.ok_or_else(invalid)?;

        let mut salted = Zeroizing::new([0; digest::SHA256_OUTPUT_LEN]);
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, iterations, &salt, &normalized(password), &mut *salted);
        let binding = BASE64_STANDARD.encode([self.header.as_bytes(), &self.binding].concat());
        let without_proof = format!("c={binding},r={nonce}");
        let transcript = format!("n=,r={},{challenge_text},{without_proof}", self.nonce);

        let client_key = sign(&*salted, "Client Key");
        let signature = sign(digest::digest(&digest::SHA256, client_key.as_ref()).as_ref(), &transcript);
        let proof: Vec<u8> = client_key.as_ref().iter().zip(signature.as_ref()).map(|(key, mask)| key ^ mask).collect();
        Ok(Answer {
            message: format!("{without_proof},p={}", BASE64_STANDARD.encode(proof)),
            server_signature: sign(sign(&*salted, "Server Key").as_ref(), &transcript),
        })
    }
}

impl Answer {
    pub fn check_server(&self, last_message: &[u8]) -> io::Result<()> {
        let expected = format!("v={}", BASE64_STANDARD.encode(self.server_signature));
        if last_message.split(|byte| *byte == b',').next() != Some(expected.as_bytes()) {
            return Err(io::Error::other("the server did not prove that it knows the password"));
        }
        Ok(())
    }
}

impl<'a> Challenge<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let mut attributes = text.split(',');
        let nonce = attributes.next()?.strip_prefix("r=")?;
        let salt = BASE64_STANDARD.decode(attributes.next()?.strip_prefix("s=")?).ok()?;
        let iterations = attributes.next()?.strip_prefix("i=")?.parse().ok();
        Some(Self { nonce, salt, iterations: NonZeroU32::new(iterations.filter(|count| ITERATIONS.contains(count))?)? })
    }
}

fn sign(key: &[u8], text: &str) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes())
}

/// Like the server, it takes a password as it is if SASLprep does not allow it.
fn normalized(password: &Secret) -> Zeroizing<Vec<u8>> {
    match str::from_utf8(password.expose()).map(stringprep::saslprep) {
        Ok(Ok(Cow::Owned(normalized))) => Zeroizing::new(normalized.into_bytes()),
        _ => Zeroizing::new(password.expose().to_vec()),
    }
}
