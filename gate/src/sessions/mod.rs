//! The running agents, the session that each has at present, and which of them a connection belongs to.

mod agent;
mod client;
mod far;
mod far_processes;
mod identify;
mod keys;
mod machine;
mod name;
mod registry;
mod revocations;

pub(crate) use agent::{AgentProcess, Session};
pub use agent::{Desktop, SessionHandle};
#[cfg(test)]
pub(crate) use client::Opener;
pub use client::{Client, Entrypoint};
pub use identify::Launch;
pub(crate) use keys::Issue;
pub(crate) use machine::MAX_DETAIL_BYTES;
pub use machine::{HeldBytes, Lending, Machine};
pub use registry::{SessionInfo, Sessions};
