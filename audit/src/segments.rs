//! Splits a file into segments, and decrypts each: the events that share one key, and what follows them.

use crate::folder::LogFile;
use crate::frame::{Damage, Frames, Kind};
use crate::head::Head;
use crate::keys::{PrivateKeys, PublicKeys};
use crate::record::{Event, Happening, Note, Timed};
use crate::statement::Statement;

pub(crate) struct Entry {
    pub number: u64,
    /// Milliseconds since 1970.
    pub time: u64,
    pub event: Event<'static>,
    pub could_be_forged: bool,
}

/// What a reader meets along the chain.
pub(crate) enum Item {
    Entry(Entry),
    /// A statement with a good signature.
    Signature,
    /// Where the chain stands at the start or the end of a file.
    FileEdge(Head),
    /// The chain is broken here. A record that cannot be read has a note that says so.
    Break(Option<Entry>),
}

#[derive(Default)]
pub(crate) struct Segment {
    file_start: Option<Head>,
    /// The head before the segment's key, to which that key is bound.
    before: Head,
    key: Vec<u8>,
    events: Vec<SealedEvent>,
    /// The statement after the last event, with the head before it.
    statement: Option<(Head, Vec<u8>)>,
    file_end: Option<Head>,
    /// The record after these, where the file cannot be read on.
    bad_record: Option<BadRecord>,
}

struct SealedEvent {
    number: u64,
    ciphertext: Vec<u8>,
}

struct BadRecord {
    number: u64,
    problem: String,
}

/// The segments of one file, oldest first.
pub(crate) struct Segments {
    frames: Option<Frames>,
    current: Option<Segment>,
}

impl Segments {
    pub fn of(file: &LogFile) -> Self {
        match Frames::open(&file.path) {
            Ok(frames) => {
                let first = Segment { file_start: Some(frames.opening), ..Segment::default() };
                Self { frames: Some(frames), current: Some(first) }
            }
            Err(damage) => {
                let bad_record = Some(BadRecord { number: file.first, problem: damage.to_string() });
                Self { frames: None, current: Some(Segment { bad_record, ..Segment::default() }) }
            }
        }
    }
}

impl Iterator for Segments {
    type Item = Segment;

    fn next(&mut self) -> Option<Segment> {
        let mut segment = self.current.take()?;
        let Some(frames) = &mut self.frames else { return Some(segment) };
        loop {
            let frame = match frames.next() {
                Ok(Some(frame)) => frame,
                // A running daemon may be in the middle of a write.
                Ok(None) | Err(Damage::Torn) => {
                    segment.file_end = Some(frames.head);
                    return Some(segment);
                }
                Err(damage) => {
                    segment.bad_record = Some(BadRecord { number: frames.head.count + 1, problem: damage.to_string() });
                    segment.file_end = Some(frames.head);
                    return Some(segment);
                }
            };
            match frame.kind {
                Kind::Event => {
                    segment.events.push(SealedEvent { number: frame.after.count, ciphertext: frame.body.to_vec() });
                    segment.statement = None;
                }
                Kind::Statement => segment.statement = Some((frame.before, frame.body.to_vec())),
                Kind::Segment => {
                    self.current =
                        Some(Segment { before: frame.before, key: frame.body.to_vec(), ..Segment::default() });
                    return Some(segment);
                }
                Kind::Start => {}
            }
        }
    }
}

impl Segment {
    /// Decrypts the events and checks the statement. The items are oldest first.
    pub fn open(self, keys: &PrivateKeys, public_keys: &PublicKeys) -> Vec<Item> {
        let mut items = Vec::with_capacity(self.events.len() + 3);
        items.extend(self.file_start.map(Item::FileEdge));

        let mut opener = keys.open_segment(&self.key, &self.before);
        let mut bad_record = self.bad_record;
        let mut last_time = 0;
        for SealedEvent { number, ciphertext } in self.events {
            let plain = opener.as_mut().and_then(|opener| opener.open(&ciphertext, &[]).ok());
            let Some((time, event)) = plain.and_then(|plain| serde_json::from_slice::<Timed>(&plain).ok()) else {
                bad_record = Some(BadRecord { number, problem: "it cannot be decrypted".into() });
                break;
            };
            last_time = time;
            items.push(Item::Entry(Entry { number, time, event, could_be_forged: false }));
        }

        if let Some((before, body)) = &self.statement
            && Statement::verify(body, before, public_keys).is_some()
        {
            items.push(Item::Signature);
        }
        if let Some(BadRecord { number, problem }) = bad_record {
            let event = Event::Note(Note::new(Happening::LogAltered, format!("record {number} is bad: {problem}")));
            items.push(Item::Break(Some(Entry { number, time: last_time, event, could_be_forged: false })));
        }
        items.extend(self.file_end.map(Item::FileEdge));
        items
    }
}
