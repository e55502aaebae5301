//! Takes as much of the backlog as goes into one request.

use garita_audit::{Backlog, Head};
use garita_gate::ExportPermit;
use garita_policy::text;

use crate::otlp::{LogRecord, ScopeLogs};
use crate::records;

/// No record comes near a collector's limit on a request, where it would hold up all that follows it.
const MAX_TEXT_CHARACTERS: usize = 4096;

pub(crate) struct Batch {
    pub records: ScopeLogs,
    /// The collector has the log up to here once it has taken the batch.
    pub reaches: Option<Head>,
    pub is_last: bool,
}

impl Batch {
    /// The first batch of a backlog has its signed head, so that the anchor never waits behind a long queue. Blocks.
    pub fn take(backlog: &mut Backlog, is_first: bool, max_bytes: usize, permit: &ExportPermit) -> Self {
        let mut batch = Self { records: ScopeLogs::default(), reaches: None, is_last: false };
        if is_first {
            batch.records.push(&records::of_head(&backlog.end));
        }
        for logged in backlog.by_ref() {
            batch.records.push(&made_safe(records::of_entry(&logged), permit));
            batch.reaches = logged.entry.chain_head().or(batch.reaches);
            if batch.records.bytes() >= max_bytes {
                return batch;
            }
        }
        Self { reaches: Some(backlog.end.head), is_last: true, ..batch }
    }
}

/// A collector may well print a record at a terminal, so hidden characters are spelled out too.
fn made_safe(mut record: LogRecord, permit: &ExportPermit) -> LogRecord {
    for content in record.texts_mut() {
        *content = text::visible(&text::clipped(&permit.mask(content), MAX_TEXT_CHARACTERS)).into_owned();
    }
    record
}
