//! Asks git about settings and history.

pub mod config;
pub mod history;
pub mod hooks;
pub mod keys;
pub mod refs;
mod run;

pub use run::Git;
