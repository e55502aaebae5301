//! Git's formats, as far as Garita has to read them.

mod wire;

pub use wire::{Push, is_fetch, push_detail, read_push};
