//! Finds credentials in the files that people keep them in: `.env`, shell profiles, INI, YAML, JSON and the like.

mod addresses;
mod databases;
mod filter;
mod hosts;
mod scopes;
mod settings;
#[cfg(test)]
mod tests;
mod tokens;

pub use databases::named_account;
pub use filter::without_credentials;
pub use hosts::MOST_TOKENS;
pub use settings::{Setting, service_of, settings};
pub use tokens::{Obstacle, Replacement, Token, tokens, tokens_to_import};
