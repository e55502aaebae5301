mod search;

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use crate::folder::{draft_path, list_files};
use crate::frame::{Frames, Kind, push_record, push_start};
use crate::*;

struct Rig {
    dir: TempDir,
    index: TempDir,
    keys: Arc<PrivateKeys>,
}

impl Rig {
    fn new() -> Self {
        let keys = PrivateKeys::from_seed(&PrivateKeys::generate_seed()).unwrap();
        Self { dir: tempfile::tempdir().unwrap(), index: tempfile::tempdir().unwrap(), keys: Arc::new(keys) }
    }

    fn path(&self) -> &Path {
        self.dir.path()
    }

    fn open(&self) -> Arc<Log> {
        Log::open(self.path(), self.index.path(), self.keys.public()).unwrap()
    }

    /// Three answered requests in a signed log that is closed again, with its file and head.
    fn filled(&self) -> (PathBuf, Head) {
        let log = self.open();
        log.unlock(self.keys.clone(), None);
        for index in 0..3 {
            add_response(&log, add_request(&log, &format!("GET /{index}")));
        }
        log.lock();
        let head = log.sync().unwrap();
        (list_files(self.path()).unwrap().remove(0).path, head)
    }

    /// Starts the log and unlocks it, with the notes that the daemon writes.
    fn start_unlocked(&self) -> Arc<Log> {
        let log = self.open();
        add_note(&log, Happening::DaemonStarted);
        self.unlock(&log);
        log
    }

    fn unlock(&self, log: &Log) {
        add_note(log, Happening::Unlocked);
        log.unlock(self.keys.clone(), None);
    }

    fn reader(&self) -> Reader {
        Reader::new(self.path(), self.keys.clone()).unwrap()
    }
}

fn add_request(log: &Log, action: &str) -> u64 {
    log.append_intent(&Event::Request(Request { action: action.into(), ..Request::default() })).unwrap()
}

fn add_response(log: &Log, request: u64) {
    log.append(&Event::Response(Response {
        request,
        result: Outcome::Number(200),
        unsent: false,
        body_sha256: None,
        message: None,
    }));
}

fn add_note(log: &Log, happening: Happening) {
    log.append(&Event::Note(Note::new(happening, "")));
}

/// The actions of the rows that could have been forged. Both directions of reading must agree on them.
fn doubted_actions(reader: &Reader) -> Vec<String> {
    let action_if_doubted = |row: ActivityRow| row.could_be_forged.then_some(row.action);
    let forwards: Vec<String> = reader.activity().filter_map(action_if_doubted).collect();
    let mut backwards: Vec<String> = reader.activity_newest_first().filter_map(action_if_doubted).collect();
    backwards.reverse();
    assert_eq!(forwards, backwards);
    forwards
}

/// A copy of the folder as a crash would leave it, in the middle of a rollover with a request on each side.
fn crashed_during_rollover() -> Rig {
    let running = Rig::new();
    let log = running.start_unlocked();
    add_request(&log, "GET /before");
    let mut syncing = log.rollover.lock();
    *syncing = Some(log.start_rollover().unwrap());
    // The lock that a sync holds is held here, and requests go on all the same.
    log.write_through(add_request(&log, "GET /during")).unwrap();

    let crashed =
        Rig { dir: tempfile::tempdir().unwrap(), index: tempfile::tempdir().unwrap(), keys: running.keys.clone() };
    for entry in fs::read_dir(running.path()).unwrap() {
        let entry = entry.unwrap();
        fs::copy(entry.path(), crashed.path().join(entry.file_name())).unwrap();
    }
    crashed
}

fn record_ends(path: &Path) -> Vec<usize> {
    let mut frames = Frames::open(path).unwrap();
    let mut ends = vec![0, frames.offset as usize];
    while frames.next().unwrap().is_some() {
        ends.push(frames.offset as usize);
    }
    ends
}

#[test]
fn every_flipped_bit_fails_verification() {
    let rig = Rig::new();
    let (file, head) = rig.filled();
    let whole = fs::read(&file).unwrap();
    assert!(verify(rig.path(), Some(head)).unwrap().anchored);
    for bit in 0..whole.len() * 8 {
        let mut bytes = whole.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        fs::File::options().write(true).open(&file).unwrap().write_all_at(&bytes, 0).unwrap();
        assert!(verify(rig.path(), Some(head)).is_err(), "bit {bit}");
    }
}

