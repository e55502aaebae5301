//! Permission to carry out one action. It is the only way to a secret and to a connection.

mod authorization;
mod cancellation;
mod command;
mod export;
mod handle;
mod issued_keys;
mod login;
mod pending_result;
mod renew;
mod route;
mod secret;

pub use cancellation::Cancellation;
pub use export::{ExportPermit, SecretHeader};
pub use handle::{BodyDigest, Permit};
pub use issued_keys::IssuedKeys;
pub use pending_result::PendingResult;
pub use renew::{Minted, TokenRequest};
pub use route::Route;
pub use secret::WireSecret;
