//! How people and commands reach the gate: the control socket, and the admin page.

pub mod client;
mod control;
mod daemon;
mod edits;
mod failure;
mod page;
pub mod protocol;

pub use control::serve_control;
pub use daemon::Daemon;
pub use page::Page;
