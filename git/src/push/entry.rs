//! The encoding of a pack's entries and deltas, as gitformat-pack(5) gives it. Bad or cut input gives `None`.

use super::objects::{HashKind, Id, MAX_OBJECT_BYTES};
use crate::object::ObjectKind;

pub(super) struct Header {
    pub kind: EntryKind,
    /// Of the data that follows, once that is inflated.
    pub size: u64,
}

pub(super) enum EntryKind {
    Whole(ObjectKind),
    Delta(Base),
    TreeOrBlob,
}

/// The object that a delta changes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Base {
    /// From the start of the pack.
    Offset(usize),
    Id(Id),
}

/// Reads the header of the entry that begins at `offset` in its pack.
pub(super) fn read_header(input: &mut &[u8], offset: usize, hash: HashKind) -> Option<Header> {
    let first = *input.split_off_first()?;
    let mut size = u64::from(first & 0x0f);
    if first & 0x80 != 0 {
        size |= read_size(input)?.checked_mul(16)?;
    }
    let kind = match (first >> 4) & 7 {
        1 => EntryKind::Whole(ObjectKind::Commit),
        2 | 3 => EntryKind::TreeOrBlob,
        4 => EntryKind::Whole(ObjectKind::Tag),
        6 => EntryKind::Delta(Base::Offset(offset.checked_sub(read_distance(input)?)?)),
        7 => EntryKind::Delta(Base::Id(hex::encode(input.split_off(..hash.length())?))),
        _ => return None,
    };
    Some(Header { kind, size })
}

pub(super) fn apply_delta(base: &[u8], mut delta: &[u8]) -> Option<Vec<u8>> {
    let base_size = read_size(&mut delta)?;
    let size = usize::try_from(read_size(&mut delta)?).ok()?;
    if base_size != base.len() as u64 || size > MAX_OBJECT_BYTES {
        return None;
    }
    let mut result = Vec::new();
    while let Some(&instruction) = delta.split_off_first() {
        let piece = match instruction {
            0 => return None,
            1..0x80 => delta.split_off(..usize::from(instruction))?,
            _ => {
                let start = read_marked_bytes(&mut delta, instruction & 0x0f)?;
                let length = match read_marked_bytes(&mut delta, (instruction >> 4) & 7)? {
                    0 => 0x10000,
                    length => length,
                };
                base.get(start..)?.get(..length)?
            }
        };
        if result.len() + piece.len() > size {
            return None;
        }
        result.extend_from_slice(piece);
    }
    (result.len() == size).then_some(result)
}

/// Seven bits to a byte, the lowest first.
fn read_size(input: &mut &[u8]) -> Option<u64> {
    let mut size = 0;
    for shift in (0..63).step_by(7) {
        let byte = *input.split_off_first()?;
        size |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(size);
        }
    }
    None
}

/// Seven bits to a byte, the highest first, with one added at each further byte.
fn read_distance(input: &mut &[u8]) -> Option<usize> {
    let mut distance = 0usize;
    loop {
        let byte = *input.split_off_first()?;
        distance |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(distance);
        }
        distance = distance.checked_add(1)?.checked_mul(0x80)?;
    }
}

/// A number of up to four bytes, the lowest first, of which only those with a bit in `present` are written.
fn read_marked_bytes(input: &mut &[u8], present: u8) -> Option<usize> {
    let mut number = 0;
    for index in 0..4 {
        if present & (1 << index) != 0 {
            number |= usize::from(*input.split_off_first()?) << (8 * index);
        }
    }
    Some(number)
}
