//! Looks files up in a repository's history.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::refs::is_object_id;
use super::run::{self, Git};
use crate::files::{self, Version};

/// How many versions of one file are looked through.
const VERSIONS: &str = "--max-count=1000";
const BLOB_BYTES: u64 = 1 << 20;
const LINK_MODE: &str = "120000";

pub struct History<'a> {
    pub git: &'a Git,
    pub git_dir: &'a Path,
}

/// A file in a commit. Its path is relative to the top of the work tree.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Blob {
    pub path: PathBuf,
    pub mode: String,
    pub id: String,
}

impl Blob {
    pub fn is_link(&self) -> bool {
        self.mode == LINK_MODE
    }
}

impl History<'_> {
    /// The id that git gives these bytes.
    pub fn id_of(&self, content: &[u8]) -> io::Result<String> {
        self.line(&["hash-object", "--no-filters", "--stdin"], content)
    }

    /// Whether a commit that the tips reach has this object at this path.
    pub fn has(&self, tips: &BTreeSet<&str>, path: &Path, id: &str) -> io::Result<bool> {
        if tips.is_empty() || path.as_os_str().as_bytes().contains(&b'\n') {
            return Ok(false);
        }
        // Most often a branch was switched to, and no walk is needed.
        if let Some(tip) = self.first_with(tips.iter().copied(), path, id)? {
            return self.are_genuine(tip, path, &[]);
        }
        let starts = lines(tips.iter());
        let walk = ["rev-list", "--ignore-missing", "--full-history", VERSIONS, "--stdin", "--"].map(OsString::from);
        let commits = self.text(&[&walk[..], &[literal(path)]].concat(), &starts)?;
        let Some(commit) = self.first_with(commits.lines(), path, id)? else { return Ok(false) };
        let way = ["rev-list", "--ignore-missing", "--ancestry-path", &format!("^{commit}"), "--stdin"];
        let way = self.text(&way, &starts)?;
        self.are_genuine(commit, path, &Vec::from_iter(way.lines()))
    }

    /// The file as a commit has it.
    pub fn blob_in(&self, commit: &str, path: &Path) -> io::Result<Option<Blob>> {
        let arguments =
            ["ls-tree".into(), "-z".into(), "--full-tree".into(), commit.into(), "--".into(), literal(path)];
        let listing = self.git.ask(self.git_dir, &arguments, &[])?;
        let listing = String::from_utf8_lossy(&listing);
        let fields: Vec<&str> = listing.split([' ', '\t']).take(3).collect();
        let [mode, "blob", id] = fields[..] else { return Ok(None) };
        Ok(Some(Blob { path: path.into(), mode: mode.into(), id: id.into() }))
    }

    pub fn read(&self, blob: Option<&Blob>) -> io::Result<Version> {
        let Some(blob) = blob else { return Ok(Version::Absent) };
        let size = self.line(&["cat-file", "-s", &blob.id], &[])?.parse().map_err(io::Error::other)?;
        if size > BLOB_BYTES {
            return Ok(Version::Unread { size, changed: 0 });
        }
        let content = self.git.ask(self.git_dir, &["cat-file", "blob", &blob.id], &[])?;
        if blob.is_link() {
            return Ok(Version::Link(OsStr::from_bytes(&content).into()));
        }
        Ok(Version::File { content, executable: blob.mode == "100755" })
    }

    /// The files, among those that the pathspecs match, which a commit adds or changes that `new` reaches and `old`
    /// does not.
    pub fn blobs_added(
        &self,
        old: &BTreeSet<&str>,
        new: &BTreeSet<&str>,
        pathspecs: &[OsString],
    ) -> io::Result<BTreeSet<Blob>> {
        let range = [lines(new.difference(old)), lines(old.iter().map(|tip| format!("^{tip}")))].concat();
        let commits = self.git.ask(self.git_dir, &["rev-list", "--ignore-missing", "--stdin"], &range)?;
        self.diff(&["--stdin", "--no-commit-id", "--root", "-m"], pathspecs, &commits)
    }

    /// The files, among those that the pathspecs match, which `new` has and `old` has not, or has otherwise.
    pub fn blobs_changed(&self, old: Option<&str>, new: &str, pathspecs: &[OsString]) -> io::Result<BTreeSet<Blob>> {
        let old = match old {
            Some(old) => old.into(),
            None => self.line(&["hash-object", "-t", "tree", "--stdin"], &[])?,
        };
        self.diff(&[&old, new], pathspecs, &[])
    }

    /// The commit that a branch is at, if the branch is there.
    pub fn tip_of(&self, branch: &str) -> io::Result<Option<String>> {
        let printed =
            run::output(self.git.command_in(self.git_dir)?.args(["show-ref", "--verify", "--hash", branch]), &[])?;
        Ok(printed.map(|id| String::from_utf8_lossy(&id).trim_end().into()))
    }

    /// A commit that no ref reaches any more may have been collected.
    pub fn is_there(&self, commit: &str) -> bool {
        self.git.ask(self.git_dir, &["cat-file", "-e", commit], &[]).is_ok()
    }

    pub fn is_checked_out(&self, branch: &str) -> io::Result<bool> {
        Ok(!self.line(&["for-each-ref", "--count=1", "--format=%(worktreepath)", branch], &[])?.is_empty())
    }

    /// A link on the way to anything that [`Self::commit`] writes, which git would follow. A `commondir` acts as one.
    pub fn link_in_the_way(&self, branch: &str) -> Option<PathBuf> {
        let pointer = self.git_dir.join("commondir");
        if files::read(&pointer) != Version::Absent {
            return Some(pointer);
        }
        let mut written =
            vec![self.git_dir.join(branch), self.git_dir.join("logs").join(branch), self.git_dir.join("logs/HEAD")];
        for name in ["objects", "reftable"] {
            let folder = self.git_dir.join(name);
            written.extend(files::entries(&folder).into_iter().map(|(path, _)| path));
            written.push(folder);
        }
        written.iter().flat_map(|path| path.ancestors()).find(|path| path.is_symlink()).map(Path::to_owned)
    }

    /// Adds a commit to the branch, in which the file has this version. `scratch` is a folder of Garita's own.
    pub fn commit(&self, branch: &str, path: &Path, version: &Version, scratch: &Path) -> io::Result<()> {
        let tip = self.tip_of(branch)?.ok_or_else(|| io::Error::other("the branch is gone"))?;
        let store = |content: &[u8]| self.line(&["hash-object", "-w", "--no-filters", "--stdin"], content);
        let entry = match version {
            Version::Absent => format!("0 {}", "0".repeat(tip.len())),
            Version::File { content, executable: true } => format!("100755 {}", store(content)?),
            Version::File { content, executable: false } => format!("100644 {}", store(content)?),
            Version::Link(target) => format!("{LINK_MODE} {}", store(target.as_os_str().as_bytes())?),
            Version::Unread { .. } | Version::Unknown => return Err(io::Error::other("the earlier file is too large")),
        };
        let folder = tempfile::tempdir_in(scratch)?;
        let step = |arguments: &[&str], input: &[u8]| {
            let mut command = self.git.command_in(self.git_dir)?;
            command.args(["-c", "user.name=Garita", "-c", "user.email=garita@localhost"]).args(arguments);
            command.env("GIT_INDEX_FILE", folder.path().join("index")).env("GIT_WORK_TREE", folder.path());
            let printed = run::succeed(command.current_dir(folder.path()), input)?;
            io::Result::Ok(String::from_utf8_lossy(&printed).trim_end().to_owned())
        };
        let path = path.as_os_str().as_bytes();
        step(&["read-tree", &tip], &[])?;
        step(&["update-index", "-z", "--index-info"], &[entry.as_bytes(), b"\t", path, b"\0"].concat())?;
        let tree = step(&["write-tree"], &[])?;
        let commit = step(&["commit-tree", "--no-gpg-sign", "-p", &tip, &tree], &[b"Put back ", path, b"\n"].concat())?;
        step(&["update-ref", "--no-deref", "-m", "garita review --put-back", branch, &commit, &tip], &[])?;
        Ok(())
    }

    fn diff(&self, sides: &[&str], pathspecs: &[OsString], input: &[u8]) -> io::Result<BTreeSet<Blob>> {
        let options = ["diff-tree", "-r", "-z", "--raw", "--no-abbrev", "--no-renames", "--diff-filter=d"];
        let mut arguments = Vec::from_iter(options.iter().chain(sides).chain(&["--"]).map(OsString::from));
        arguments.extend_from_slice(pathspecs);
        let listing = self.git.ask(self.git_dir, &arguments, input)?;
        let mut blobs = BTreeSet::new();
        let mut fields = listing.split(|byte| *byte == 0);
        while let Some((about, path)) = fields.next().zip(fields.next()) {
            let about = String::from_utf8_lossy(about);
            if let [_, mode, _, id, _] = Vec::from_iter(about.split(' '))[..]
                && (mode.starts_with("100") || mode == LINK_MODE)
                && is_object_id(id)
            {
                blobs.insert(Blob { path: OsStr::from_bytes(path).into(), mode: mode.into(), id: id.into() });
            }
        }
        Ok(blobs)
    }

    /// The first of the commits that has this object at this path.
    pub fn first_with<'c>(
        &self,
        commits: impl Iterator<Item = &'c str> + Clone,
        path: &Path,
        id: &str,
    ) -> io::Result<Option<&'c str>> {
        let names: Vec<u8> = commits.clone().flat_map(|commit| object_name(commit, path)).collect();
        let found = self.look_up(&names)?;
        Ok(commits.zip(found.lines()).find(|(_, found)| *found == id).map(|(commit, _)| commit))
    }

    /// A session can overwrite the files in which git keeps objects, and git mostly reads them unchecked. Peeling an
    /// object makes git compare it with its id, so this peels each one between the tips and the file.
    fn are_genuine(&self, commit: &str, path: &Path, descendants: &[&str]) -> io::Result<bool> {
        let mut names = lines([format!("{commit}^{{commit}}")].iter());
        names.extend(path.ancestors().skip(1).flat_map(|folder| object_name(commit, folder)));
        let nearest = self.look_up(&names)?;
        let objects = nearest.lines().chain(descendants.iter().copied()).chain([commit]);
        let peeled = self.look_up(&lines(objects.map(|id| format!("{id}^{{object}}"))))?;
        Ok(peeled.lines().all(is_object_id))
    }

    /// One line for each name: its id, or a complaint.
    fn look_up(&self, names: &[u8]) -> io::Result<String> {
        self.text(&["cat-file", "--batch-check=%(objectname)"], names)
    }

    fn line(&self, arguments: &[&str], input: &[u8]) -> io::Result<String> {
        Ok(self.text(arguments, input)?.trim_end().into())
    }

    fn text(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.git.ask(self.git_dir, arguments, input)?).into())
    }
}

/// A pathspec for exactly this path.
pub fn literal(path: &Path) -> OsString {
    let mut pathspec = OsString::from(":(top,literal)");
    pathspec.push(path);
    pathspec
}

fn object_name(commit: &str, path: &Path) -> Vec<u8> {
    [commit.as_bytes(), b":", path.as_os_str().as_bytes(), b"\n"].concat()
}

fn lines(items: impl Iterator<Item = impl AsRef<str>>) -> Vec<u8> {
    items.flat_map(|item| [item.as_ref(), "\n"].concat().into_bytes()).collect()
}
