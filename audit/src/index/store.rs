//! The index's files. They can be deleted at any time, and a line that does not open counts as missing.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use crate::block::Block;
use crate::folder::LogFile;
use crate::head::LINK_BYTES;
use crate::keys::PrivateKeys;
use crate::summary::Summary;

/// A block or a whole file, with its summary.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Span {
    pub block: Block,
    /// A signature in it or after it also vouches for what comes before it.
    pub vouches_for_earlier: bool,
    pub summary: Summary,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Level {
    Blocks,
    File,
}

/// Names a span by where it ends. The link ties it to the log's content, so it cannot pass for another log's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Label {
    pub offset: u64,
    pub link: [u8; LINK_BYTES],
}

#[derive(Clone)]
pub(crate) struct SealedSpan {
    /// The number of the first record of its file.
    pub file: u64,
    level: Level,
    label: Label,
    base64: String,
}

pub(crate) struct Store {
    dir: PathBuf,
    /// Held while a file is summarised, so that two readers do not both do it.
    summarising: Mutex<()>,
}

impl Store {
    pub fn new(dir: &Path) -> Self {
        Self { dir: dir.into(), summarising: Mutex::new(()) }
    }

    pub fn lock(&self) -> MutexGuard<'_, ()> {
        self.summarising.lock()
    }

    /// A later line takes the place of an earlier one with the same label.
    pub fn load(&self, file: u64, level: Level) -> BTreeMap<Label, SealedSpan> {
        let content = fs::read(self.path(file, level)).unwrap_or_default();
        let content = String::from_utf8_lossy(&content);
        let spans = content.lines().filter_map(|line| SealedSpan::parse(line, file, level));
        spans.map(|span| (span.label, span)).collect()
    }

    /// A failure costs only time, since the span is made again from the log.
    pub fn save(&self, span: &SealedSpan) {
        if let Err(error) = self.append(span) {
            tracing::debug!("cannot write the log's index: {error}");
        }
    }

    /// Removes the index of each file that the log no longer has.
    pub fn keep_only(&self, files: &[LogFile]) -> io::Result<()> {
        let Some(newest) = files.last() else { return Ok(()) };
        let entries = match fs::read_dir(&self.dir) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            entries => entries?,
        };
        // A file may have been started since the list was made.
        let is_gone = |first: u64| first < newest.first && files.binary_search_by_key(&first, |f| f.first).is_err();
        for entry in entries {
            let path = entry?.path();
            if path.file_stem().and_then(|stem| stem.to_str()?.parse().ok()).is_some_and(is_gone) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    /// Removes the whole index.
    pub fn clear(&self) -> io::Result<()> {
        match fs::remove_dir_all(&self.dir) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    fn append(&self, span: &SealedSpan) -> io::Result<()> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)?;
        let mut file = File::options().append(true).create(true).mode(0o600).open(self.path(span.file, span.level))?;
        // The line break comes first, so that a line which a crash has cut does not spoil this one.
        let line = format!("\n{} {} {}", span.label.offset, hex::encode(span.label.link), span.base64);
        file.write_all(line.as_bytes())
    }

    fn path(&self, file: u64, level: Level) -> PathBuf {
        self.dir.join(format!("{file:016}.{}", level.name()))
    }
}

impl Span {
    pub fn seal(&self, file: u64, level: Level, keys: &PrivateKeys) -> SealedSpan {
        let label = Label { offset: self.block.end.offset, link: self.block.end.head.link };
        let json = serde_json::to_vec(self).expect("a span is plain data");
        let base64 = BASE64_STANDARD.encode(keys.seal_for_index(json, &associated_data(file, level, label)));
        SealedSpan { file, level, label, base64 }
    }
}

impl SealedSpan {
    pub fn label(&self) -> Label {
        self.label
    }

    pub fn open(&self, keys: &PrivateKeys) -> Option<Span> {
        let mut sealed = BASE64_STANDARD.decode(&self.base64).ok()?;
        let json = keys.open_from_index(&mut sealed, &associated_data(self.file, self.level, self.label))?;
        serde_json::from_slice(json).ok()
    }

    fn parse(line: &str, file: u64, level: Level) -> Option<Self> {
        let (offset, rest) = line.split_once(' ')?;
        let (link, base64) = rest.split_once(' ')?;
        let label = Label { offset: offset.parse().ok()?, link: hex::FromHex::from_hex(link).ok()? };
        Some(Self { file, level, label, base64: base64.into() })
    }
}

impl Level {
    fn name(self) -> &'static str {
        match self {
            Self::Blocks => "blocks",
            Self::File => "file",
        }
    }
}

/// It holds the index's version, so the lines of another version do not open and are made anew.
fn associated_data(file: u64, level: Level, label: Label) -> Vec<u8> {
    [b"garita-index-1", level.name().as_bytes(), &file.to_be_bytes(), &label.offset.to_be_bytes(), &label.link].concat()
}
