//! Goes through the log from its end to its start, in spans: a whole file where that will do, and else its blocks.
//!
//! Each span must end where the one after it starts, and the first at the head that the daemon holds in memory. So
//! nothing can be left out unnoticed, whatever is done to the log's files or the index's.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::checked::Checklist;
use super::store::{Label, Level, SealedSpan, Span, Store};
use crate::block::{Block, Contents};
use crate::folder::LogFile;
use crate::head::{Head, LINK_BYTES, Position};
use crate::keys::PrivateKeys;
use crate::summarizer::Summarizer;

/// The log at one moment.
pub(crate) struct Source {
    /// Oldest first.
    pub files: Vec<LogFile>,
    pub keys: Arc<PrivateKeys>,
    /// Without one, every block is read.
    pub store: Option<Arc<Store>>,
    /// The newest blocks, which the store does not have yet.
    pub unsaved: Vec<SealedSpan>,
    /// Where the daemon knows the log to end, in the last of the files.
    pub end: Option<Position>,
    pub checklist: Mutex<Checklist>,
}

/// What is known of the log after some point.
#[derive(Clone, Copy, Default)]
pub(crate) struct Edge {
    /// Where the chain must stand at that point.
    head: Option<Head>,
    vouches_for_earlier: bool,
}

pub(crate) struct Walk<'a> {
    source: &'a Source,
    files_left: &'a [LogFile],
    current: Option<FileBlocks<'a>>,
    edge: Edge,
    pruned: u64,
}

impl Source {
    pub fn read(&self, file: &LogFile, block: &Block) -> Contents {
        let contents = block.read(file, &self.keys);
        let mut checklist = self.checklist.lock();
        checklist.note_read(block);
        for problem in &contents.problems {
            checklist.note_problem(problem);
        }
        contents
    }

    fn load(&self, file: &LogFile, level: Level) -> BTreeMap<Label, SealedSpan> {
        self.store.as_ref().map(|store| store.load(file.first, level)).unwrap_or_default()
    }

    fn save(&self, file: &LogFile, level: Level, span: &Span) {
        if let Some(store) = &self.store {
            store.save(&span.seal(file.first, level, &self.keys));
        }
    }
}

impl Edge {
    fn before(span: &Span) -> Self {
        Self { head: Some(span.block.start.head), vouches_for_earlier: span.vouches_for_earlier }
    }

    fn follows(&self, block: &Block) -> bool {
        self.head.is_none_or(|head| head == block.end.head)
    }
}

impl<'a> Walk<'a> {
    pub fn new(source: &'a Source) -> Self {
        let edge = Edge { head: source.end.map(|end| end.head), vouches_for_earlier: false };
        Self { source, files_left: &source.files, current: None, edge, pruned: 0 }
    }

    /// The next older span. If `needs_blocks` holds for it, it is a block; otherwise it may be a whole file.
    pub fn next(&mut self, needs_blocks: impl Fn(&Span) -> bool) -> Option<(&'a LogFile, Span)> {
        let found = self.find_next(needs_blocks);
        let mut checklist = self.source.checklist.lock();
        let after = self.edge.head.map_or(0, |head| head.count);
        let Some((file, span)) = found else {
            if after > self.pruned {
                checklist.note_problem(&format!("the records up to {after} are missing"));
            }
            return None;
        };
        if !self.edge.follows(&span.block) {
            checklist.note_problem(&format!("the chain breaks after record {}", span.block.end.head.count));
        }
        for alteration in &span.summary.alterations {
            checklist.note_problem(alteration);
        }
        checklist.note_considered(&span.block);
        self.pruned = self.pruned.max(span.summary.pruned);
        self.edge = Edge::before(&span);
        Some((file, span))
    }

    fn find_next(&mut self, needs_blocks: impl Fn(&Span) -> bool) -> Option<(&'a LogFile, Span)> {
        loop {
            if let Some(blocks) = &mut self.current
                && let Some(span) = blocks.next(self.edge)
            {
                return Some((blocks.file.file, span));
            }
            self.current = None;
            let is_last_file = self.files_left.len() == self.source.files.len();
            let file = self.files_left.split_off_last()?;
            let known_length = self.source.end.filter(|_| is_last_file).map(|end| end.offset);
            let open_file = OpenFile::new(file, known_length);
            if !is_last_file
                && let Some(span) = self.whole_file(&open_file)
                && !needs_blocks(&span)
            {
                return Some((file, span));
            }
            self.current = Some(FileBlocks::new(self.source, open_file));
        }
    }

