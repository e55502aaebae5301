//! Files that could run outside a session: git's hooks and settings, and those of editors and agents.
//!
//! A [`Guard`] remembers them at launch, looks at them again when told to, and files a [`Review`] in the [`Store`] for
//! each change that a person should see. [`PrivateGit`] is the sessions' own copy of a repository's hooks and settings.
//! This crate is synchronous, and knows nothing of namespaces, cards or terminals.

mod answer;
mod command_line;
mod encoded;
mod files;
mod git;
mod guard;
mod jetbrains;
mod presets;
mod private;
mod project;
mod review;
mod settings;
mod store;

pub use answer::{AnswerError, keep, put_back, refresh};
pub use git::Git;
pub use git::hooks::is_lfs_hook;
pub use guard::{Detail, Finisher, Guard, Unwatched, Watch, finish_interrupted};
pub use presets::trust_records;
pub use private::{MountPoint, PrivateGit};
pub use project::{Project, Repository};
pub use review::{Review, State};
pub use store::Store;
