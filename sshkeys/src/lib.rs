//! SSH keys as text: reading and making private keys, and matching host keys against a known_hosts file.

#[cfg(feature = "fuzz")]
pub mod fuzz;
mod host_key;
mod known_hosts;
mod pins;
mod private_key;
mod signature;

pub use host_key::{HOST_KEY_ALIAS, host_key, own_known_hosts};
pub use known_hosts::{KnownHostsError, Merged, check_known_hosts, merge_known_hosts, name_of};
pub use pins::{Distrust, Pins};
pub use private_key::{KeyError, LoginKey, generate_key, import_key, read_key};

#[cfg(test)]
mod tests;
pub use signature::{holds_public_key, public_key, sign};