#[test]
fn every_removed_swapped_or_cut_record_fails_verification() {
    let rig = Rig::new();
    let (file, head) = rig.filled();
    let whole = fs::read(&file).unwrap();
    let ends = record_ends(&file);
    let records: Vec<&[u8]> = ends.windows(2).map(|pair| &whole[pair[0]..pair[1]]).collect();
    for at in 0..records.len() {
        let mut removed = records.clone();
        removed.remove(at);
        let mut swapped = records.clone();
        swapped.swap(at, (at + 1) % records.len());
        for bytes in [removed.concat(), swapped.concat(), records[..at].concat(), whole[..ends[at] + 9].to_vec()] {
            fs::write(&file, bytes).unwrap();
            assert!(verify(rig.path(), Some(head)).is_err(), "record {at}");
        }
    }
}

#[test]
fn a_rewrite_with_fresh_hashes_fails_at_the_next_signature() {
    let rig = Rig::new();
    let (file, _) = rig.filled();
    let mut frames = Frames::open(&file).unwrap();
    let mut head = Head::default();
    let mut forged = Vec::new();
    push_start(&mut head, &mut forged, &rig.keys.public());
    while let Some(frame) = frames.next().unwrap() {
        if frame.after.count != 5 {
            push_record(&mut head, &mut forged, frame.kind, |out| out.extend(frame.body));
        }
    }
    fs::write(&file, forged).unwrap();
    assert!(verify(rig.path(), None).unwrap_err().problem.contains("signature"));
}

#[test]
fn a_cut_tail_is_found_at_the_next_unlock_and_stays_on_record() {
    let rig = Rig::new();
    let (file, kept) = rig.filled();
    fs::write(&file, &fs::read(&file).unwrap()[..record_ends(&file)[4]]).unwrap();
    assert!(!verify(rig.path(), None).unwrap().anchored);
    let log = rig.open();
    let lost = log.lost(Some(kept)).unwrap();
    assert_eq!(lost, Some(kept));
    log.unlock(rig.keys.clone(), lost);
    let seen = log.sync().unwrap();
    assert!(verify(rig.path(), None).unwrap_err().problem.contains("cut or rewritten"));
    assert!(verify(rig.path(), Some(seen)).unwrap().known_loss.is_some());
}

#[test]
fn a_file_that_cannot_be_read_is_not_taken_for_a_cut_log_but_a_missing_one_is() {
    let rig = Rig::new();
    let (file, kept) = rig.filled();
    let log = rig.open();
    assert_eq!(log.lost(Some(kept)).unwrap(), None);
    fs::remove_file(&file).unwrap();
    assert_eq!(log.lost(Some(kept)).unwrap(), Some(kept));
    fs::create_dir(&file).unwrap();
    assert!(log.lost(Some(kept)).is_err());
}

#[test]
fn a_torn_last_record_is_closed_and_its_request_reads_unknown() {
    let rig = Rig::new();
    let (file, _) = rig.filled();
    let ends = record_ends(&file);
    fs::write(&file, &fs::read(&file).unwrap()[..ends[ends.len() - 2] - 5]).unwrap();
    rig.open().sync().unwrap();
    verify(rig.path(), None).unwrap();
    assert_eq!(rig.reader().sessions().last().unwrap().note.event, Happening::LogRepaired);
    assert_eq!(rig.reader().activity().last().unwrap().result, Outcome::UNKNOWN);
}

#[test]
fn damage_that_is_no_tear_is_kept_as_evidence() {
    let rig = Rig::new();
    let (file, _) = rig.filled();
    let mut bytes = fs::read(&file).unwrap();
    bytes[record_ends(&file)[5] + 1] ^= 1;
    fs::write(&file, &bytes).unwrap();
    let log = rig.open();
    add_response(&log, add_request(&log, "GET /later"));
    log.sync().unwrap();
    assert_eq!(fs::read(&file).unwrap(), bytes);
    assert_eq!(verify(rig.path(), None).unwrap_err().record, 6);
    assert_eq!(rig.reader().activity().last().unwrap().action, "GET /later");
}

#[test]
fn a_result_finds_its_request_however_late_it_comes() {
    let rig = Rig::new();
    let log = rig.open();
    let stream = add_request(&log, "GET /stream");
    for _ in 0..9000 {
        add_response(&log, add_request(&log, "GET /"));
    }
    add_response(&log, stream);
    log.sync().unwrap();
    let reader = rig.reader();
    assert_eq!(reader.activity().filter(|row| row.result == Outcome::Number(200)).count(), 9001);
    assert_eq!(reader.activity_newest_first().last().unwrap().result, Outcome::Number(200));
}

