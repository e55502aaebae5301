//! Splits a part of a file into segments, and decrypts each: the events that share one key, and what follows them.

use std::fmt;

use crate::folder::LogFile;
use crate::frame::{Damage, Frames, Kind};
use crate::head::{Head, Position};
use crate::keys::PrivateKeys;
use crate::record::{Entry, Event, Happening, Note, Timed};
use crate::statement::Statement;

/// What a reader meets along the chain.
#[expect(clippy::large_enum_variant, reason = "nearly every item is an entry")]
pub(crate) enum Item {
    Entry(Entry),
    /// A statement with a good signature.
    Signed(Statement),
    Break(BadRecord),
}

#[derive(Default)]
pub(crate) struct Segment {
    /// The head before the segment's key, to which that key is bound.
    before: Head,
    key: Vec<u8>,
    events: Vec<SealedEvent>,
    /// The statement after the last event, with the head before it.
    statement: Option<(Head, Vec<u8>)>,
    /// The record after these, where the file cannot be read on.
    bad_record: Option<BadRecord>,
}

struct SealedEvent {
    head: Head,
    ciphertext: Vec<u8>,
}

pub(crate) struct BadRecord {
    number: u64,
    problem: String,
    /// That of the event before it, if one is at hand.
    time: u64,
}

/// Oldest first.
pub(crate) struct Segments {
    frames: Option<Frames>,
    current: Option<Segment>,
}

impl Segments {
    pub fn of(file: &LogFile, start: Position, end_offset: u64) -> Self {
        match Frames::open_part(&file.path, start, end_offset) {
            Ok(frames) => Self { frames: Some(frames), current: Some(Segment::default()) },
            Err(damage) => {
                let bad_record = Some(BadRecord::new(file.first, damage));
                Self { frames: None, current: Some(Segment { bad_record, ..Segment::default() }) }
            }
        }
    }

    /// How far the chain has been followed.
    pub fn head(&self) -> Option<Head> {
        self.frames.as_ref().map(|frames| frames.head)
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
                Ok(None) | Err(Damage::Torn) => return Some(segment),
                Err(damage) => {
                    segment.bad_record = Some(BadRecord::new(frames.head.count + 1, damage));
                    return Some(segment);
                }
            };
            match frame.kind {
                Kind::Event => {
                    segment.events.push(SealedEvent { head: frame.after, ciphertext: frame.body.to_vec() });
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
    pub fn open(self, keys: &PrivateKeys) -> Vec<Item> {
        let mut items = Vec::with_capacity(self.events.len() + 2);
        let mut opener = keys.open_segment(&self.key, &self.before);
        let mut bad_record = self.bad_record;
        let mut last_time = 0;
        for SealedEvent { head, ciphertext } in self.events {
            let plain = opener.as_mut().and_then(|opener| opener.open(&ciphertext, &[]).ok());
            let Some((time, mut event)) = plain.and_then(|plain| serde_json::from_slice::<Timed>(&plain).ok()) else {
                bad_record = Some(BadRecord::new(head.count, "it cannot be decrypted"));
                break;
            };
            if let Event::Request(request) = &mut event {
                request.restore_sentence();
            }
            last_time = time;
            items.push(Item::Entry(Entry { head, time, event, could_be_forged: false }));
        }

        if let Some((before, body)) = &self.statement
            && let Some(statement) = Statement::verify(body, before, &keys.public())
        {
            items.push(Item::Signed(statement));
        }
        if let Some(bad_record) = bad_record {
            items.push(Item::Break(BadRecord { time: last_time, ..bad_record }));
        }
        items
    }
}

impl BadRecord {
    fn new(number: u64, problem: impl ToString) -> Self {
        Self { number, problem: problem.to_string(), time: 0 }
    }

    /// A note that stands in the record's place.
    pub fn into_entry(self) -> Entry {
        let event = Event::Note(Note::new(Happening::LogAltered, self.to_string()));
        Entry { head: Head { count: self.number, ..Head::default() }, time: self.time, event, could_be_forged: false }
    }
}

impl fmt::Display for BadRecord {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "record {} is bad: {}", self.number, self.problem)
    }
}
