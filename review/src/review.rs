//! One question for the person: a change, where it stands, and its wording. Every surface shows these same lines.

use std::path::{Path, PathBuf};

use garita_policy::{diff, text};
use serde::{Deserialize, Serialize};

use crate::encoded;
use crate::files::Version;
use crate::git::config::KeyChange;
use crate::git::refs::STASH_ENTRY;
use crate::settings;

/// A shorter file is always shown as text, since a shell runs a script that has a few odd bytes in it.
const BINARY_BYTES: usize = 16 << 10;
const CONTEXT_LINES: u32 = 3;
const NAMED_KEYS: usize = 5;
const KEY_CHARACTERS: usize = 80;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Review {
    /// The file, or the guarded folder, that changed.
    #[serde(with = "encoded::path")]
    pub path: PathBuf,
    pub state: State,
    /// The folder, of those that the session could write, in which it lies.
    pub root: PathBuf,
    /// Whether it is worth a card before the session ends.
    pub is_urgent: bool,
    /// It is guarded only because settings name it.
    #[serde(default)]
    pub(crate) is_named: bool,
    /// The work tree in which it lies. A file is the same one in all of a repository's work trees.
    #[serde(default)]
    pub(crate) work_tree: Option<WorkTree>,
    pub(crate) files: Vec<FileChange>,
    /// The keys that changed, where `path` is a file of git's settings.
    pub(crate) keys: Vec<KeyChange>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum State {
    /// The change is in the real file.
    InForce,
    /// Garita took the change out of a real git folder.
    Held,
    /// The change is only in the sessions' own copy of the file or folder.
    Private { copy: PathBuf },
    /// The change is at the tip of a branch.
    Committed {
        branch: String,
        #[serde(with = "encoded::path")]
        git_dir: PathBuf,
        #[serde(with = "encoded::path")]
        top: PathBuf,
    },
    /// The change is in a stash, a tag or the like, to which no commit can be added.
    Stored {
        reference: String,
        /// What the reference was at.
        object: String,
        /// The id of the file's content. A stash may hold several.
        blob: String,
        #[serde(with = "encoded::path")]
        git_dir: PathBuf,
    },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct WorkTree {
    #[serde(with = "encoded::path")]
    pub top: PathBuf,
    #[serde(with = "encoded::path")]
    pub git_dir: PathBuf,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileChange {
    #[serde(with = "encoded::path")]
    pub path: PathBuf,
    pub before: Version,
    pub after: Version,
}

impl Review {
    pub(crate) fn new(root: &Path, path: &Path, state: State) -> Self {
        Self {
            path: path.into(),
            state,
            root: root.into(),
            is_urgent: false,
            is_named: false,
            work_tree: None,
            files: Vec::new(),
            keys: Vec::new(),
        }
    }

    /// It stays the same while the content changes.
    pub fn id(&self) -> String {
        encoded::digest(&(encoded::path_text(&self.path), &self.state))[..12].into()
    }

    /// It changes with any byte of what is shown.
    pub fn digest(&self) -> String {
        encoded::digest(&(self.id(), &self.files, &self.keys))
    }

    pub fn concerns(&self, path: &Path) -> bool {
        self.path == path || self.files.iter().any(|change| change.path == path)
    }

    /// The git folder and the path within the work tree, for one of its files.
    pub(crate) fn place_in_repository<'a>(&'a self, path: &'a Path) -> Option<(&'a Path, &'a Path)> {
        let work_tree = self.work_tree.as_ref()?;
        Some((&work_tree.git_dir, path.strip_prefix(&work_tree.top).ok()?))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.files.is_empty() && self.keys.is_empty()
    }

    /// Adds a change, in place of an earlier one to the same file.
    pub(crate) fn add_file(&mut self, change: FileChange) {
        self.files.retain(|earlier| earlier.path != change.path);
        self.files.push(change);
        self.files.sort_by(|one, other| one.path.cmp(&other.path));
    }

    /// Adds a change, in place of an earlier one to the same key.
    pub(crate) fn add_key(&mut self, change: KeyChange) {
        self.keys.retain(|earlier| earlier.key != change.key);
        self.keys.push(change);
        self.keys.sort_by(|one, other| one.key.cmp(&other.key));
    }

    /// The difference, a line at a time. The text is the session's, so whoever shows it must escape it.
    pub fn difference(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if self.is_named {
            lines.push("(guarded because the settings of git, an editor or an agent name it)".into());
        }
        for change in &self.files {
            if change.path != self.path {
                lines.push(format!("=== {}", change.path.strip_prefix(&self.path).unwrap_or(&change.path).display()));
            }
            lines.extend(change.difference());
        }
        for KeyChange { key, before, after } in &self.keys {
            // A key may have several values, and their order counts.
            let same = before.iter().zip(after).take_while(|(old, new)| old == new).count();
            for (mark, values) in [(' ', &before[..same]), ('-', &before[same..]), ('+', &after[same..])] {
                lines.extend(values.iter().map(|value| format!("{mark}{key} = {value}")));
            }
        }
        lines
    }

    /// Whether the difference shows all of the new content.
    pub fn is_shown_whole(&self) -> bool {
        self.files.iter().all(|change| text_of(&change.after).is_some())
    }
}

impl State {
    /// One word for scripts.
    pub fn name(&self) -> &'static str {
        match self {
            Self::InForce => "changed",
            Self::Held => "held",
            Self::Private { .. } => "private",
            Self::Committed { .. } => "committed",
            Self::Stored { .. } => "stored",
        }
    }

    pub fn branch(&self) -> Option<&str> {
        match self {
            Self::Committed { branch, .. } => Some(branch.strip_prefix("refs/heads/").unwrap_or(branch)),
            _ => None,
        }
    }

    /// A few words to follow the path.
    pub fn summary(&self) -> String {
        match self {
            Self::InForce => "changed during a session".into(),
            Self::Held => "held, so not in force".into(),
            Self::Private { .. } => "in force in sessions only".into(),
            Self::Committed { .. } => format!("committed on the branch {}", self.branch().unwrap_or_default()),
            Self::Stored { reference, .. } => format!("stored in {}", describe_reference(reference)),
        }
    }

    /// What the two answers do.
    pub fn answers(&self) -> &'static str {
        match self {
            Self::InForce => {
                "Keep leaves it as it is. Put back restores the earlier version, and saves a copy of this one."
            }
            Self::Held => "Keep puts it in force outside. Put back leaves it out, and saves a copy.",
            Self::Private { .. } => {
                "Keep applies it outside too. Put back takes it from the sessions, and saves a copy."
            }
            Self::Committed { .. } => {
                "Keep leaves it as it is. Put back adds a commit that restores the earlier version."
            }
            Self::Stored { .. } => {
                "Keep leaves it as it is. To be rid of it, drop the stash or delete the tag yourself."
            }
        }
    }
}

