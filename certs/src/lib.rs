//! The local certificate authority, the leaves that it signs, and the roots that clients are given.

mod authority;
mod error;
mod leaves;
mod nss;
mod provider;
mod roots;

pub use authority::Authority;
pub use error::Error;
pub use leaves::Leaves;
pub use nss::nss_store;
pub use provider::provider;
pub use roots::{added_roots, bundle, java_store, parse_roots, system_bundle, system_roots};
