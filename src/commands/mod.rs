//! One module for each command, or for a few related ones. `run`, `serve`, `relay`, `mcp` and `drill` live outside.

pub mod attach;
pub mod audit;
pub mod backup;
pub mod cards;
pub mod clean;
pub mod credentials;
pub mod daemon;
pub mod desktop;
pub mod doctor;
pub mod explain;
pub mod grants;
pub mod import;
pub mod policy;
pub mod report;
pub mod review;
pub mod scan;
pub mod sessions;
pub mod setup;
pub mod ssh;
pub mod ssh_proxy;
pub mod vault;
pub mod watch;
#[cfg(target_os = "linux")]
pub mod wayland_clipboard;
