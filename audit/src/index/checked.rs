//! What a reader has checked, so that a person knows how far its answer can be trusted.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::block::Block;

const MAX_PROBLEMS: usize = 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Checked {
    /// How many records were read, and checked against the hash chain and its signatures.
    pub read: u64,
    /// How many more were not read. The index, which only the unlocked daemon can write, says what they hold.
    pub indexed: u64,
    /// Each sign of tampering or damage that was met.
    pub problems: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Checklist {
    /// The counts of records at the two ends of all that has been considered.
    considered: Option<Range<u64>>,
    /// The length of each block that was read, by the count at its start. A block may be read twice.
    read: BTreeMap<u64, u64>,
    problems: Vec<String>,
}

impl Checklist {
    pub fn note_considered(&mut self, block: &Block) {
        let considered = self.considered.get_or_insert(block.start.head.count..block.end.head.count);
        considered.start = considered.start.min(block.start.head.count);
        considered.end = considered.end.max(block.end.head.count);
    }

    pub fn note_read(&mut self, block: &Block) {
        self.read.insert(block.start.head.count, block.end.head.count.saturating_sub(block.start.head.count));
    }

    pub fn note_problem(&mut self, problem: &str) {
        if self.problems.len() < MAX_PROBLEMS && !self.problems.iter().any(|known| known == problem) {
            self.problems.push(problem.into());
        }
    }

    pub fn result(&self) -> Checked {
        let read = self.read.values().sum();
        let considered = self.considered.as_ref().map_or(0, |range| range.end.saturating_sub(range.start));
        Checked { read, indexed: considered.saturating_sub(read), problems: self.problems.clone() }
    }
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const VERIFY: &str = "`garita audit verify` checks every record.";
        let Self { read, indexed, problems } = self;
        if !problems.is_empty() {
            return write!(f, "The log is NOT whole, so this may leave things out: {}. {VERIFY}", problems.join("; "));
        }
        match (read, indexed) {
            (_, 0) => write!(f, "Checked {read} records against their hashes and signatures."),
            (0, _) => write!(f, "Checked the sealed index of {indexed} records. {VERIFY}"),
            _ => write!(
                f,
                "Checked {read} records against their hashes and signatures, and the sealed index of {indexed} more. \
                 {VERIFY}"
            ),
        }
    }
}
