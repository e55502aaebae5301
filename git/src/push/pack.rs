//! Takes the commits and tags out of a pack, or out of its start, within fixed limits on work and memory.
//!
//! gix-pack does not serve here: it reads only whole packs, and inflates each file into memory in order to pass it.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use flate2::{Decompress, FlushDecompress, Status};

use super::entry::{Base, EntryKind, apply_delta, read_header};
use super::objects::{HashKind, Id, MAX_OBJECT_BYTES, RawObject};

const MAX_INFLATED_BYTES: usize = 64 << 20;
const MAX_KEPT_BYTES: usize = 16 << 20;
/// Counted for each entry against both limits, so that empty entries are not free.
const ENTRY_COST: usize = 512;

pub(super) struct Pack {
    hash: HashKind,
    objects: HashMap<Base, Rc<RawObject>>,
    /// The deltas whose base has not been seen.
    waiting: HashMap<Base, Vec<Delta>>,
    room: usize,
    /// Every entry was read, and none was left out for its size.
    pub is_whole: bool,
}

struct Delta {
    offset: usize,
    instructions: Vec<u8>,
}

struct Inflater {
    state: Decompress,
    buffer: Vec<u8>,
    budget: usize,
}

impl Pack {
    pub fn read(bytes: &[u8], hash: HashKind) -> Self {
        let mut pack =
            Self { hash, objects: HashMap::new(), waiting: HashMap::new(), room: MAX_KEPT_BYTES, is_whole: true };
        if pack.read_entries(bytes).is_none() {
            pack.is_whole = false;
        }
        pack
    }

    pub fn get(&self, id: &str) -> Option<&RawObject> {
        self.objects.get(&Base::Id(id.into())).map(Rc::as_ref)
    }

    /// A thin pack has deltas against objects that only the server is expected to have. These are their ids.
    pub fn missing_bases(&self) -> Vec<Id> {
        let ids = self.waiting.keys().filter_map(|base| match base {
            Base::Id(id) => Some(id.clone()),
            Base::Offset(_) => None,
        });
        ids.collect()
    }

    /// Applies the deltas that wait for this object, which does not become part of the pack.
    pub fn supply_base(&mut self, base: RawObject) {
        let name = Base::Id(base.id(self.hash));
        if self.resolve(vec![(name, Rc::new(base))]).is_none() {
            self.is_whole = false;
        }
    }

    fn read_entries(&mut self, bytes: &[u8]) -> Option<()> {
        let (count, mut rest) = bytes.strip_prefix(b"PACK\0\0\0\x02")?.split_first_chunk()?;
        let mut inflater = Inflater::new();
        let mut trees_and_blobs = HashSet::new();
        for _ in 0..u32::from_be_bytes(*count) {
            let offset = bytes.len() - rest.len();
            let header = read_header(&mut rest, offset, self.hash)?;
            let is_tree_or_blob = match &header.kind {
                EntryKind::TreeOrBlob => true,
                EntryKind::Delta(Base::Offset(base)) => trees_and_blobs.contains(base),
                EntryKind::Whole(_) | EntryKind::Delta(Base::Id(_)) => false,
            };
            if is_tree_or_blob || header.size > MAX_OBJECT_BYTES as u64 {
                inflater.inflate(&mut rest, header.size, |_| {})?;
                trees_and_blobs.insert(offset);
                self.is_whole &= !matches!(header.kind, EntryKind::Whole(_));
                continue;
            }

            let mut data = Vec::new();
            inflater.inflate(&mut rest, header.size, |piece| data.extend_from_slice(piece))?;
            let names = match header.kind {
                EntryKind::Whole(kind) => self.keep(offset, RawObject { kind, bytes: data })?,
                EntryKind::Delta(base) => self.add_delta(base, Delta { offset, instructions: data })?,
                EntryKind::TreeOrBlob => continue,
            };
            self.resolve(names)?;
        }
        Some(())
    }

    /// Gives the object under each name by which a delta may refer to it.
    fn keep(&mut self, offset: usize, object: RawObject) -> Option<Vec<(Base, Rc<RawObject>)>> {
        self.take_room(object.bytes.len())?;
        let id = object.id(self.hash);
        let object = Rc::new(object);
        let names = vec![(Base::Offset(offset), object.clone()), (Base::Id(id), object)];
        self.objects.extend(names.clone());
        Some(names)
    }

    /// Gives the delta's base, if that is known already.
    fn add_delta(&mut self, base: Base, delta: Delta) -> Option<Vec<(Base, Rc<RawObject>)>> {
        self.take_room(delta.instructions.len())?;
        self.waiting.entry(base.clone()).or_default().push(delta);
        Some(self.objects.get(&base).map(|object| (base, object.clone())).into_iter().collect())
    }

    /// Applies the deltas that wait for these bases, then those that wait for the results, and so on.
    fn resolve(&mut self, mut bases: Vec<(Base, Rc<RawObject>)>) -> Option<()> {
        while let Some((name, base)) = bases.pop() {
            for delta in self.waiting.remove(&name).unwrap_or_default() {
                let Some(bytes) = apply_delta(&base.bytes, &delta.instructions) else {
                    // A bad delta ends the reading, since it may have cost work without taking any room.
                    self.room = 0;
                    self.waiting.clear();
                    return None;
                };
                bases.extend(self.keep(delta.offset, RawObject { kind: base.kind, bytes })?);
            }
        }
        Some(())
    }

    fn take_room(&mut self, bytes: usize) -> Option<()> {
        self.room = self.room.checked_sub(bytes + ENTRY_COST)?;
        Some(())
    }
}

impl Inflater {
    fn new() -> Self {
        Self { state: Decompress::new(true), buffer: vec![0; 32 << 10], budget: MAX_INFLATED_BYTES }
    }

    /// Takes one zlib stream from the input. It must inflate to exactly `size` bytes.
    fn inflate(&mut self, input: &mut &[u8], size: u64, mut take: impl FnMut(&[u8])) -> Option<()> {
        self.budget = self.budget.checked_sub(usize::try_from(size).ok()?)?.checked_sub(ENTRY_COST)?;
        self.state.reset(true);
        loop {
            let read_before = self.state.total_in();
            let written_before = self.state.total_out();
            let status = self.state.decompress(input, &mut self.buffer, FlushDecompress::None).ok()?;
            let read = (self.state.total_in() - read_before) as usize;
            let written = (self.state.total_out() - written_before) as usize;
            if self.state.total_out() > size {
                return None;
            }
            *input = &input[read..];
            take(&self.buffer[..written]);
            if status == Status::StreamEnd {
                return (self.state.total_out() == size).then_some(());
            }
            if read == 0 && written == 0 {
                return None;
            }
        }
    }
}
