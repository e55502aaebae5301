//! The audit log: a hash chain of records encrypted to a public key. `docs/formats.md` gives the bytes.

mod folder;
mod frame;
mod head;
mod keys;
mod log;
mod reader;
mod record;
mod recovery;
mod segments;
mod statement;
mod verify;
mod views;
mod writer;

pub use head::{Head, ParseHeadError};
pub use keys::{PrivateKeys, PublicKeys};
pub use log::Log;
pub use reader::Reader;
pub use record::{Event, Happening, Note, Outcome, Request, Response};
pub use verify::{Broken, Verdict, head, verify};
pub use views::{ActivityRow, SessionRow};

#[cfg(test)]
mod tests;
