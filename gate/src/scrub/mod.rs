//! Finds secrets, in the forms in which servers echo them, and masks them with as many `*`.

mod forms;
mod live;
mod masks;
mod prefilter;
mod stream;

pub(crate) use forms::{encode_basic, encode_for_url};
pub use live::LiveMasks;
pub(crate) use live::{MaskSource, MasksVersion};
pub use masks::Masks;
pub use stream::Scrubber;
