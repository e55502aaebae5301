//! The file in which Gemini CLI keeps a key that was typed into its dialog, where the desktop has no keyring.
//!
//! It is encrypted, but under a key that every program on the machine can work out, so it is as open as any setting.

use std::path::Path;
use std::sync::LazyLock;

use aes_gcm::aead::consts::{U12, U16};
use aes_gcm::aead::{Aead, KeyInit};
use aes_gcm::aes::Aes256;
use aes_gcm::{AesGcm, Nonce};
use nix::unistd::{User, geteuid, gethostname};

const TAG_BYTES: usize = 16;

static KEY: LazyLock<Option<[u8; 32]>> = LazyLock::new(|| {
    let user = User::from_uid(geteuid()).ok()??;
    let salt = format!("{}-{}-gemini-cli", gethostname().ok()?.display(), user.name);
    // These are the defaults of Node's `scrypt`.
    let cost = scrypt::Params::new(14, 8, 1).ok()?;
    let mut key = [0; 32];
    scrypt::scrypt(b"gemini-cli-oauth", salt.as_bytes(), &cost, &mut key).ok()?;
    Some(key)
});

pub(crate) fn is_at(path: &Path) -> bool {
    path.ends_with("gemini-credentials.json")
}

/// The file is `NONCE:TAG:CIPHERTEXT`, each in hex. Older versions wrote a longer nonce.
pub(crate) fn decrypt(stored: &str) -> Option<String> {
    let parts: Vec<Vec<u8>> = stored.trim().split(':').map(hex::decode).collect::<Result<_, _>>().ok()?;
    let [nonce, tag, ciphertext] = &parts[..] else { return None };
    let sealed = [&ciphertext[..], tag].concat();
    let key = KEY.as_ref()?.into();
    let text = match <&Nonce<U12>>::try_from(&nonce[..]) {
        Ok(nonce) => AesGcm::<Aes256, U12>::new(key).decrypt(nonce, &sealed[..]),
        Err(_) => AesGcm::<Aes256, U16>::new(key).decrypt(nonce[..].try_into().ok()?, &sealed[..]),
    };
    String::from_utf8(text.ok()?).ok()
}

pub(crate) fn encrypt(text: &str) -> Option<String> {
    let mut nonce = [0; 12];
    getrandom::fill(&mut nonce).ok()?;
    let sealed = AesGcm::<Aes256, U12>::new(KEY.as_ref()?.into()).encrypt(&nonce.into(), text.as_bytes()).ok()?;
    let (ciphertext, tag) = sealed.split_at(sealed.len() - TAG_BYTES);
    Some([&nonce[..], tag, ciphertext].map(hex::encode).join(":"))
}

/// `text` is the decrypted file. Each of its entries is JSON in a string.
pub(crate) fn api_key(text: &str) -> Option<String> {
    let services: serde_json::Value = serde_json::from_str(text).ok()?;
    let entry: serde_json::Value =
        serde_json::from_str(services["gemini-cli-api-key"]["default-api-key"].as_str()?).ok()?;
    entry["token"]["accessToken"].as_str().map(str::to_owned)
}
