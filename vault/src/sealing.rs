//! AES-256-GCM under a data key, and Argon2id from a passphrase to the key that wraps it.

use argon2::{Algorithm, Argon2, Params, Version};
use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use garita_policy::Secret;
use zeroize::Zeroizing;

use crate::error::Error;

pub(crate) const KEY_BYTES: usize = 32;
pub(crate) const NONCE_BYTES: usize = 12;
pub(crate) const TAG_BYTES: usize = 16;

/// A damaged header must not cost hours, or all of the machine's memory.
const MAX_MEMORY_KIB: u32 = 2 << 20;
const MAX_PASSES: u32 = 64;

/// Wiped on drop.
pub struct DataKey(Box<Zeroizing<[u8; KEY_BYTES]>>);

impl DataKey {
    pub(crate) fn generate() -> Self {
        Self(Box::new(Zeroizing::new(random())))
    }

    /// A passkey's output is random already, so it needs no slow hash.
    pub(crate) fn from_prf_output(prf_output: &Secret) -> Self {
        let mut key = Self(Box::default());
        Salt::new(HKDF_SHA256, &[])
            .extract(prf_output.expose())
            .expand(&[b"garita-passkey-unlock"], HKDF_SHA256)
            .and_then(|output| output.fill(&mut key.0[..]))
            .expect("a key is as long as a hash");
        key
    }

    pub(crate) fn wrap(&self, context: &[u8], key: &Self) -> Vec<u8> {
        self.seal(context, &key.0[..])
    }

    pub(crate) fn open_wrapped(&self, context: &[u8], wrapped: &[u8]) -> Option<Self> {
        let key = self.open(context, wrapped)?.expose().try_into().ok()?;
        Some(Self(Box::new(Zeroizing::new(key))))
    }

    /// Returns a fresh nonce, followed by the ciphertext and its tag. It opens only with the same `context`.
    pub(crate) fn seal(&self, context: &[u8], value: &[u8]) -> Vec<u8> {
        // With room for the tag, since growing would leave a copy of the value behind.
        let mut data = Vec::with_capacity(value.len() + TAG_BYTES);
        data.extend_from_slice(value);
        let nonce = self.seal_in_place(context, &mut data);
        [&nonce[..], &data].concat()
    }

    pub(crate) fn open(&self, context: &[u8], sealed: &[u8]) -> Option<Secret> {
        let (nonce, ciphertext) = sealed.split_first_chunk()?;
        let mut data = Zeroizing::new(ciphertext.to_vec());
        self.open_in_place(context, *nonce, &mut data)?;
        Some(Secret::new(&data))
    }

    /// Encrypts `data`, appends the tag, and returns the nonce.
    pub(crate) fn seal_in_place(&self, context: &[u8], data: &mut Vec<u8>) -> [u8; NONCE_BYTES] {
        let nonce = random();
        self.cipher()
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(context), data)
            .expect("the data is far below GCM's size limit");
        nonce
    }

    /// Checks and removes the tag, and decrypts `data`.
    pub(crate) fn open_in_place(&self, context: &[u8], nonce: [u8; NONCE_BYTES], data: &mut Vec<u8>) -> Option<()> {
        let nonce = Nonce::assume_unique_for_key(nonce);
        let length = self.cipher().open_in_place(nonce, Aad::from(context), data).ok()?.len();
        data.truncate(length);
        Some(())
    }

    fn cipher(&self) -> LessSafeKey {
        LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &self.0[..]).expect("the key has the right length"))
    }
}

/// The Argon2 settings with which a passphrase wraps a data key.
pub(crate) struct Wrapping {
    pub memory_kib: u32,
    pub passes: u32,
    pub lanes: u32,
    pub salt: [u8; 16],
}

impl Wrapping {
    pub fn generate() -> Self {
        Self::with_salt(random())
    }

    /// The second of the settings that RFC 9106 recommends.
    pub fn with_salt(salt: [u8; 16]) -> Self {
        Self { memory_kib: 64 << 10, passes: 3, lanes: 4, salt }
    }

    pub fn wrap(&self, passphrase: &Secret, context: &[u8], key: &DataKey) -> Result<Vec<u8>, Error> {
        Ok(self.derive(passphrase)?.wrap(context, key))
    }

    pub fn open(&self, passphrase: &Secret, context: &[u8], wrapped: &[u8]) -> Result<DataKey, Error> {
        self.derive(passphrase)?.open_wrapped(context, wrapped).ok_or(Error::WrongPassphrase)
    }

    fn derive(&self, passphrase: &Secret) -> Result<DataKey, Error> {
        let damaged = || Error::Damaged("its Argon2 settings are out of range".into());
        if self.memory_kib > MAX_MEMORY_KIB || self.passes > MAX_PASSES {
            return Err(damaged());
        }
        let params = Params::new(self.memory_kib, self.passes, self.lanes, None).map_err(|_| damaged())?;
        let mut key = DataKey(Box::default());
        Argon2::new(Algorithm::Argon2id, Version::V0x13, params)
            .hash_password_into(passphrase.expose(), &self.salt, &mut key.0[..])
            .map_err(|error| Error::Unusable(error.to_string()))?;
        Ok(key)
    }
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel has a random source");
    bytes
}
