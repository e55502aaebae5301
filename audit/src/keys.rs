//! The log's keys: HPKE to encrypt events, Ed25519 to sign statements, and AES-GCM to seal the index.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use garita_policy::Secret;
use hpke::aead::{AeadCtxR, AeadCtxS, AesGcm256};
use hpke::kdf::HkdfSha256;
use hpke::kem::X25519HkdfSha256 as X25519;
use hpke::{Deserializable, Kem, OpModeR, OpModeS, Serializable};
use zeroize::Zeroizing;

use crate::head::Head;

pub(crate) type Sealer = AeadCtxS<AesGcm256, HkdfSha256, X25519>;
pub(crate) type Opener = AeadCtxR<AesGcm256, HkdfSha256, X25519>;

/// Enough to write the log and to verify it, but not to read it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PublicKeys {
    recipient: [u8; 32],
    pub(crate) signer: [u8; 32],
}

pub struct PrivateKeys {
    recipient: <X25519 as Kem>::PrivateKey,
    signer: Ed25519KeyPair,
    index: LessSafeKey,
    public: PublicKeys,
}

impl PublicKeys {
    pub fn to_bytes(self) -> Vec<u8> {
        [self.recipient, self.signer].concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (recipient, signer) = bytes.split_first_chunk()?;
        Some(Self { recipient: *recipient, signer: signer.try_into().ok()? })
    }

    /// The encapsulated key and the sealer of a segment, bound to its place in the chain.
    pub(crate) fn start_segment(&self, before: &Head) -> Option<(Vec<u8>, Sealer)> {
        let recipient = Deserializable::from_bytes(&self.recipient).ok()?;
        let (key, sealer) = hpke::setup_sender::<_, _, X25519>(&OpModeS::Base, &recipient, &before.to_bytes()).ok()?;
        Some((key.to_bytes().to_vec(), sealer))
    }

    pub(crate) fn verify(&self, message: &[u8], signature: &[u8]) -> bool {
        UnparsedPublicKey::new(&ED25519, self.signer).verify(message, signature).is_ok()
    }
}

impl PrivateKeys {
    pub fn generate_seed() -> Secret {
        let mut seed = Zeroizing::new([0; 64]);
        getrandom::fill(&mut *seed).expect("the kernel has a random source");
        Secret::new(&*seed)
    }

    pub fn from_seed(seed: &Secret) -> Option<Self> {
        let (recipient, signer) = seed.expose().split_at_checked(32)?;
        let (recipient, recipient_public) = X25519::derive_keypair(recipient);
        let signer = Ed25519KeyPair::from_seed_unchecked(signer).ok()?;
        let public = [&recipient_public.to_bytes()[..], signer.public_key().as_ref()].concat();
        let extracted = Salt::new(HKDF_SHA256, &[]).extract(seed.expose());
        let index = UnboundKey::from(extracted.expand(&[b"garita-index"], &AES_256_GCM).ok()?);
        Some(Self { recipient, signer, index: LessSafeKey::new(index), public: PublicKeys::from_bytes(&public)? })
    }

    pub fn public(&self) -> PublicKeys {
        self.public
    }

    /// Gives a random nonce, the ciphertext and the tag.
    pub(crate) fn seal_for_index(&self, mut content: Vec<u8>, associated: &[u8]) -> Vec<u8> {
        let mut nonce = [0; NONCE_LEN];
        getrandom::fill(&mut nonce).expect("the kernel has a random source");
        self.index
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(associated), &mut content)
            .expect("a summary is short");
        [&nonce[..], &content].concat()
    }

    pub(crate) fn open_from_index<'a>(&self, sealed: &'a mut [u8], associated: &[u8]) -> Option<&'a [u8]> {
        let (nonce, ciphertext) = sealed.split_first_chunk_mut()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        Some(self.index.open_in_place(nonce, Aad::from(associated), ciphertext).ok()?)
    }

    pub(crate) fn open_segment(&self, encapsulated: &[u8], before: &Head) -> Option<Opener> {
        let key = Deserializable::from_bytes(encapsulated).ok()?;
        hpke::setup_receiver::<_, _, X25519>(&OpModeR::Base, &self.recipient, &key, &before.to_bytes()).ok()
    }

    pub(crate) fn sign(&self, message: &[u8]) -> impl AsRef<[u8]> + use<> {
        self.signer.sign(message)
    }
}
