//! A credential's private key: reading the files that people have, and making a new one.

use aws_lc_rs::cipher::{AES_128, AES_192, AES_256, DecryptionContext, PaddedBlockDecryptingKey, UnboundCipherKey};
use base64::prelude::{BASE64_STANDARD, Engine};
use garita_policy::{Secret, text};
use hex::FromHex;
use russh::keys::ssh_key::LineEnding;
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::keys::{Certificate, PrivateKey, decode_secret_key};
use zeroize::Zeroizing;

pub struct LoginKey {
    pub key: PrivateKey,
    pub certificate: Option<Certificate>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum KeyError {
    #[error("the key has a passphrase of its own")]
    NeedsPassphrase,
    #[error("the key's passphrase is wrong")]
    WrongPassphrase,
    #[error("this is a public key; give the file without .pub")]
    PublicKey,
    #[error("this is no Ed25519, ECDSA or RSA private key in OpenSSH or PEM form")]
    UnknownFormat,
    #[error("this key lives on a security key, which Garita cannot use")]
    OnSecurityKey,
    #[error("the certificate is malformed, or for another key")]
    BadCertificate,
}

/// Converts a key file, with any certificate after it, to the stored form: OpenSSH's, with no passphrase.
pub fn import_key(file: &[u8], passphrase: Option<&[u8]>) -> Result<Secret, KeyError> {
    let LoginKey { key, certificate } = read_key(file, passphrase)?;
    let key = key.to_openssh(LineEnding::LF).or(Err(KeyError::UnknownFormat))?;
    let certificate = match certificate {
        Some(certificate) => certificate.to_openssh().or(Err(KeyError::BadCertificate))?,
        None => String::new(),
    };
    Ok(Secret::new(&Zeroizing::new([key.as_bytes(), certificate.as_bytes()].concat())))
}

/// Returns a new key, and its line for `authorized_keys`.
pub fn generate_key(comment: &str) -> (Secret, String) {
    let mut seed = Zeroizing::new([0; 32]);
    getrandom::fill(&mut *seed).expect("the kernel has a random source");
    let key = PrivateKey::from(Ed25519Keypair::from_seed(&seed));
    let text = key.to_openssh(LineEnding::LF).expect("an Ed25519 key can be written");
    (Secret::new(text.as_bytes()), format!("{} {comment}", key.public_key().to_string()))
}

/// Reads a key file, which may hold a certificate too.
pub fn read_key(file: &[u8], passphrase: Option<&[u8]>) -> Result<LoginKey, KeyError> {
    let file = Zeroizing::new(text::clean(&String::from_utf8_lossy(file)));
    let (certificate_lines, key_lines): (Vec<&str>, Vec<&str>) =
        file.lines().map(str::trim).partition(|line| line.contains("-cert-v01@openssh.com "));

    let key = decode_key(&Zeroizing::new(key_lines.join("\n")), passphrase)?;
    if key.algorithm().as_str().starts_with("sk-") {
        return Err(KeyError::OnSecurityKey);
    }
    let Some(line) = certificate_lines.first() else { return Ok(LoginKey { key, certificate: None }) };
    let certificate = Certificate::from_openssh(line).or(Err(KeyError::BadCertificate))?;
    if certificate.public_key() != key.public_key().key_data() {
        return Err(KeyError::BadCertificate);
    }
    Ok(LoginKey { key, certificate: Some(certificate) })
}

fn decode_key(pem: &str, passphrase: Option<&[u8]>) -> Result<PrivateKey, KeyError> {
    if let Some(passphrase) = passphrase {
        let decoded = match decrypt_traditional_pem(pem, passphrase) {
            Some(plain) => decode_secret_key(&plain, None),
            None => decode_secret_key(pem, Some(&String::from_utf8_lossy(passphrase))),
        };
        return decoded.or(Err(KeyError::WrongPassphrase));
    }
    decode_secret_key(pem, None).map_err(|error| {
        if matches!(error, russh::keys::Error::KeyIsEncrypted) || pem.contains("ENCRYPTED") {
            KeyError::NeedsPassphrase
        } else if pem.starts_with("ssh-") || pem.starts_with("ecdsa-") {
            KeyError::PublicKey
        } else {
            KeyError::UnknownFormat
        }
    })
}

/// Undoes OpenSSL's traditional encryption of a PEM key (RFC 1423), which russh knows only for RSA under AES-128.
fn decrypt_traditional_pem(pem: &str, passphrase: &[u8]) -> Option<Zeroizing<String>> {
    let (begin_line, rest) = pem.split_once("\nProc-Type: 4,ENCRYPTED\nDEK-Info: ")?;
    let (dek_info, rest) = rest.split_once('\n')?;
    let (cipher, iv) = dek_info.split_once(',')?;
    let (body, end_line) = rest.split_at(rest.find("-----END")?);
    let iv = <[u8; 16]>::from_hex(iv).ok()?;
    let (algorithm, key_length) = match cipher {
        "AES-128-CBC" => (&AES_128, 16),
        "AES-192-CBC" => (&AES_192, 24),
        "AES-256-CBC" => (&AES_256, 32),
        _ => return None,
    };

    // This is OpenSSL's EVP_BytesToKey, with MD5 and the first half of the IV as the salt.
    let salt = &iv[..8];
    let first_half = md5::compute([passphrase, salt].concat()).0;
    let second_half = md5::compute([&first_half, passphrase, salt].concat()).0;
    let key = Zeroizing::new([first_half, second_half].concat());
    let key = UnboundCipherKey::new(algorithm, &key[..key_length]).ok()?;
    let key = PaddedBlockDecryptingKey::cbc_pkcs7(key).ok()?;

    let mut der = Zeroizing::new(BASE64_STANDARD.decode(body.replace('\n', "")).ok()?);
    let plain = key.decrypt(&mut der, DecryptionContext::Iv128(iv.into())).ok()?;
    let body = Zeroizing::new(BASE64_STANDARD.encode(plain));
    Some(Zeroizing::new(format!("{begin_line}\n{}\n{end_line}", *body)))
}
