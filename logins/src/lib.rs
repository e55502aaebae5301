//! The files in which coding agents keep their logins: what they hold, how the agents lock them, and the copy with
//! placeholders that a session gets. Nothing here opens a connection, and every call that touches a file blocks.

// Each module imports only those above it in this list.
mod error;
mod gemini_keychain;
mod jwt;
mod lock;
mod token_call;

mod format;

mod login;
mod settings_key;

mod file;

mod hand_back;
mod lend;

pub use error::Error;
pub use file::{LoginFile, Update};
pub use hand_back::HandedBack;
pub use lend::Adopted;
pub use login::{Login, Placeholders, Tokens};
pub use settings_key::{key_in_settings, read_settings, stored_form, swap_key};
pub use token_call::TokenCall;

#[cfg(test)]
mod tests;
