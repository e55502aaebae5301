//! The open log: appending, syncing, starting a new file, and removing old ones.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use crate::folder::{LogFile, draft_path, list_files, publish_draft};
use crate::frame::Frames;
use crate::head::Head;
use crate::index::{Source, Store, Walk};
use crate::keys::{PrivateKeys, PublicKeys};
use crate::reader::Reader;
use crate::record::{Event, Happening, Note};
use crate::recovery::resume;
use crate::statement::Statement;
use crate::verify::contains_head;
use crate::writer::{CurrentFile, Writer};

/// Half of the promised 100 ms, which leaves the other half to the disk.
const SYNC_DELAY: Duration = Duration::from_millis(50);
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);
/// Small enough to read at start-up, or for the newest page, in a few milliseconds.
const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_FILE_AGE: Duration = Duration::from_secs(24 * 3600);

pub struct Log {
    dir: PathBuf,
    /// Held while waiting for the disk, and always taken before `writer`. Appending never takes it.
    pub(crate) rollover: Mutex<Option<Rollover>>,
    writer: Mutex<Writer>,
    index: Arc<Store>,
    /// How many of the newest closed files the index may not cover yet.
    files_to_index: AtomicUsize,
}

/// A change of files that is under way. Records go to the draft already, and the next sync gives it its name.
pub(crate) struct Rollover {
    previous: Arc<File>,
    first_record: u64,
}

impl Log {
    pub fn open(dir: &Path, index_dir: &Path, keys: PublicKeys) -> io::Result<Arc<Self>> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        let resumption = resume(dir, &keys)?;
        let index = Store::new(index_dir);
        if resumption.head.count == 0 {
            // It would tell of a log that has been moved away.
            index.clear()?;
        }
        let file = if let Some(file) = resumption.file {
            CurrentFile::new(File::options().append(true).open(file.path)?, file.first)?
        } else {
            let file = CurrentFile::new(create_draft(dir)?, resumption.head.count + 1)?;
            publish_draft(dir, file.first)?;
            file
        };
        let mut writer = Writer::new(file, resumption.head, keys);
        for note in resumption.notes {
            writer.push_event(&Event::Note(note));
        }
        let log = Arc::new(Self {
            dir: dir.into(),
            rollover: Mutex::new(None),
            writer: Mutex::new(writer),
            index: Arc::new(index),
            files_to_index: AtomicUsize::new(0),
        });
        let weak = Arc::downgrade(&log);
        thread::Builder::new().name("audit".into()).spawn(move || keep_synced(&weak))?;
        Ok(log)
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Adds an event, which reaches the disk soon. It never fails, so a full disk stops no deny or lock.
    pub fn append(&self, event: &Event) {
        self.writer.lock().push_event(event);
    }

    /// Adds an intent and returns its number. Its request may be sent once `write_through` has succeeded.
    pub fn append_intent(&self, event: &Event) -> io::Result<u64> {
        let mut writer = self.writer.lock();
        if writer.write_failed {
            writer.write()?;
        }
        if writer.sync_failed {
            return Err(io::Error::other("the disk does not confirm writes"));
        }
        writer.push_event(event).ok_or_else(|| io::Error::other("the record cannot be stored"))
    }

    /// Hands everything up to this record to the kernel, where it outlasts a crash of the daemon.
    pub fn write_through(&self, number: u64) -> io::Result<()> {
        let mut writer = self.writer.lock();
        if writer.written >= number { Ok(()) } else { writer.write() }
    }

    /// Blocks until everything so far is on the disk, and returns the head there.
    pub fn sync(&self) -> io::Result<Head> {
        let mut rollover = self.rollover.lock();
        let mut writer = self.writer.lock();
        writer.write()?;
        let file = writer.file.handle.clone();
        let head = writer.head;
        let ended_blocks = std::mem::take(&mut writer.unsaved_blocks);
        drop(writer);

        let result = self.finish_rollover(&mut rollover).and_then(|()| file.sync_data());
        let mut writer = self.writer.lock();
        writer.sync_failed = result.is_err();
        result?;
        writer.synced = head;
        drop(writer);

        for block in &ended_blocks {
            self.index.save(block);
        }
        Ok(head)
    }

