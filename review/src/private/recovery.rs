//! Brings the sessions' settings back when git in a session has saved the real file's over them.
//!
//! git finds where to save, and only then reads the old settings. If the real file is replaced between the two, the
//! mount falls away, so git reads the real file and saves that as the copy. A comment that only the copy has shows when
//! this has happened. Hard links keep the last version that had the comment, and each version since.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::merge::Merge;
use crate::files::{self, Version};
use crate::git::config::{self, KeyChange};
use crate::store;

const MARK: &[u8] = b"# Sessions of Garita share this copy of the repository's settings.\n";
/// git allows it only at the very start of a file.
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// A session could otherwise fill the disk with versions.
const MOST_DAMAGED: usize = 256;

/// These settings as the copy holds them.
pub fn marked(content: &[u8]) -> Vec<u8> {
    if is_marked(content) {
        return content.into();
    }
    [MARK, content.strip_prefix(BYTE_ORDER_MARK).unwrap_or(content)].concat()
}

pub fn is_marked(content: &[u8]) -> bool {
    lines(content).any(|line| line == MARK)
}

/// Keeps the copy's present file. As a link, it follows what Garita later writes in place.
pub fn keep(copy: &Path) -> io::Result<()> {
    let kept = Kept::lock(copy)?;
    let draft = kept.folder.join("draft");
    files::write(&draft, &Version::Absent)?;
    fs::hard_link(copy, &draft)?;
    let damaged = kept.damaged();
    let before = files::read(&kept.marked());
    let is_whole = |content: &[u8]| rejoined(before.content().unwrap_or_default(), content).is_none();
    if files::read(&draft).content().is_some_and(|content| is_marked(content) && is_whole(content)) {
        fs::rename(&draft, kept.marked())?;
        for version in damaged.iter().rev() {
            fs::remove_file(version)?;
        }
    } else if damaged.len() < MOST_DAMAGED
        && damaged.last().and_then(|last| files::identity(last)) != files::identity(&draft)
    {
        fs::rename(&draft, kept.folder.join(damaged.len().to_string()))?;
    }
    // A rename does nothing if the two are one file already.
    files::write(&draft, &Version::Absent)
}

/// Whether the last version that was kept is not sound.
pub fn is_due(copy: &Path) -> bool {
    Kept::lock(copy).is_ok_and(|kept| !kept.damaged().is_empty())
}

/// The last sound copy, with the changes that sessions have saved since.
///
/// `merged` is the copy after the last merge. `reals` are the versions of the real file that git may have read.
pub fn recovered(merge: &Merge, damaged: &[u8], merged: &[u8], reals: &[&[u8]]) -> io::Result<Vec<u8>> {
    let kept = Kept::lock(&merge.copy)?;
    let last_marked = files::read(&kept.marked());
    let mut reader = files::Reader::new();
    let versions: Vec<Version> = kept.damaged().iter().map(|path| reader.read(path)).collect();
    drop(kept);
    let sound = match last_marked.content() {
        Some(content) if config::parse(merge.git, content)?.is_some() => content,
        _ if merged.is_empty() => damaged,
        _ => merged,
    };
    let sound_keys = config::parse_valid(merge.git, sound)?;
    let known = [&[sound], reals].concat();
    let reals = reals.iter().map(|real| config::parse_valid(merge.git, real)).collect::<io::Result<Vec<_>>>()?;
    let mut own = BTreeMap::new();
    for version in versions.iter().filter_map(Version::content).chain([damaged]) {
        let whole = known.iter().find_map(|before| rejoined(before, version));
        let keys = match config::parse(merge.git, whole.as_deref().unwrap_or(version))? {
            None => config::parse(merge.git, &[sound, &new_sections(&known, version)].concat())?,
            keys => keys,
        };
        let Some(keys) = keys else { continue };
        let is_own = |change: &KeyChange| reals.iter().all(|real| config::values(real, &change.key) != change.after);
        let changes = config::changes(&sound_keys, &keys).into_iter().filter(is_own);
        own.extend(changes.map(|change| (change.key.clone(), change)));
    }
    if config::parse(merge.git, damaged)?.is_none() {
        files::copy(&merge.copy, &merge.store.place_for_copy(&merge.real)?)?;
    }
    config::edited(merge.git, &merge.store.scratch()?, &marked(sound), &Vec::from_iter(own.into_values()))
}

/// git reads the file twice, so it can add a section to the copy at the real file's length, in the middle of a line.
/// If that is how `after` differs from `before`, this gives it with the line whole and the section at the end.
fn rejoined(before: &[u8], after: &[u8]) -> Option<Vec<u8>> {
    let (start, rest) = after.split_at(before.iter().zip(after).position(|(old, new)| old != new)?);
    if start.ends_with(b"\n") || !rest.starts_with(b"\n[") {
        return None;
    }
    let end_of_line = lines(&before[start.len()..]).next()?;
    // The section is a header and one key, after the line break that git has added.
    let length: usize = lines(rest).take(3).map(<[u8]>::len).sum();
    let (section, rest) = rest.split_at(length);
    rest.starts_with(end_of_line).then(|| [start, rest, section].concat())
}

/// What can be saved of a file that git cannot read: each header that no known version has, with its first key.
fn new_sections(known: &[&[u8]], unreadable: &[u8]) -> Vec<u8> {
    let known: HashSet<&[u8]> = known.iter().flat_map(|content| lines(content)).collect();
    let is_new_header = |line: &[u8]| line.starts_with(b"[") && line.ends_with(b"]\n") && !known.contains(line);
    let all = Vec::from_iter(lines(unreadable));
    let sections = all.windows(2).filter(|pair| is_new_header(pair[0]) && pair[1].starts_with(b"\t"));
    sections.flat_map(<[_]>::concat).collect()
}

fn lines(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    content.split_inclusive(|byte| *byte == b'\n')
}

/// The kept versions. They lie beside the folder that sessions write.
struct Kept {
    folder: PathBuf,
    /// Each session keeps versions, and an older one must not arrive last.
    _lock: File,
}

impl Kept {
    fn lock(copy: &Path) -> io::Result<Self> {
        let folder = copy.parent().unwrap_or(copy).with_file_name("kept");
        files::make_folder(&folder)?;
        Ok(Self { _lock: store::lock(&folder.join("lock"))?, folder })
    }

    fn marked(&self) -> PathBuf {
        self.folder.join("marked")
    }

    /// From the oldest on.
    fn damaged(&self) -> Vec<PathBuf> {
        let paths = (0..MOST_DAMAGED).map(|number| self.folder.join(number.to_string()));
        paths.take_while(|path| path.symlink_metadata().is_ok()).collect()
    }
}
