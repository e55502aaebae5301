//! The messages of Postgres's protocol, version 3.0.

mod fields;

mod errors;
pub mod to_client;
pub mod to_server;

mod from_client;
mod startup;

pub use errors::{Severity, SqlError, error_field, with_position_moved};
pub use fields::{Fields, HEADER_BYTES, Header};
pub use from_client::{ClientMessage, Object, SqlText, Value, values_of};
pub use startup::{Opening, Startup};
