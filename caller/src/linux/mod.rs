//! The system calls on Linux.

mod confinement;
mod owners;
mod process;
mod sock_diag;

pub use owners::Owners;
pub(crate) use process::{
    arguments, executable_location, executable_path, exit_watch, file_seen_by, is_on_overlay, is_own, status, team_id,
};
