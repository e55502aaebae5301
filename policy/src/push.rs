//! What a git push does to each ref, as far as that has been proved.

use serde::{Deserialize, Serialize};

use crate::text;

/// A sentence names this many refs, and counts the rest.
const NAMED_REFS: usize = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GitPush {
    pub repository: String,
    pub updates: Vec<RefUpdate>,
    /// It asks for more than `updates` says: it has push options, a certificate, or lines that could not be read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_extras: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefUpdate {
    /// In full, as in `refs/heads/main`.
    pub name: String,
    pub change: RefChange,
    /// How many commits the ref gains, if that is known. For a new ref, these are the commits that the push sends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commits: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RefChange {
    Create,
    /// The old commit is proved to be in the new one's history.
    FastForward,
    /// It is proved not to be, or else a tag is moved.
    Rewrite,
    /// Neither could be proved.
    Unproved,
    Delete,
}

#[derive(Clone, Copy)]
enum Tense {
    Present,
    Past,
}

impl GitPush {
    /// What approving it would do, as in "push 3 commits to main".
    pub fn effect(&self) -> String {
        self.in_words(Tense::Present)
    }

    /// What it did, as in "pushed 3 commits to main".
    pub fn done(&self) -> String {
        self.in_words(Tense::Past)
    }

    fn in_words(&self, tense: Tense) -> String {
        if self.updates.is_empty() {
            return format!("{} something that Garita cannot read", tense.pick("push", "pushed"));
        }
        let mut updates: Vec<&RefUpdate> = self.updates.iter().collect();
        // What can lose work comes first, so that no number of harmless refs can crowd it out.
        updates.sort_by_key(|update| !update.change.can_lose_work());
        let mut parts: Vec<String> = updates.iter().take(NAMED_REFS).map(|update| update.in_words(tense)).collect();
        if updates.len() > NAMED_REFS {
            parts.push(format!("and {} more", updates.len() - NAMED_REFS));
        }
        parts.join(", ")
    }
}

impl RefUpdate {
    pub fn branch(&self) -> Option<&str> {
        self.name.strip_prefix("refs/heads/")
    }

    pub fn tag(&self) -> Option<&str> {
        self.name.strip_prefix("refs/tags/")
    }

    fn in_words(&self, tense: Tense) -> String {
        let (kind, name) = match (self.branch(), self.tag()) {
            (Some(branch), _) => ("branch", branch),
            (_, Some(tag)) => ("tag", tag),
            _ => ("ref", self.name.as_str()),
        };
        let is_tag = self.tag().is_some();
        let push = tense.pick("push", "pushed");
        let commits = self.commits.filter(|count| *count > 0).map(|count| text::count(count as usize, "commit"));
        match (self.change, commits) {
            (RefChange::Delete, _) => format!("{} the {kind} {name}", tense.pick("DELETE", "DELETED")),
            (RefChange::Rewrite, _) if is_tag => format!("{} the tag {name}", tense.pick("MOVE", "MOVED")),
            (RefChange::Rewrite, _) => format!("{} to {name}", tense.pick("FORCE-PUSH", "FORCE-PUSHED")),
            (RefChange::Unproved, _) => format!("{push} to {name} ({})", tense.pick("MAY BE FORCED", "PERHAPS FORCED")),
            (RefChange::Create, Some(commits)) if !is_tag => format!("{push} {commits} to the new {kind} {name}"),
            (RefChange::Create, _) => format!("{push} the new {kind} {name}"),
            (RefChange::FastForward, Some(commits)) => format!("{push} {commits} to {name}"),
            (RefChange::FastForward, None) => format!("{push} to {name}"),
        }
    }
}

impl RefChange {
    /// A change that is not proved to be a fast-forward counts as forced.
    pub fn is_forced(self) -> bool {
        matches!(self, Self::Rewrite | Self::Unproved)
    }

    pub fn can_lose_work(self) -> bool {
        self.is_forced() || self == Self::Delete
    }
}

impl Tense {
    fn pick(self, present: &'static str, past: &'static str) -> &'static str {
        match self {
            Self::Present => present,
            Self::Past => past,
        }
    }
}
