//! The index of what the unlocked daemon is writing. It is made from the events themselves, with nothing to decrypt.

use std::sync::Arc;

use super::store::{Level, SealedSpan, Span};
use crate::block::Block;
use crate::head::Position;
use crate::keys::PrivateKeys;
use crate::record::Event;
use crate::summarizer::Summarizer;

/// The block that is being written.
pub(crate) struct LiveIndex {
    keys: Arc<PrivateKeys>,
    /// The number of the first record of its file.
    file: u64,
    start: Position,
    segments: u32,
    summarizer: Summarizer,
}

impl LiveIndex {
    /// No segment may be open at `start`.
    pub fn new(keys: Arc<PrivateKeys>, file: u64, start: Position) -> Self {
        Self { keys, file, start, segments: 0, summarizer: Summarizer::default() }
    }

    pub fn add_event(&mut self, record: u64, time: u64, event: &Event) {
        self.summarizer.add(record, time, event, false);
    }

    pub fn add_segment(&mut self) {
        self.segments += 1;
    }

    pub fn add_pruning(&mut self, count: u64) {
        self.summarizer.summary.pruned = count;
    }

    pub fn is_full(&self, end: Position) -> bool {
        Block::is_full(end.head.count - self.start.head.count, self.segments)
    }

    /// The block as far as `end`, unless it is empty.
    pub fn seal(&self, end: Position) -> Option<SealedSpan> {
        if end.offset == self.start.offset {
            return None;
        }
        let block = Block { start: self.start, end, is_vouched_for: true };
        let span = Span { block, vouches_for_earlier: true, summary: self.summarizer.summary.clone() };
        Some(span.seal(self.file, Level::Blocks, &self.keys))
    }
}
