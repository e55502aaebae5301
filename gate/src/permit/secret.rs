//! A secret as a permit hands it out.

use std::sync::Arc;

use garita_policy::Secret;
use zeroize::Zeroizing;

use crate::scrub::{encode_basic, encode_for_url};

/// A channel takes each spelling for the wire from here, and the permit's masks cover every one of them.
pub struct WireSecret(pub(super) Arc<Secret>);

impl WireSecret {
    /// For a header's value, or as a key to sign with.
    pub fn raw(&self) -> &Secret {
        &self.0
    }

    /// For a path or a query.
    pub fn for_url(&self) -> Zeroizing<Vec<u8>> {
        encode_for_url(self.0.expose())
    }

    /// The whole value of a Basic `Authorization` header, with the secret as the password.
    pub fn as_basic_password(&self, user: &[u8]) -> Zeroizing<Vec<u8>> {
        encode_basic(user, self.0.expose())
    }

    /// The same with the secret as the user name, as Stripe and others take it.
    pub fn as_basic_user(&self, password: &[u8]) -> Zeroizing<Vec<u8>> {
        encode_basic(self.0.expose(), password)
    }
}
