//! Git's formats, as far as Garita has to read them.

mod object;
mod plumbing;
mod push;
mod rejection;
mod report;
mod wire;

pub use object::{Object, ObjectKind};
pub use plumbing::restrict_to_plumbing;
pub use push::{ExaminedPush, MAX_PACK_BYTES, SentPack, examine};
pub use rejection::{ExpectedReport, rejection_of_unread_push};
pub use report::{RejectedRefs, ReportReader};
pub use wire::{Commands, PUSH_TYPE, Push, is_fetch, read_push};