#[test]
fn pruned_files_leave_a_chain_that_verifies_and_removed_ones_do_not() {
    let rig = Rig::new();
    let log = rig.open();
    log.unlock(rig.keys.clone(), None);
    while list_files(rig.path()).unwrap().len() < 2 {
        add_request(&log, &"x".repeat(1 << 20));
    }
    let head = log.sync().unwrap();
    let first = list_files(rig.path()).unwrap().remove(0).path;
    let aside = rig.path().join("aside");
    fs::rename(&first, &aside).unwrap();
    assert_eq!(verify(rig.path(), Some(head)).unwrap_err().record, 1);
    fs::rename(&aside, &first).unwrap();
    fs::File::open(&first).unwrap().set_modified(SystemTime::now() - Duration::from_secs(7200)).unwrap();
    log.retain(Duration::from_secs(3600), 3).unwrap();
    assert!(first.exists(), "it has not been exported");
    log.retain(Duration::from_secs(3600), u64::MAX).unwrap();
    assert_eq!(verify(rig.path(), Some(head)).unwrap().pruned, list_files(rig.path()).unwrap()[0].first - 1);
    assert!(!first.exists());
}

#[test]
fn a_crash_during_a_rollover_loses_no_record() {
    let rig = crashed_during_rollover();
    let head = rig.open().sync().unwrap();
    verify(rig.path(), Some(head)).unwrap();
    assert_eq!(list_files(rig.path()).unwrap().len(), 2);
    assert_eq!(Vec::from_iter(rig.reader().activity().map(|row| row.action)), ["GET /before", "GET /during"]);
}

#[test]
fn a_power_cut_during_a_rollover_does_not_look_like_tampering() {
    let rig = crashed_during_rollover();
    let previous = list_files(rig.path()).unwrap().remove(0).path;
    let on_disk = record_ends(&previous)[3];
    fs::File::options().write(true).open(&previous).unwrap().set_len(on_disk as u64).unwrap();

    let head = rig.open().sync().unwrap();
    verify(rig.path(), Some(head)).unwrap();
    assert!(!draft_path(rig.path()).exists());
    assert_eq!(rig.reader().sessions().last().unwrap().note.event, Happening::LogRepaired);
}

#[test]
fn what_was_written_while_locked_could_be_forged_and_nothing_else() {
    let rig = Rig::new();
    let log = rig.start_unlocked();
    add_request(&log, "GET /open");
    let unanswered = add_request(&log, "GET /answered-while-locked");
    add_note(&log, Happening::Locked);
    log.lock();
    add_request(&log, "GET /locked");
    add_response(&log, unanswered);
    rig.unlock(&log);
    add_request(&log, "GET /before-rollover");
    {
        let mut syncing = log.rollover.lock();
        *syncing = Some(log.start_rollover().unwrap());
    }
    add_request(&log, "GET /just-now");

    let reader = log.reader().unwrap();
    log.write_through(add_request(&log, "GET /after-the-reader")).unwrap();
    assert_eq!(reader.activity().count(), 5);
    assert_eq!(doubted_actions(&reader), ["GET /answered-while-locked", "GET /locked"]);
    let doubted_notes = reader.sessions().filter(|row| row.could_be_forged).map(|row| row.note.event);
    assert_eq!(Vec::from_iter(doubted_notes), [Happening::DaemonStarted]);
}

#[test]
fn a_forger_cannot_pass_for_an_unlocked_daemon() {
    let rig = Rig::new();
    rig.filled();
    let forger = rig.open();
    add_note(&forger, Happening::Unlocked);
    add_request(&forger, "GET /forged");
    forger.unlock(Rig::new().keys, None);
    forger.lock();
    forger.sync().unwrap();
    assert_eq!(doubted_actions(&rig.reader()), ["GET /forged"]);

    let log = rig.start_unlocked();
    add_request(&log, "GET /real");
    assert_eq!(doubted_actions(&log.reader().unwrap()), ["GET /forged"]);
}

#[test]
fn a_signature_does_not_vouch_for_an_earlier_file_that_was_changed() {
    let rig = Rig::new();
    let log = rig.start_unlocked();
    {
        let mut syncing = log.rollover.lock();
        *syncing = Some(log.start_rollover().unwrap());
    }
    add_request(&log, "GET /real");
    let reader = log.reader().unwrap();

    let first_file = list_files(rig.path()).unwrap().remove(0).path;
    let mut frames = Frames::open(&first_file).unwrap();
    frames.skip_to_end().unwrap();
    let mut head = frames.head;
    let mut bytes = fs::read(&first_file).unwrap();
    let (key, mut sealer) = rig.keys.public().start_segment(&head).unwrap();
    let event = sealer.seal(br#"[0, {"request": {"action": "GET /forged"}}]"#, &[]).unwrap();
    push_record(&mut head, &mut bytes, Kind::Segment, |out| out.extend(key));
    push_record(&mut head, &mut bytes, Kind::Event, |out| out.extend(event));
    fs::write(&first_file, bytes).unwrap();
    assert_eq!(doubted_actions(&reader), ["GET /forged"]);
}