    pub fn head(&self) -> Head {
        self.writer.lock().head
    }

    pub fn synced_head(&self) -> Head {
        self.writer.lock().synced
    }

    /// Signs what has been logged so far, and returns a reader of just that. Fails while the vault is locked. Blocks.
    pub fn reader(&self) -> io::Result<Reader> {
        let mut rollover = self.rollover.lock();
        // Both writes may fail. On a full disk, what is there can still be read, though not through the index.
        let is_published = self.finish_rollover(&mut rollover).is_ok();
        let files = list_files(&self.dir)?;
        let mut writer = self.writer.lock();
        let keys = writer.signer.clone().ok_or_else(|| io::Error::other("the vault is locked"))?;
        if writer.has_records_to_sign() {
            writer.push_statement(Statement::Checkpoint);
        }
        if writer.write().is_err() || !is_published {
            return Reader::new(&self.dir, keys);
        }
        let mut unsaved = writer.unsaved_blocks.clone();
        unsaved.extend(writer.open_block());
        let store = Some(self.index.clone());
        let end = Some(writer.position());
        Ok(Reader::of(Source { files, keys, store, unsaved, end, checklist: Mutex::default() }))
    }

    /// Has a thread add to the index what it may lack, so that the next search need not. Call it now and then.
    pub fn update_index(self: &Arc<Self>) -> io::Result<()> {
        let closed_files = self.files_to_index.swap(0, Ordering::Relaxed);
        if closed_files == 0 {
            return Ok(());
        }
        let mut source = self.reader()?.source;
        source.files.drain(..source.files.len().saturating_sub(closed_files.saturating_add(1)));
        let log = self.clone();
        thread::Builder::new().name("audit-index".into()).spawn(move || {
            // A walk indexes whatever it passes. It holds the keys, so a lock ends it.
            let mut walk = Walk::new(&source);
            while log.writer.lock().signer.is_some() && walk.next(|_| false).is_some() {}
        })?;
        Ok(())
    }

    /// The head that the vault kept, if the log no longer holds it.
    pub fn lost(&self, kept: Option<Head>) -> io::Result<Option<Head>> {
        match kept {
            Some(head) if !contains_head(&self.dir, &head)? => Ok(Some(head)),
            _ => Ok(None),
        }
    }

    /// Starts signing, and puts a lost head on record.
    ///
    /// Append the `Unlocked` note first. It tells readers that this signature does not vouch for what came before it.
    pub fn unlock(&self, signer: Arc<PrivateKeys>, lost: Option<Head>) {
        let mut writer = self.writer.lock();
        writer.signer = Some(signer);
        if let Some(head) = lost {
            let note = Note::new(Happening::LogAltered, format!("the log no longer holds the head {head}"));
            writer.push_event(&Event::Note(note));
            writer.push_statement(Statement::Lost(head));
        } else {
            writer.push_statement(Statement::Checkpoint);
        }
        writer.start_block();
        self.files_to_index.store(usize::MAX, Ordering::Relaxed);
    }

    /// Signs what there is, and forgets the key.
    pub fn lock(&self) {
        let mut writer = self.writer.lock();
        writer.push_statement(Statement::Checkpoint);
        writer.end_block();
        writer.signer = None;
    }

