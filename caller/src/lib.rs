//! From a connection to the process that opened it, and from a process to the code that it runs.
//!
//! `os` holds the system calls of each platform.

mod confinement;
mod identity;
mod lineage;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos/mod.rs")]
mod os;
mod script;
mod types;

pub use confinement::{ConfinementClaim, NotConfined};
pub use identity::Inspector;
pub use lineage::{Relative, Shell, ancestry, named_process, session_root};
pub use os::Owners;
pub use types::{Process, Unidentified};
