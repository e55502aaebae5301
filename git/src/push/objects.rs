//! Commits and tags under their ids. An id is always computed from the content, so it does not matter who supplied that.

use aws_lc_rs::digest::{self, Algorithm, Context};
use garita_policy::text;

use crate::object::{ObjectKind, subject_of};

/// No honest commit or tag is larger.
pub(super) const MAX_OBJECT_BYTES: usize = 1 << 20;
const SUBJECT_CHARACTERS: usize = 120;

/// In lowercase hex.
pub(super) type Id = String;

#[derive(Clone, Copy)]
pub(super) enum HashKind {
    Sha1,
    Sha256,
}

pub(super) struct RawObject {
    pub kind: ObjectKind,
    pub bytes: Vec<u8>,
}

pub(super) struct Commit {
    pub parents: Vec<Id>,
    /// Its author chose this, so it only guides the order of a search.
    pub time: i64,
    pub subject: String,
}

impl HashKind {
    pub fn of_id(id: &str) -> Self {
        if id.len() == 2 * Self::Sha256.length() { Self::Sha256 } else { Self::Sha1 }
    }

    /// Of an id, in bytes.
    pub fn length(self) -> usize {
        self.algorithm().output_len()
    }

    fn algorithm(self) -> &'static Algorithm {
        match self {
            Self::Sha1 => &digest::SHA1_FOR_LEGACY_USE_ONLY,
            Self::Sha256 => &digest::SHA256,
        }
    }
}

impl RawObject {
    pub fn id(&self, hash: HashKind) -> Id {
        let mut context = Context::new(hash.algorithm());
        context.update(format!("{} {}\0", self.kind.as_str(), self.bytes.len()).as_bytes());
        context.update(&self.bytes);
        hex::encode(context.finish())
    }

    /// As for git, a commit's parents are only those that directly follow its tree.
    pub fn as_commit(&self, hash: HashKind) -> Option<Commit> {
        if self.kind != ObjectKind::Commit {
            return None;
        }
        let content = String::from_utf8_lossy(&self.bytes);
        let (head, message) = content.split_once("\n\n").unwrap_or((&content, ""));
        let mut headers = head.split('\n').peekable();
        id_after("tree ", headers.next()?, hash)?;
        let mut parents = Vec::new();
        while let Some(line) = headers.next_if(|line| line.starts_with("parent ")) {
            parents.push(id_after("parent ", line, hash)?);
        }
        let committer = headers.find(|line| line.starts_with("committer "));
        let time = committer.and_then(|line| line.rsplit(' ').nth(1)?.parse().ok()).unwrap_or_default();
        Some(Commit { parents, time, subject: text::clipped(subject_of(message), SUBJECT_CHARACTERS).into() })
    }

    /// What a tag points to.
    pub fn tag_target(&self, hash: HashKind) -> Option<Id> {
        if self.kind != ObjectKind::Tag {
            return None;
        }
        let first_line = self.bytes.split(|byte| *byte == b'\n').next()?;
        id_after("object ", str::from_utf8(first_line).ok()?, hash)
    }
}

fn id_after(name: &str, line: &str, hash: HashKind) -> Option<Id> {
    let id = line.strip_prefix(name)?;
    let is_id = id.len() == 2 * hash.length() && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then(|| id.to_ascii_lowercase())
}
