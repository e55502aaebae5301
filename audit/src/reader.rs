//! Reads the log in either direction, and marks the entries that could have been forged.
//!
//! Appending takes only the public key, so anyone who can write to the folder can do it while the vault is locked.
//! The first signature after an unlock then covers their records too. So an entry is known to be the daemon's only if
//! the chain leads from it to a signature with no unlock, no restart and no break in between.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::folder::{LogFile, list_files};
use crate::keys::{PrivateKeys, PublicKeys};
use crate::record::{Event, Happening};
use crate::segments::{Entry, Item, Segment, Segments};

pub struct Reader {
    files: Vec<LogFile>,
    keys: Arc<PrivateKeys>,
    public_keys: PublicKeys,
    last_record: u64,
}

impl Reader {
    /// Reads a folder. For a log that is being written, use `Log::reader`.
    pub fn new(dir: &Path, keys: Arc<PrivateKeys>) -> io::Result<Self> {
        Ok(Self { files: list_files(dir)?, public_keys: keys.public(), keys, last_record: u64::MAX })
    }

    pub(crate) fn up_to(self, last_record: u64) -> Self {
        Self { last_record, ..self }
    }

    pub(crate) fn oldest_first(&self) -> impl Iterator<Item = Entry> {
        let segments = self.files.iter().flat_map(Segments::of);
        let items = check_file_edges(segments.flat_map(|segment| self.open(segment)));
        // The last break releases the entries that no signature follows.
        let mut items = items.chain([Item::Break(None)]);
        let mut queue = AwaitingSignature::default();
        std::iter::from_fn(move || {
            while queue.ready.is_empty() {
                queue.push(items.next()?);
            }
            queue.ready.pop_front()
        })
    }

    pub(crate) fn newest_first(&self) -> impl Iterator<Item = Entry> {
        let segments = self.files.iter().rev().flat_map(|file| Vec::from_iter(Segments::of(file)).into_iter().rev());
        let items = check_file_edges(segments.flat_map(|segment| self.open(segment).into_iter().rev()));
        let mut is_vouched_for = false;
        items.filter_map(move |item| match item {
            Item::Entry(mut entry) => {
                if is_note(&entry, Happening::DaemonStarted) {
                    is_vouched_for = false;
                }
                entry.could_be_forged = !is_vouched_for;
                if is_note(&entry, Happening::Unlocked) {
                    is_vouched_for = false;
                }
                Some(entry)
            }
            Item::Signature => {
                is_vouched_for = true;
                None
            }
            Item::Break(note) => {
                is_vouched_for = false;
                note
            }
            Item::FileEdge(_) => None,
        })
    }

    fn open(&self, segment: Segment) -> Vec<Item> {
        let mut items = segment.open(&self.keys, &self.public_keys);
        items.retain(|item| !matches!(item, Item::Entry(entry) if entry.number > self.last_record));
        items
    }
}

/// Puts a break between two files if one does not end where the other starts.
fn check_file_edges(items: impl Iterator<Item = Item>) -> impl Iterator<Item = Item> {
    let mut is_inside_file = false;
    let mut last_edge = None;
    items.map(move |item| {
        let Item::FileEdge(edge) = item else { return item };
        // Each file has two edges, so they enter and leave a file by turns.
        is_inside_file = !is_inside_file;
        let previous_edge = last_edge.replace(edge);
        if is_inside_file && previous_edge.is_some_and(|previous| previous != edge) { Item::Break(None) } else { item }
    })
}

/// Holds entries back until it is known whether a signature vouches for them. That takes a second of the log.
#[derive(Default)]
struct AwaitingSignature {
    held: Vec<Entry>,
    ready: VecDeque<Entry>,
    /// No signature can come while the vault is locked, which may last long, so nothing is held then.
    is_locked: bool,
}

impl AwaitingSignature {
    fn push(&mut self, item: Item) {
        match item {
            Item::Entry(entry) => {
                if is_note(&entry, Happening::DaemonStarted) {
                    self.is_locked = true;
                } else if is_note(&entry, Happening::Unlocked) {
                    self.release_unsigned();
                    self.is_locked = false;
                }
                self.held.push(entry);
                if self.is_locked {
                    self.release_unsigned();
                }
            }
            Item::Signature => {
                self.is_locked = self.held.iter().any(|entry| is_note(entry, Happening::Locked));
                self.ready.extend(self.held.drain(..));
            }
            Item::Break(note) => {
                self.release_unsigned();
                self.ready.extend(note);
            }
            Item::FileEdge(_) => {}
        }
    }

    fn release_unsigned(&mut self) {
        for entry in self.held.drain(..) {
            self.ready.push_back(Entry { could_be_forged: true, ..entry });
        }
    }
}

fn is_note(entry: &Entry, happening: Happening) -> bool {
    matches!(&entry.event, Event::Note(note) if note.event == happening)
}
