//! Reads a block, which is a run of whole segments in one file, and marks the entries that could have been forged.
//!
//! Appending takes only the public key, so anyone who can write to the folder can do it while the vault is locked.
//! The first signature after an unlock then covers their records too. So an entry is known to be the daemon's only if
//! the chain leads from it to a signature with no unlock, no restart and no break in between.

use serde::{Deserialize, Serialize};

use crate::folder::LogFile;
use crate::frame::{Damage, Frames, Kind};
use crate::head::{Head, Position};
use crate::keys::PrivateKeys;
use crate::record::{Entry, Event, Happening};
use crate::segments::{Item, Segments};
use crate::statement::Statement;

/// A block ends with the segment that reaches one of these. It then takes a few milliseconds to read.
const BLOCK_RECORDS: u64 = 2048;
const BLOCK_SEGMENTS: u32 = 32;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Block {
    pub start: Position,
    pub end: Position,
    /// The chain leads on from its end to a signature that vouches for it.
    pub is_vouched_for: bool,
}

pub(crate) struct Contents {
    /// Oldest first.
    pub entries: Vec<Entry>,
    /// A signature in the block, or the one that vouches for the block, also vouches for what comes before it.
    pub vouches_for_earlier: bool,
    /// The count of records that a statement in it says were pruned.
    pub pruned: u64,
    /// Why some of it cannot be read.
    pub problems: Vec<String>,
}

impl Block {
    pub fn is_full(records: u64, segments: u32) -> bool {
        records >= BLOCK_RECORDS || segments >= BLOCK_SEGMENTS
    }

    /// Cuts a file into blocks, oldest first, from `start` or its beginning up to an offset. It decrypts nothing.
    /// The last block takes in whatever follows a damaged record.
    pub fn split(file: &LogFile, start: Option<Position>, end_offset: u64) -> Vec<Self> {
        let mut blocks = Vec::new();
        let before_file = Head { count: file.first.saturating_sub(1), ..Head::default() };
        let mut start = start.unwrap_or(Position { offset: 0, head: before_file });
        let mut end_head = start.head;
        if let Ok(mut frames) = Frames::open_part(&file.path, start, end_offset) {
            if start.offset == 0 {
                start.head = frames.opening;
            }
            let _ = cut_at_segments(&mut frames, &mut start, &mut blocks);
            end_head = frames.head;
        }
        blocks.push(Self { start, end: Position { offset: end_offset, head: end_head }, is_vouched_for: false });
        blocks
    }

    /// Checks every link and signature in the block, and decrypts its events.
    pub fn read(&self, file: &LogFile, keys: &PrivateKeys) -> Contents {
        let mut segments = Segments::of(file, self.start, self.end.offset);
        let items: Vec<Item> = segments.by_ref().flat_map(|segment| segment.open(keys)).collect();
        let mut problems = Vec::new();
        let is_whole = segments.head() == Some(self.end.head);

        let mut is_vouched_for = self.is_vouched_for && is_whole;
        let mut entries = Vec::with_capacity(items.len());
        let mut pruned = 0;
        for item in items.into_iter().rev() {
            match item {
                Item::Entry(mut entry) => {
                    is_vouched_for &= !is_note(&entry, Happening::DaemonStarted);
                    entry.could_be_forged = !is_vouched_for;
                    is_vouched_for &= !is_note(&entry, Happening::Unlocked);
                    entries.push(entry);
                }
                Item::Signed(statement) => {
                    is_vouched_for = true;
                    if let Statement::Pruned(head) = statement {
                        pruned = head.count.max(pruned);
                    }
                }
                Item::Break(bad_record) => {
                    is_vouched_for = false;
                    problems.push(bad_record.to_string());
                    entries.push(bad_record.into_entry());
                }
            }
        }
        if !is_whole && problems.is_empty() {
            problems.push(format!("the records up to {} are not those that were written", self.end.head.count));
        }
        entries.reverse();
        Contents { entries, vouches_for_earlier: is_vouched_for, pruned, problems }
    }
}

/// Adds each full block, and leaves `start` at the beginning of the rest.
fn cut_at_segments(frames: &mut Frames, start: &mut Position, blocks: &mut Vec<Block>) -> Result<(), Damage> {
    let mut segments = 0;
    loop {
        let here = Position { offset: frames.offset, head: frames.head };
        let Some(frame) = frames.next()? else { return Ok(()) };
        if frame.kind != Kind::Segment {
            continue;
        }
        if Block::is_full(here.head.count - start.head.count, segments) {
            blocks.push(Block { start: *start, end: here, is_vouched_for: false });
            *start = here;
            segments = 0;
        }
        segments += 1;
    }
}

fn is_note(entry: &Entry, happening: Happening) -> bool {
    matches!(&entry.event, Event::Note(note) if note.event == happening)
}
