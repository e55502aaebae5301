//! The index: a sealed summary of each block and of each closed file, so that a search need not read the whole log.
//!
//! The writer adds to it as it goes. What is missing from it, as for a log of release 0.2, is made by reading the log.

mod checked;
mod live;
mod store;
mod walk;

pub use checked::Checked;
pub(crate) use live::LiveIndex;
pub(crate) use store::{SealedSpan, Span, Store};
pub(crate) use walk::{Source, Walk};
