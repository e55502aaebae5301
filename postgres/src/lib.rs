//! The Postgres channel. It logs in to the server itself, and takes each execution of a statement to the gate.
//!
//! What looks like a read runs read-only inside a transaction or savepoint of Garita's own, which is then rolled back.
//! So it is the server, and not a reading of the SQL, that keeps unapproved work from being committed.

// Each module imports only those above it in this list.
mod room;
mod sql;

mod wire;

mod prepared;

mod card;
mod link;
mod upstream;

mod login;

mod role;
mod session;

mod accept;

#[cfg(feature = "fuzz")]
pub mod fuzz;

pub use accept::Postgres;
pub use accept::turn_away::turn_away;
pub use role::warnings_about_roles;
