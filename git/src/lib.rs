//! Git's formats, as far as Garita has to read them.

mod object;
mod plumbing;
mod push;
mod rejection;
mod wire;

pub use object::{Object, ObjectKind};
pub use plumbing::restrict_to_plumbing;
pub use push::{ExaminedPush, MAX_PACK_BYTES, SentPack, examine};
pub use rejection::ExpectedReport;
pub use wire::{Commands, Push, is_fetch, read_push};
