//! Every event after some record, in the log's order, for an export.

use std::collections::{BTreeSet, HashMap};
use std::io;

use crate::block::Block;
use crate::folder::LogFile;
use crate::head::Head;
use crate::index::{Source, Span, Walk};
use crate::reader::Reader;
use crate::record::{Entry, Event, Request};
use crate::statement::Statement;

/// It reads a block at a time, and so it blocks.
pub struct Backlog {
    /// The end of the log when the backlog was taken.
    pub end: SignedHead,
    source: Source,
    /// The number of the last record that is not wanted.
    after: u64,
    /// Newest first.
    blocks: Vec<(LogFile, Block)>,
    entries: std::vec::IntoIter<Entry>,
    /// By their numbers.
    unanswered: HashMap<u64, Request<'static>>,
}

pub struct BacklogEntry {
    pub entry: Entry,
    /// For a response, the request that it answers, if the log still has that.
    pub request: Option<Request<'static>>,
}

/// A head, with the proof that this vault's daemon knew the chain up to it.
pub struct SignedHead {
    pub head: Head,
    /// That of a checkpoint at this head.
    pub signature: Vec<u8>,
    pub public_key: [u8; 32],
}

impl Reader {
    /// The filter does not apply. Blocks.
    pub fn backlog(self, after: u64) -> io::Result<Backlog> {
        let source = self.source;
        let head = source.end.ok_or_else(|| io::Error::other("the disk does not take it"))?.head;
        // A reader's end follows a signature, so this one vouches for nothing new.
        let signature = Statement::Checkpoint.signature(&head, &source.keys);
        Ok(Backlog {
            end: SignedHead { head, signature, public_key: source.keys.public().signer },
            blocks: blocks_to_read(&source, after),
            source,
            after,
            entries: Vec::new().into_iter(),
            unanswered: HashMap::new(),
        })
    }
}

/// The blocks with a later record than `after`, and those with a request that one of these answers.
fn blocks_to_read(source: &Source, after: u64) -> Vec<(LogFile, Block)> {
    let mut blocks = Vec::new();
    let mut answered = BTreeSet::new();
    let mut walk = Walk::new(source);
    loop {
        let is_needed = |span: &Span| {
            span.block.end.head.count > after
                || span.summary.unanswered.iter().any(|request| answered.contains(&request.record))
        };
        let Some((file, span)) = walk.next(is_needed) else { return blocks };
        if is_needed(&span) {
            blocks.push((file.clone(), span.block));
        }
        if span.block.end.head.count > after {
            answered.extend(span.summary.late_results.into_keys());
        }
        let start = span.block.start.head.count;
        answered.retain(|record| *record <= start);
        if start <= after && answered.is_empty() {
            return blocks;
        }
    }
}

impl Iterator for Backlog {
    type Item = BacklogEntry;

    fn next(&mut self) -> Option<BacklogEntry> {
        loop {
            let Some(entry) = self.entries.next() else {
                let (file, block) = self.blocks.pop()?;
                self.entries = self.source.read(&file, &block).entries.into_iter();
                continue;
            };
            let mut answered = None;
            match &entry.event {
                Event::Request(request) if request.result.is_none() => {
                    self.unanswered.insert(entry.head.count, request.clone());
                }
                Event::Response(response) => answered = self.unanswered.remove(&response.request),
                Event::Request(_) | Event::Note(_) => {}
            }
            if entry.head.count > self.after {
                return Some(BacklogEntry { entry, request: answered });
            }
        }
    }
}