    /// Only a file that is in good order gets a span of its own, so damage is met again by every walk.
    fn whole_file(&self, file: &OpenFile<'a>) -> Option<Span> {
        let source = self.source;
        let label = file.label_at(file.length)?;
        let load = || source.load(file.file, Level::File).get(&label)?.open(&source.keys);
        if let Some(span) = load() {
            return Some(span);
        }
        let _one_at_a_time = source.store.as_ref()?.lock();
        if let Some(span) = load() {
            return Some(span);
        }

        let mut blocks = FileBlocks::new(source, OpenFile::new(file.file, Some(file.length)));
        let mut summarizer = Summarizer::default();
        let mut whole: Option<Block> = None;
        let mut edge = self.edge;
        while let Some(span) = blocks.next(edge) {
            if blocks.is_damaged || !edge.follows(&span.block) {
                return None;
            }
            whole.get_or_insert(span.block).start = span.block.start;
            edge = Edge::before(&span);
            summarizer.add_earlier(span.summary);
        }
        let span = Span { block: whole?, vouches_for_earlier: edge.vouches_for_earlier, summary: summarizer.summary };
        source.save(file.file, Level::File, &span);
        Some(span)
    }
}

struct OpenFile<'a> {
    file: &'a LogFile,
    handle: Option<File>,
    length: u64,
}

impl<'a> OpenFile<'a> {
    fn new(file: &'a LogFile, length: Option<u64>) -> Self {
        let handle = File::open(&file.path).ok();
        // A file that cannot be opened must not pass for an empty one. Reading it says what is wrong.
        let length = length.or_else(|| Some(handle.as_ref()?.metadata().ok()?.len())).unwrap_or(u64::MAX);
        Self { file, handle, length }
    }

    /// The label of a span that ends here. Every record ends with its link.
    fn label_at(&self, offset: u64) -> Option<Label> {
        let mut link = [0; LINK_BYTES];
        self.handle.as_ref()?.read_exact_at(&mut link, offset.checked_sub(LINK_BYTES as u64)?).ok()?;
        Some(Label { offset, link })
    }
}

/// The blocks of one file, newest first.
struct FileBlocks<'a> {
    source: &'a Source,
    file: OpenFile<'a>,
    indexed: BTreeMap<Label, SealedSpan>,
    /// The blocks before `offset` that the index lacks, oldest first.
    unindexed: Vec<Block>,
    /// Where the next block ends.
    offset: u64,
    is_damaged: bool,
}

impl<'a> FileBlocks<'a> {
    fn new(source: &'a Source, file: OpenFile<'a>) -> Self {
        let mut indexed = source.load(file.file, Level::Blocks);
        for span in source.unsaved.iter().filter(|span| span.file == file.file.first) {
            indexed.insert(span.label(), span.clone());
        }
        Self { source, offset: file.length, file, indexed, unindexed: Vec::new(), is_damaged: false }
    }

    fn next(&mut self, edge: Edge) -> Option<Span> {
        if self.offset == 0 {
            return None;
        }
        let indexed = if self.unindexed.is_empty() { self.indexed_up_to(self.offset) } else { None };
        let span = match indexed {
            Some(span) => span,
            None => self.summarise_next(edge)?,
        };
        self.offset = span.block.start.offset;
        Some(span)
    }

    fn indexed_up_to(&self, offset: u64) -> Option<Span> {
        self.indexed.get(&self.file.label_at(offset)?)?.open(&self.source.keys)
    }

    fn summarise_next(&mut self, edge: Edge) -> Option<Span> {
        if self.unindexed.is_empty() {
            let earlier_ends = self.indexed.keys().rev().map(|label| label.offset).filter(|end| *end < self.offset);
            let start = earlier_ends.filter_map(|end| self.indexed_up_to(end)).map(|span| span.block.end).next();
            self.unindexed = Block::split(self.file.file, start, self.offset);
        }
        let mut block = self.unindexed.pop()?;
        block.is_vouched_for = edge.vouches_for_earlier && edge.follows(&block);
        let contents = self.source.read(self.file.file, &block);
        let mut summary = Summarizer::of(&contents.entries);
        summary.pruned = contents.pruned;
        let span = Span { block, vouches_for_earlier: contents.vouches_for_earlier, summary };
        if contents.problems.is_empty() && edge.follows(&block) {
            self.source.save(self.file.file, Level::Blocks, &span);
        } else {
            self.is_damaged = true;
        }
        Some(span)
    }
}
