//! The system calls on macOS.

mod confinement;
mod owners;
mod process;
mod signature;

pub use owners::Owners;
pub(crate) use process::{
    arguments, executable_location, executable_path, exit_watch, file_seen_by, is_on_overlay, is_own, status,
};
pub(crate) use signature::team_id;
