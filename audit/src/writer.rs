//! The end of the chain, in memory. Every request takes the lock around it, so nothing here waits for a sync.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::thread::Thread;
use std::time::{Instant, SystemTime};

use hpke::Serializable;

use crate::frame::{Kind, MAX_BODY_BYTES, push_record, push_start};
use crate::head::{Head, Position};
use crate::index::{LiveIndex, SealedSpan};
use crate::keys::{PrivateKeys, PublicKeys, Sealer};
use crate::record::Event;
use crate::statement::Statement;

/// A segment's key lives no longer than this, or the next checkpoint, so memory gives away little of the log.
const EVENTS_PER_SEGMENT: u32 = 4096;
/// While the disk takes nothing, this much waits in memory and the rest is only counted.
const BACKLOG_BYTES: usize = 1 << 20;
const TAG_BYTES: usize = 16;

pub(crate) struct Writer {
    keys: PublicKeys,
    pub file: CurrentFile,
    /// Records gather here, so that many requests share one write.
    unwritten: Vec<u8>,
    pub head: Head,
    /// The number of the last record that the kernel has.
    pub written: u64,
    pub synced: Head,
    segment: Option<OpenSegment>,
    /// Present while the vault is unlocked.
    pub signer: Option<Arc<PrivateKeys>>,
    /// Present while the vault is unlocked too.
    index: Option<LiveIndex>,
    /// The summaries of the blocks that have ended. Each goes into the index's files once its records are synced.
    pub unsaved_blocks: Vec<SealedSpan>,
    /// The number of the last statement.
    signed: u64,
    pub signed_at: Instant,
    pub write_failed: bool,
    pub sync_failed: bool,
    /// How many events did not fit into the backlog.
    pub dropped: u64,
    /// The thread that syncs, while it is parked for want of work.
    pub idle_syncer: Option<Thread>,
}

pub(crate) struct CurrentFile {
    pub handle: Arc<File>,
    /// The number of its first record.
    pub first: u64,
    pub bytes: u64,
    pub created: SystemTime,
    pub has_requests: bool,
}

struct OpenSegment {
    sealer: Sealer,
    events: u32,
}

impl CurrentFile {
    pub fn new(file: File, first: u64) -> io::Result<Self> {
        let metadata = file.metadata()?;
        Ok(Self {
            handle: Arc::new(file),
            first,
            bytes: metadata.len(),
            created: metadata.created().unwrap_or_else(|_| SystemTime::now()),
            has_requests: metadata.len() > 0,
        })
    }
}

impl Writer {
    /// Continues the chain from `head`, in a file that ends there or is empty.
    pub fn new(file: CurrentFile, head: Head, keys: PublicKeys) -> Self {
        let mut writer = Self {
            keys,
            file,
            unwritten: Vec::new(),
            head,
            written: head.count,
            synced: Head::default(),
            segment: None,
            signer: None,
            index: None,
            unsaved_blocks: Vec::new(),
            signed: 0,
            signed_at: Instant::now(),
            write_failed: false,
            sync_failed: false,
            dropped: 0,
            idle_syncer: None,
        };
        if writer.file.bytes == 0 {
            push_start(&mut writer.head, &mut writer.unwritten, &keys);
        }
        writer
    }

    /// Returns the event's number, unless it had to be dropped.
    pub fn push_event(&mut self, event: &Event) -> Option<u64> {
        self.wake_syncer();
        self.file.has_requests |= matches!(event, Event::Request(_));
        if self.write_failed && self.unwritten.len() > BACKLOG_BYTES {
            self.dropped += 1;
            return None;
        }
        if self.segment.as_ref().is_none_or(|segment| segment.events >= EVENTS_PER_SEGMENT) {
            self.start_segment()?;
        }
        let segment = self.segment.as_mut()?;
        segment.events += 1;
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        push_record(&mut self.head, &mut self.unwritten, Kind::Event, |out| {
            seal_event(time, event, &mut segment.sealer, out);
        });
        if let Some(index) = &mut self.index {
            index.add_event(self.head.count, time, event);
        }
        Some(self.head.count)
    }