    /// Removes the files whose last record is older than `keep`, once a signed statement says so. A file with a later
    /// record than `exported` stays.
    pub fn retain(&self, keep: Duration, exported: u64) -> io::Result<()> {
        // A quiet log would otherwise stay in one file, which could never go.
        self.roll_over_if(|writer| {
            let age = writer.file.created.elapsed().unwrap_or_default();
            writer.signer.is_some() && writer.file.has_requests && age > keep.min(MAX_FILE_AGE)
        })?;
        let files = list_files(&self.dir)?;
        let may_go = |[file, next]: &&[LogFile; 2]| next.first - 1 <= exported && is_older_than(file, keep);
        let expired = files.array_windows().take_while(may_go).count();
        if expired == 0 {
            return Ok(());
        }

        let pruned_up_to = Frames::open(&files[expired].path).map_err(io::Error::other)?.opening;
        self.record_pruning(pruned_up_to)?;
        self.sync()?;
        for file in &files[..expired] {
            fs::remove_file(&file.path)?;
        }
        self.index.keep_only(&files[expired..])
    }

    fn record_pruning(&self, up_to: Head) -> io::Result<()> {
        let mut writer = self.writer.lock();
        if writer.signer.is_none() {
            return Err(io::Error::other("the vault is locked"));
        }
        let note = Note::new(Happening::LogPruned, format!("removed the records up to {up_to}"));
        writer.push_event(&Event::Note(note));
        writer.push_statement(Statement::Pruned(up_to));
        Ok(())
    }

    /// One round of the syncing thread. Returns whether there is more to do without a new event.
    fn maintain(&self) -> bool {
        let mut writer = self.writer.lock();
        if writer.has_records_to_sign() && writer.signed_at.elapsed() >= CHECKPOINT_INTERVAL {
            writer.push_statement(Statement::Checkpoint);
        }
        if writer.dropped > 0 && !writer.write_failed {
            let detail = format!("{} records were lost while the disk took none", writer.dropped);
            writer.dropped = 0;
            writer.push_event(&Event::Note(Note::new(Happening::LogRepaired, detail)));
        }
        if writer.synced == writer.head {
            if writer.has_records_to_sign() {
                return true;
            }
            writer.idle_syncer = Some(thread::current());
            return false;
        }
        drop(writer);

        let result = self.sync().and_then(|_| self.roll_over_if(|writer| writer.file.bytes >= MAX_FILE_BYTES));
        if let Err(error) = result {
            tracing::debug!("cannot write the audit log: {error}");
        }
        true
    }

    fn roll_over_if(&self, is_due: impl FnOnce(&Writer) -> bool) -> io::Result<()> {
        let mut rollover = self.rollover.lock();
        if rollover.is_some() || !is_due(&self.writer.lock()) {
            return Ok(());
        }
        *rollover = Some(self.start_rollover()?);
        drop(rollover);
        self.sync()?;
        self.files_to_index.update(Ordering::Relaxed, Ordering::Relaxed, |files| files.saturating_add(1));
        Ok(())
    }

    pub(crate) fn start_rollover(&self) -> io::Result<Rollover> {
        let draft = create_draft(&self.dir)?;
        let mut writer = self.writer.lock();
        let previous = writer.switch_to(draft)?;
        Ok(Rollover { previous, first_record: writer.head.count })
    }

    fn finish_rollover(&self, rollover: &mut Option<Rollover>) -> io::Result<()> {
        if let Some(Rollover { previous, first_record }) = rollover {
            previous.sync_data()?;
            publish_draft(&self.dir, *first_record)?;
        }
        *rollover = None;
        Ok(())
    }
}

fn create_draft(dir: &Path) -> io::Result<File> {
    let path = draft_path(dir);
    // A rollover that failed may have left an empty one.
    let _ = fs::remove_file(&path);
    File::options().append(true).create_new(true).mode(0o600).open(path)
}

fn is_older_than(file: &LogFile, age: Duration) -> bool {
    let modified = fs::metadata(&file.path).and_then(|metadata| metadata.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed > age))
}

fn keep_synced(log: &Weak<Log>) {
    loop {
        thread::sleep(SYNC_DELAY);
        let Some(log) = log.upgrade() else { return };
        let has_more_work = log.maintain();
        // A parked thread must not keep the log alive.
        drop(log);
        if !has_more_work {
            thread::park();
        }
    }
}
