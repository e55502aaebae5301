//! Git's formats, as far as Garita has to read them.

mod object;
mod wire;

pub use object::{Object, ObjectKind};
pub use wire::{Push, is_fetch, push_detail, read_push};
