//! The log's bytes: records that each end in a hash, which links it to the one before.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use crate::head::{HEAD_BYTES, Head, LINK_BYTES, Position};
use crate::keys::PublicKeys;

const MAGIC: &[u8; 12] = b"garita-audit";
const FORMAT_VERSION: u32 = 1;
const HEADER_BYTES: usize = 8;
pub(crate) const MAX_BODY_BYTES: usize = (1 << 24) - 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    /// Opens a file: the format's version, the head before it, and the public keys.
    Start = 1,
    /// An encapsulated HPKE key for the events that follow.
    Segment = 2,
    Event = 3,
    Statement = 4,
}

/// Appends a record whose body `write_body` writes, and moves `head` past it.
pub(crate) fn push_record(head: &mut Head, out: &mut Vec<u8>, kind: Kind, write_body: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend([0; HEADER_BYTES]);
    write_body(out);
    let header = encode_header(kind, out.len() - start - HEADER_BYTES);
    out[start..start + HEADER_BYTES].copy_from_slice(&header);
    *head = head.after(&out[start..]);
    out.extend(head.link);
}

/// Appends the record that opens a file.
pub(crate) fn push_start(head: &mut Head, out: &mut Vec<u8>, keys: &PublicKeys) {
    let body = [MAGIC, &FORMAT_VERSION.to_be_bytes()[..], &head.to_bytes(), &keys.to_bytes()].concat();
    push_record(head, out, Kind::Start, |out| out.extend(body));
}

/// The kind and length are followed by their complement, which tells a damaged length from a record that a crash cut.
fn encode_header(kind: Kind, body_length: usize) -> [u8; HEADER_BYTES] {
    let word = (kind as u32) << 24 | body_length as u32;
    (u64::from(word) << 32 | u64::from(!word)).to_be_bytes()
}

fn decode_header(header: [u8; HEADER_BYTES]) -> Option<(Kind, usize)> {
    let kinds = [Kind::Start, Kind::Segment, Kind::Event, Kind::Statement];
    let kind = kinds.into_iter().find(|kind| *kind as u8 == header[0])?;
    let body_length = u32::from_be_bytes([0, header[1], header[2], header[3]]) as usize;
    (encode_header(kind, body_length) == header).then_some((kind, body_length))
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Damage {
    #[error("it is cut short")]
    Torn,
    #[error("{0}")]
    Altered(&'static str),
    #[error("it has format {0}, and this Garita reads only format {FORMAT_VERSION}")]
    Newer(u32),
    #[error("it cannot be read: {0}")]
    Unreadable(io::Error),
}

impl From<io::Error> for Damage {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::Torn } else { Self::Unreadable(error) }
    }
}

pub(crate) struct Frame<'a> {
    pub kind: Kind,
    pub body: &'a [u8],
    pub before: Head,
    pub after: Head,
}

/// Reads one file, and checks each link as it goes.
pub(crate) struct Frames {
    input: BufReader<File>,
    record: Vec<u8>,
    /// Where the chain stood before this file.
    pub opening: Head,
    pub keys: PublicKeys,
    pub head: Head,
    /// How many bytes are known to be good.
    pub offset: u64,
    end_offset: u64,
}

impl Frames {
    pub fn open(path: &Path) -> Result<Self, Damage> {
        let mut input = BufReader::with_capacity(64 << 10, File::open(path)?);
        let mut record = Vec::new();
        let not_a_start = || Damage::Altered("it does not open a log file");
        if read_record(&mut input, &mut record)?.ok_or(Damage::Torn)? != Kind::Start {
            return Err(not_a_start());
        }
        let rest = body_of(&record).strip_prefix(MAGIC).ok_or_else(not_a_start)?;
        let (version, rest) = rest.split_first_chunk().ok_or_else(not_a_start)?;
        let (opening, keys) = rest.split_at_checked(HEAD_BYTES).ok_or_else(not_a_start)?;
        let opening = Head::from_bytes(opening).ok_or_else(not_a_start)?;
        // The link comes first, so that a damaged version is not taken for a newer one.
        let head = check_link(&opening, &record)?;
        let version = u32::from_be_bytes(*version);
        if version != FORMAT_VERSION {
            return Err(Damage::Newer(version));
        }
        let keys = PublicKeys::from_bytes(keys).ok_or_else(not_a_start)?;
        Ok(Self { offset: record.len() as u64, end_offset: u64::MAX, input, record, opening, keys, head })
    }

    /// Reads only from `start` up to an offset. From the offset 0, the chain starts where the file says.
    pub fn open_part(path: &Path, start: Position, end_offset: u64) -> Result<Self, Damage> {
        let mut frames = Self { end_offset, ..Self::open(path)? };
        if start.offset > 0 {
            frames.input.seek(SeekFrom::Start(start.offset))?;
            frames.offset = start.offset;
            frames.head = start.head;
        }
        Ok(frames)
    }

    pub fn next(&mut self) -> Result<Option<Frame<'_>>, Damage> {
        if self.offset >= self.end_offset {
            return Ok(None);
        }
        let Some(kind) = read_record(&mut self.input, &mut self.record)? else { return Ok(None) };
        let before = self.head;
        self.head = check_link(&before, &self.record)?;
        self.offset += self.record.len() as u64;
        Ok(Some(Frame { kind, body: body_of(&self.record), before, after: self.head }))
    }

    /// Reads on as far as the file is good.
    pub fn skip_to_end(&mut self) -> Result<(), Damage> {
        while self.next()?.is_some() {}
        Ok(())
    }
}

fn body_of(record: &[u8]) -> &[u8] {
    &record[HEADER_BYTES..record.len() - LINK_BYTES]
}

/// Returns the head after the record, if the record follows `before`.
fn check_link(before: &Head, record: &[u8]) -> Result<Head, Damage> {
    let (header_and_body, link) = record.split_at(record.len() - LINK_BYTES);
    let after = before.after(header_and_body);
    if after.link != link {
        return Err(Damage::Altered("its hash does not follow the chain"));
    }
    Ok(after)
}

/// Reads the next record into `record`, unless the file has ended.
fn read_record(input: &mut BufReader<File>, record: &mut Vec<u8>) -> Result<Option<Kind>, Damage> {
    if input.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut header = [0; HEADER_BYTES];
    input.read_exact(&mut header)?;
    // After a power cut some file systems fill the unwritten end with zeros.
    if header == [0; HEADER_BYTES] && input.bytes().all(|byte| matches!(byte, Ok(0))) {
        return Err(Damage::Torn);
    }
    let (kind, body_length) = decode_header(header).ok_or(Damage::Altered("its header is damaged"))?;
    record.clear();
    record.extend(header);
    record.resize(HEADER_BYTES + body_length + LINK_BYTES, 0);
    input.read_exact(&mut record[HEADER_BYTES..])?;
    Ok(Some(kind))
}
