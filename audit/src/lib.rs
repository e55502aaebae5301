//! The audit log: a hash chain of records encrypted to a public key. `docs/formats.md` gives the bytes.

// Each module imports only those above it in this list.
mod folder;
mod head;
mod keys;
mod record;

mod describe;
mod frame;
mod statement;

mod segments;
mod summary;

mod block;
mod filter;
mod summarizer;
mod views;

mod index;

mod reader;
mod recovery;
mod verify;
mod writer;

mod backlog;
mod report;

mod log;

pub use backlog::{Backlog, BacklogEntry, SignedHead};
pub use filter::Filter;
pub use head::{Head, ParseHeadError};
pub use index::Checked;
pub use keys::{PrivateKeys, PublicKeys};
pub use log::Log;
pub use reader::Reader;
pub use record::{Entry, Event, Happening, Note, Outcome, Request, Response};
pub use report::{Report, ReportItem, ReportLine, SessionReport};
pub use summary::Ending;
pub use verify::{Broken, Verdict, head, verify};
pub use views::{ActivityRow, SessionRow};

#[cfg(test)]
mod tests;
