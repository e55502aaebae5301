//! How people and commands reach the gate: the control socket, and the admin page.

pub mod client;
mod control;
mod daemon;
mod edits;
mod failure;
mod page;
pub mod protocol;

pub use control::{accept_own_user, login_placeholders, next_missed_card, serve_control};
pub use daemon::Daemon;
pub use page::Page;