    fn start_segment(&mut self) -> Option<()> {
        let (key, sealer) = self.keys.start_segment(&self.head)?;
        if self.index.as_ref().is_some_and(|index| index.is_full(self.position())) {
            self.end_block();
            self.start_block();
        }
        if let Some(index) = &mut self.index {
            index.add_segment();
        }
        push_record(&mut self.head, &mut self.unwritten, Kind::Segment, |out| out.extend(key));
        self.segment = Some(OpenSegment { sealer, events: 0 });
        Some(())
    }

    /// Starts to summarise what is written, if the vault is unlocked. No segment may go on past this point.
    pub fn start_block(&mut self) {
        self.index = self.signer.clone().map(|keys| LiveIndex::new(keys, self.file.first, self.position()));
    }

    pub fn end_block(&mut self) {
        self.unsaved_blocks.extend(self.open_block());
        self.index = None;
    }

    /// The summary of the block that is being written, as far as it goes.
    pub fn open_block(&self) -> Option<SealedSpan> {
        self.index.as_ref()?.seal(self.position())
    }

    pub fn position(&self) -> Position {
        Position { offset: self.file.bytes + self.unwritten.len() as u64, head: self.head }
    }

    /// Does nothing while the vault is locked.
    pub fn push_statement(&mut self, statement: Statement) {
        let Some(signer) = &self.signer else { return };
        let body = statement.sign(&self.head, signer);
        push_record(&mut self.head, &mut self.unwritten, Kind::Statement, |out| out.extend(body));
        if let Statement::Pruned(head) = statement
            && let Some(index) = &mut self.index
        {
            index.add_pruning(head.count);
        }
        self.signed = self.head.count;
        self.signed_at = Instant::now();
        self.segment = None;
        self.wake_syncer();
    }

    pub fn has_records_to_sign(&self) -> bool {
        self.signer.is_some() && self.signed < self.head.count
    }

    /// Ends the current file and goes on in an empty one. Returns the file that has ended.
    pub fn switch_to(&mut self, file: File) -> io::Result<Arc<File>> {
        let file = CurrentFile::new(file, self.head.count + 1)?;
        self.write()?;
        self.end_block();
        let previous = std::mem::replace(&mut self.file, file);
        self.segment = None;
        self.start_block();
        push_start(&mut self.head, &mut self.unwritten, &self.keys);
        self.wake_syncer();
        Ok(previous.handle)
    }

    /// Hands every record to the kernel. What a failure leaves stays for the next try, so the chain has no hole.
    pub fn write(&mut self) -> io::Result<()> {
        self.write_failed = true;
        while !self.unwritten.is_empty() {
            match self.file.handle.write(&self.unwritten) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(length) => {
                    self.unwritten.drain(..length);
                    self.file.bytes += length as u64;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        self.write_failed = false;
        self.written = self.head.count;
        Ok(())
    }

    fn wake_syncer(&mut self) {
        if let Some(syncer) = self.idle_syncer.take() {
            syncer.unpark();
        }
    }
}

impl Drop for Writer {
    /// The thread ends when it wakes and finds the log gone.
    fn drop(&mut self) {
        self.wake_syncer();
    }
}

/// Appends the time and the event as JSON, and encrypts them where they are.
fn seal_event(time: u64, event: &Event, sealer: &mut Sealer, out: &mut Vec<u8>) {
    let start = out.len();
    serde_json::to_writer(&mut *out, &(time, event)).expect("an event is plain data");
    let plain = &mut out[start..];
    assert!(plain.len() + TAG_BYTES < MAX_BODY_BYTES, "the limits on a request's head keep its record far smaller");
    let tag = sealer.seal_inout_detached(plain.into(), &[]).expect("a segment is short");
    out.extend(tag.to_bytes());
}
