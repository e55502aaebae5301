//! Wrappers that cut the number of system calls on a connection: one below TLS, and one above it.

mod batched;
mod read_ahead;

pub(crate) use batched::{BatchedIo, HttpVersion};
pub(crate) use read_ahead::BATCH_BYTES;
pub use read_ahead::ReadAhead;
