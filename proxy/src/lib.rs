//! The HTTP channel. Every request, whatever its HTTP version, goes through the stages that `pipeline` calls in turn:
//! `accept`, `classify`, `card` (only if a person must be asked), `inject`, `send` and `reply`.
//!
//! The stages share `context`, `error`, `message`, `body` and `batched_io`, none of which imports a stage.

mod accept;
mod batched_io;
mod body;
mod card;
mod classify;
mod context;
mod error;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod inject;
mod message;
mod pipeline;
mod reply;
mod send;

pub use accept::{UnknownProtocol, own};
pub use context::{PostgresChannel, Proxy, SshChannel};
