//! The running agents, the session that each has at present, and which of them a connection belongs to.

mod agent;
mod client;
mod identify;
mod keys;
mod registry;
mod revocations;

pub(crate) use agent::{AgentProcess, MAX_DETAIL_BYTES, Session};
pub use agent::{Desktop, HeldBytes, SessionHandle};
#[cfg(test)]
pub(crate) use client::Opener;
pub use client::{Client, Entrypoint};
pub use identify::Launch;
pub(crate) use keys::Issue;
pub use registry::{SessionInfo, Sessions};