impl FileChange {
    fn difference(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let was = describe(&self.before);
        let is = describe(&self.after);
        let after = text_of(&self.after);
        if was != is || after.is_none() {
            lines.push(format!("({was} before, {is} now)"));
        }
        let Some(after) = after else { return lines };
        let before = text_of(&self.before).unwrap_or_default();
        lines.extend(self.keys_in_question());
        lines.extend(diff::unified(&before, &after, CONTEXT_LINES).iter().map(|line| line.replace('\t', "    ")));
        lines
    }

    /// Says where to look in settings that have harmless keys too.
    fn keys_in_question(&self) -> Option<String> {
        let keys = settings::keys_in_question(&self.path, &self.before, &self.after);
        let mut named = Vec::from_iter(keys.iter().take(NAMED_KEYS).map(|key| text::clipped(key, KEY_CHARACTERS)));
        if keys.len() > NAMED_KEYS {
            named.push(format!("and {} more", keys.len() - NAMED_KEYS).into());
        }
        (!keys.is_empty()).then(|| format!("(needs review for {})", named.join(", ")))
    }
}

pub(crate) fn describe_reference(reference: &str) -> String {
    if let Some(id) = reference.strip_prefix(STASH_ENTRY) {
        format!("the stash {id:.12}")
    } else if let Some(tag) = reference.strip_prefix("refs/tags/") {
        format!("the tag {tag}")
    } else {
        reference.into()
    }
}

fn describe(version: &Version) -> String {
    match version {
        Version::Absent => "nothing".into(),
        Version::File { content, .. } if is_binary(content) => format!("a binary file of {} bytes", content.len()),
        Version::File { executable: true, .. } => "an executable file".into(),
        Version::File { .. } => "a file".into(),
        Version::Link(target) => format!("a link to {}", target.display()),
        Version::Unread { size, .. } => format!("a file of {size} bytes that cannot be shown"),
        Version::Unknown => "a file that Garita had not read".into(),
    }
}

/// `None` for content that cannot be shown.
fn text_of(version: &Version) -> Option<String> {
    match version {
        Version::Absent | Version::Link(_) => Some(String::new()),
        Version::File { content, .. } if !is_binary(content) => Some(String::from_utf8_lossy(content).into()),
        _ => None,
    }
}

fn is_binary(content: &[u8]) -> bool {
    content.len() > BINARY_BYTES && content.contains(&0)
}
