//! The cryptography behind every TLS connection.

use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;

pub fn provider() -> Arc<CryptoProvider> {
    static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
        let mut provider = rustls::crypto::aws_lc_rs::default_provider();
        // This suite goes first: processors have instructions for SHA-256, and none for the default's SHA-384.
        provider.cipher_suites.sort_by_key(|suite| suite.suite() != rustls::CipherSuite::TLS13_AES_128_GCM_SHA256);
        // These go first, since the first hello has key shares for them. Any other choice costs a round trip.
        let shared = [rustls::NamedGroup::X25519MLKEM768, rustls::NamedGroup::X25519];
        provider.kx_groups.sort_by_key(|group| !shared.contains(&group.name()));
        provider.into()
    });
    PROVIDER.clone()
}

/// For Garita's end of a client's connection, which crosses no network where it could be recorded. So it does without
/// the post-quantum key exchange, and its handshake takes a tenth less.
pub(crate) fn local_provider() -> Arc<CryptoProvider> {
    let mut provider = CryptoProvider::clone(&provider());
    // The client's order decides among these. Some clients put the slow P-384 ahead, and send no key share for it.
    let fast = [rustls::NamedGroup::X25519, rustls::NamedGroup::secp256r1];
    provider.kx_groups.retain(|group| fast.contains(&group.name()));
    provider.into()
}
