//! Finds where the chain goes on when the daemon starts.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::folder::{LogFile, draft_path, list_files, publish_draft};
use crate::frame::{Damage, Frames};
use crate::head::Head;
use crate::keys::PublicKeys;
use crate::record::{Happening, Note};

#[derive(Default)]
pub(crate) struct Resumption {
    pub head: Head,
    /// The file to append to, unless a new one is needed.
    pub file: Option<LogFile>,
    /// What was found or repaired.
    pub notes: Vec<Note>,
}

/// Repairs what a crash leaves. Any other damage is evidence: it stays, and the log goes on in a new file.
pub(crate) fn resume(dir: &Path, keys: &PublicKeys) -> io::Result<Resumption> {
    let mut resumption = resume_last_file(dir, keys)?;
    let draft = draft_path(dir);
    if !draft.try_exists()? {
        return Ok(resumption);
    }

    // The daemon died during a rollover. If the machine stayed up, the previous file is whole and the draft follows it.
    let draft_follows = Frames::open(&draft).is_ok_and(|frames| frames.opening == resumption.head);
    if draft_follows && let Some(previous) = &resumption.file {
        File::open(&previous.path)?.sync_data()?;
        publish_draft(dir, resumption.head.count + 1)?;
        return resume_last_file(dir, keys);
    }
    let draft_bytes = fs::metadata(&draft)?.len();
    fs::remove_file(&draft)?;
    if draft_bytes > 0 {
        let detail = format!("removed {draft_bytes} bytes that were never synced, and no longer follow the chain");
        resumption.notes.push(Note::new(Happening::LogRepaired, detail));
    }
    Ok(resumption)
}

fn resume_last_file(dir: &Path, keys: &PublicKeys) -> io::Result<Resumption> {
    let Some(LogFile { first, path }) = list_files(dir)?.pop() else { return Ok(Resumption::default()) };
    let Scan { head, good_bytes, damage } = scan(&path, keys);
    let file_bytes = fs::metadata(&path)?.len();
    match damage {
        None => Ok(Resumption { head, file: Some(LogFile { first, path }), notes: Vec::new() }),
        Some(Damage::Torn) => {
            let mut resumption = if good_bytes == 0 {
                fs::remove_file(&path)?;
                resume_last_file(dir, keys)?
            } else {
                File::options().write(true).open(&path)?.set_len(good_bytes)?;
                Resumption { head, file: Some(LogFile { first, path }), notes: Vec::new() }
            };
            let detail = format!("removed the {} bytes of a torn last record", file_bytes - good_bytes);
            resumption.notes.push(Note::new(Happening::LogRepaired, detail));
            Ok(resumption)
        }
        Some(Damage::Altered(problem)) => {
            let detail = format!("record {} is bad: {problem}", first.max(head.count + 1));
            // Past any number that the damaged file could hold, so that no record's number is used twice.
            let head = Head { count: first + file_bytes, ..head };
            Ok(Resumption { head, file: None, notes: vec![Note::new(Happening::LogAltered, detail)] })
        }
        Some(damage) => Err(io::Error::other(format!("{}: {damage}", path.display()))),
    }
}

/// How far a file is good.
struct Scan {
    head: Head,
    good_bytes: u64,
    damage: Option<Damage>,
}

fn scan(path: &Path, keys: &PublicKeys) -> Scan {
    let mut frames = match Frames::open(path) {
        Ok(frames) => frames,
        Err(damage) => return Scan { head: Head::default(), good_bytes: 0, damage: Some(damage) },
    };
    let damage = if frames.keys == *keys {
        frames.skip_to_end().err()
    } else {
        Some(Damage::Altered("it belongs to another vault"))
    };
    Scan { head: frames.head, good_bytes: frames.offset, damage }
}
