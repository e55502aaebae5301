//! Signs the JSON Web Tokens with which GitHub apps and Google's service accounts log in.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use garita_policy::json_fields::SecretText;
use zeroize::Zeroizing;

const HEADER: &str = r#"{"alg":"RS256","typ":"JWT"}"#;

#[derive(Debug, thiserror::Error)]
pub(super) enum JwtError {
    #[error("the secret holds no RSA private key in PEM form")]
    NoKey,
    #[error("the key cannot sign")]
    CannotSign,
}

pub(super) fn sign(claims: &serde_json::Value, pem: &[u8]) -> Result<SecretText, JwtError> {
    let key = rsa_key(pem).ok_or(JwtError::NoKey)?;
    let header = BASE64_URL_SAFE_NO_PAD.encode(HEADER);
    let signed = format!("{header}.{}", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
    let mut signature = Zeroizing::new(vec![0; key.public_modulus_len()]);
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
        .map_err(|_| JwtError::CannotSign)?;
    let signature = Zeroizing::new(BASE64_URL_SAFE_NO_PAD.encode(&signature));
    Ok(Zeroizing::new([signed.as_str(), ".", signature.as_str()].concat()))
}

/// Reads PKCS #1 and PKCS #8. The PEM libraries gather a key's lines in buffers that they do not wipe.
fn rsa_key(pem: &[u8]) -> Option<RsaKeyPair> {
    let (_, rest) = str::from_utf8(pem).ok()?.split_once("PRIVATE KEY-----")?;
    let (lines, _) = rest.split_once("-----END")?;
    let mut encoded = Zeroizing::new(Vec::with_capacity(lines.len()));
    encoded.extend(lines.bytes().filter(|byte| !byte.is_ascii_whitespace()));
    let mut der = Zeroizing::new(Vec::new());
    BASE64_STANDARD.decode_vec(&encoded, &mut der).ok()?;
    RsaKeyPair::from_pkcs8(&der).or_else(|_| RsaKeyPair::from_der(&der)).ok()
}
