//! Checks a log with no key and no daemon.

use std::fmt;
use std::io;
use std::path::Path;
use std::time::Duration;

use crate::folder::{LogFile, list_files};
use crate::frame::{Damage, Frames, Kind};
use crate::head::Head;
use crate::keys::PublicKeys;
use crate::statement::Statement;

#[derive(Debug, Default)]
pub struct Verdict {
    pub head: Head,
    /// The number of the last record that a signature covers.
    pub signed: u64,
    /// How many records were removed from the start, as a signed statement says.
    pub pruned: u64,
    /// It holds the head that was expected.
    pub anchored: bool,
    /// A record at which the daemon reported a loss, before the expected head was taken.
    pub known_loss: Option<u64>,
}

#[derive(Debug, thiserror::Error)]
#[error("record {record} is bad: {problem}")]
pub struct Broken {
    pub record: u64,
    pub problem: String,
}

pub fn verify(dir: &Path, expect: Option<Head>) -> Result<Verdict, Broken> {
    let files = list_files(dir).map_err(|error| broken(1, format!("cannot read {}: {error}", dir.display())))?;
    let mut verifier = Verifier { expect, ..Verifier::default() };
    for (index, file) in files.iter().enumerate() {
        let is_last = index + 1 == files.len();
        match verifier.check_file(file) {
            Ok(()) => {}
            Err(Damage::Torn) if is_last && is_growing(dir, verifier.verdict.head) => {}
            Err(damage) => return Err(broken(verifier.verdict.head.count + 1, damage)),
        }
    }
    verifier.finish()
}

/// A record that looks torn may be one that a running daemon is just writing.
fn is_growing(dir: &Path, reached: Head) -> bool {
    std::thread::sleep(Duration::from_millis(50));
    head(dir).is_ok_and(|head| head.count > reached.count)
}

/// The end of the chain, as far as the last file is good.
pub fn head(dir: &Path) -> io::Result<Head> {
    let last_file = list_files(dir)?.iter().rev().find_map(|file| Frames::open(&file.path).ok());
    let mut frames = last_file.ok_or_else(|| io::Error::other("it holds no records"))?;
    match frames.skip_to_end() {
        Ok(()) | Err(Damage::Torn) => Ok(frames.head),
        Err(damage) => Err(io::Error::other(broken(frames.head.count + 1, damage))),
    }
}

/// Whether the chain passes through this head. A file that is there but cannot be read proves nothing, and is an error.
pub(crate) fn contains_head(dir: &Path, head: &Head) -> io::Result<bool> {
    match head_at(dir, head.count) {
        Ok(found) => Ok(found == Some(*head)),
        Err(Damage::Unreadable(error)) if error.kind() != io::ErrorKind::NotFound => Err(error),
        Err(_) => Ok(false),
    }
}

/// The head after this many records, or an earlier one if its file ends first. It reads only one file.
fn head_at(dir: &Path, count: u64) -> Result<Option<Head>, Damage> {
    let Some(file) = list_files(dir)?.into_iter().rfind(|file| file.first <= count) else { return Ok(None) };
    let mut frames = Frames::open(&file.path)?;
    while frames.head.count < count && frames.next()?.is_some() {}
    Ok(Some(frames.head))
}

#[derive(Default)]
struct Verifier {
    expect: Option<Head>,
    verdict: Verdict,
    /// The keys of the first file, which every other must have too.
    keys: Option<PublicKeys>,
    /// The head before the first record that is there.
    opening: Head,
    /// The furthest point up to which a statement says that records were pruned.
    may_be_pruned: u64,
}

impl Verifier {
    fn check_file(&mut self, file: &LogFile) -> Result<(), Damage> {
        let mut frames = Frames::open(&file.path)?;
        let keys = frames.keys;
        if self.keys.is_none() {
            self.keys = Some(keys);
            self.opening = frames.opening;
            self.advance_to(frames.opening)?;
        }
        if frames.opening != self.verdict.head || file.first != frames.head.count || self.keys != Some(keys) {
            return Err(Damage::Altered("its file does not follow the one before"));
        }
        self.advance_to(frames.head)?;
        while let Some(frame) = frames.next()? {
            match frame.kind {
                Kind::Start => return Err(Damage::Altered("it opens a file in the middle of another")),
                Kind::Segment | Kind::Event => {}
                Kind::Statement => {
                    let statement = Statement::verify(frame.body, &frame.before, &keys);
                    self.apply(statement.ok_or(Damage::Altered("its signature is wrong"))?, frame.after.count)?;
                }
            }
            self.advance_to(frame.after)?;
        }
        Ok(())
    }

    fn apply(&mut self, statement: Statement, number: u64) -> Result<(), Damage> {
        self.verdict.signed = number;
        match statement {
            Statement::Checkpoint => {}
            Statement::Pruned(head) => self.may_be_pruned = self.may_be_pruned.max(head.count),
            // Whoever expects a later head has been told of this loss already.
            Statement::Lost(_) if self.expect.is_some_and(|head| head.count >= number) => {
                self.verdict.known_loss = Some(number);
            }
            Statement::Lost(_) => {
                return Err(Damage::Altered("here the daemon found earlier records cut or rewritten"));
            }
        }
        Ok(())
    }

    fn advance_to(&mut self, head: Head) -> Result<(), Damage> {
        if let Some(expected) = self.expect
            && expected.count == head.count
        {
            if expected != head {
                return Err(Damage::Altered("the chain up to it differs from the expected head"));
            }
            self.verdict.anchored = head.count > 0;
        }
        self.verdict.head = head;
        Ok(())
    }

    fn finish(self) -> Result<Verdict, Broken> {
        if self.keys.is_none() || self.opening.count > self.may_be_pruned {
            return Err(broken(self.may_be_pruned + 1, "it is missing"));
        }
        if let Some(expected) = self.expect
            && !self.verdict.anchored
        {
            if expected.count < self.opening.count {
                return Err(broken(expected.count, "it was pruned; expect a later head"));
            }
            return Err(broken(self.verdict.head.count + 1, "it is missing: the log ends before the expected head"));
        }
        Ok(Verdict { pruned: self.opening.count, ..self.verdict })
    }
}

fn broken(record: u64, problem: impl ToString) -> Broken {
    Broken { record, problem: problem.to_string() }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "The log is whole: {} records", self.head.count - self.pruned)?;
        if self.pruned > 0 {
            write!(f, ", after {} that were pruned", self.pruned)?;
        }
        match self.head.count - self.signed.max(self.pruned) {
            0 => write!(f, ", all signed")?,
            unsigned => write!(f, ", the last {unsigned} not yet signed")?,
        }
        if let Some(record) = self.known_loss {
            write!(f, ". Record {record} reports that earlier ones were lost")?;
        }
        if self.anchored {
            write!(f, ". It holds the expected head.")
        } else {
            write!(f, ". It is unanchored: only --expect HEAD shows a cut tail or a replaced log.")
        }
    }
}
