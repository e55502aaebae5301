//! Guards what would run later, outside and unasked. What exists is protected; what the session adds is moved aside.

mod files;
pub(crate) mod git_config;
mod survey;
mod vetting;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::channel::Channel;
use crate::{Event, Plan, Report};
use files::{Inode, copy_files, folder, inode, read};
use git_config::Git;
pub(crate) use survey::Reach;
use survey::{Kind, Survey};

/// How the session is kept from one path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Protection {
    /// It can be written in, but not renamed or removed.
    Pin,
    ReadOnly,
    /// The session works on this copy instead.
    Copy(PathBuf),
    /// The same for a folder, whose changes end with the session.
    Scratch(PathBuf),
}

struct Protected {
    protection: Protection,
    inode: Inode,
    /// A new file in the same folder is most likely the person's, saved from outside.
    folder: Inode,
    was_replaced: bool,
    /// A file's content at launch, and that from which its copy was last made.
    first: Option<Vec<u8>>,
    latest: Option<Vec<u8>>,
}

pub(crate) struct Guard<'a> {
    plan: &'a Plan,
    git: Git<'a>,
    /// Where the copies of git's settings lie.
    copies: PathBuf,
    began: SystemTime,
    survey: Survey<'a>,
    protected: BTreeMap<PathBuf, Protected>,
    /// New settings files of git that were found harmless, by content.
    vetted: HashSet<Vec<u8>>,
    pub notices: Vec<String>,
}

impl<'a> Guard<'a> {
    pub fn new(plan: &'a Plan, copies: PathBuf) -> Self {
        let git = Git::new(plan);
        let survey = Survey::new(plan);
        let (protected, vetted, notices) = Default::default();
        Self { plan, git, copies, began: SystemTime::now(), survey, protected, vetted, notices }
    }

    /// The protections with which the session starts.
    pub fn at_launch(&mut self) -> Vec<(PathBuf, Protection)> {
        let mut wanted: BTreeMap<PathBuf, Protection> = BTreeMap::new();
        for (path, kind) in self.survey.run(Reach::Near) {
            self.want(path, kind, &mut wanted);
        }
        // Change times lag the clock by up to a tick.
        self.began = SystemTime::now() - Duration::from_millis(20);
        wanted.into_iter().filter_map(|(path, protection)| self.protect(path, protection)).collect()
    }

    /// Moves aside what is new, and gives the protections that are due: again, or for the first time.
    pub fn look(&mut self, reach: Reach) -> Vec<(PathBuf, Protection)> {
        let is_replaced = |path: &Path, old: &Protected| {
            inode(path).is_some_and(|now| now != old.inode) && folder(path) == Some(old.folder)
        };
        let replaced = self.protected.iter().filter(|(path, old)| is_replaced(path, old));
        let mut wanted: BTreeMap<_, _> = replaced.map(|(path, old)| (path.clone(), old.protection.clone())).collect();
        wanted.keys().for_each(|path| self.distrust_replacement(path));

        let is_first_far_look = reach == Reach::Far && !self.survey.has_gone_far;
        let mut known: HashSet<Inode> = self.protected.values().map(|protected| protected.inode).collect();
        known.extend(wanted.keys().filter_map(|path| inode(path)));
        for (path, kind) in self.survey.run(reach) {
            let is_protected = |path: &Path| inode(path).is_some_and(|inode| known.contains(&inode));
            let is_in_protected = kind == Kind::Hook && path.parent().is_some_and(is_protected);
            // One that was replaced during this walk has its turn at the next look.
            let is_due = self.protected.get(&path).is_some_and(|old| is_replaced(&path, old));
            if is_protected(&path) || is_in_protected || is_due {
                continue;
            }
            if is_first_far_look && self.is_untouched(&path, kind) {
                self.want(path, kind, &mut wanted);
            } else if let Err(error) = self.vet(&path, kind)
                && error.kind() != io::ErrorKind::NotFound
            {
                self.tell(format!(
                    "cannot move {} aside ({error}); look at it before you use the project",
                    path.display()
                ));
            }
        }
        wanted.into_iter().filter_map(|(path, protection)| self.protect(path, protection)).collect()
    }

    /// A namespace that the session makes can shed its mounts, and then replace a path as if from outside.
    /// So what git would start from a replacement is not taken on trust.
    fn distrust_replacement(&mut self, path: &Path) {
        let Some(old) = self.protected.get_mut(path) else { return };
        old.was_replaced = true;
        match (old.protection.clone(), old.first.clone(), old.latest.clone()) {
            (Protection::Copy(_), Some(first), Some(latest))
                if read(path).ok().is_none_or(|now| self.git.adds_a_program(&first, &now)) =>
            {
                let sound = if self.git.adds_a_program(&first, &latest) { first } else { latest };
                let _ = self.replace(path, &sound);
            }
            (Protection::ReadOnly | Protection::Scratch(_), None, _) if !path.is_symlink() => {
                files::entries(path).iter().for_each(|(hook, _)| drop(self.vet(hook, Kind::Hook)));
            }
            (Protection::ReadOnly, None, _) => drop(self.move_aside(path)),
            _ => {}
        }
    }

    /// The last look, once nothing of the session runs any more.
    pub fn at_end(&mut self) {
        self.look(Reach::Far);
        // It may have been written since, through a descriptor from before it was protected again.
        let replaced =
            Vec::from_iter(self.protected.iter().filter(|(_, own)| own.was_replaced).map(|(path, _)| path.clone()));
        replaced.iter().for_each(|path| self.distrust_replacement(path));
        for (path, protected) in std::mem::take(&mut self.protected) {
            let now = read(&path).ok();
            if let (Protection::Copy(copy), Some(base)) = (&protected.protection, &protected.latest) {
                let left = read(copy).map(|copy| self.git.keep_harmless(&path, base, &copy)).unwrap_or_default();
                if !left.is_empty() {
                    self.tell(format!(
                        "these changes to {} ended with the session: {}",
                        path.display(),
                        left.join(", ")
                    ));
                }
            }
            let changed = match (&protected.protection, &protected.first, &now) {
                (Protection::Copy(_), Some(first), Some(now)) => self.git.adds_a_risk(first, now),
                (Protection::ReadOnly, Some(first), Some(now)) => first != now,
                _ => false,
            };
            if changed {
                self.tell(format!("{} changed during the session; if that was not you, look at it", path.display()));
            }
        }
    }

    /// Passes the notices on to `run`, if that is still there.
    pub fn report(&mut self, run: &Channel) {
        self.notices.drain(..).for_each(|notice| drop(run.send(&Report::Event(Event::Notice(notice)))));
    }

    /// The folders in which a change calls for another look.
    pub fn folders(&self) -> BTreeSet<PathBuf> {
        let parents = self.protected.keys().filter_map(|path| path.parent());
        parents.map(Into::into).chain(self.survey.folders().cloned()).collect()
    }

    /// Whether a change to this entry could matter. Most are a build's, and must cost next to nothing.
    pub fn cares_about(&self, folder: &Path, name: &OsStr, is_folder: bool) -> bool {
        let path = folder.join(name);
        self.survey.cares_about(&path, is_folder) || self.protected.contains_key(&path)
    }

    fn want(&mut self, path: PathBuf, kind: Kind, wanted: &mut BTreeMap<PathBuf, Protection>) {
        let is_link = path.is_symlink();
        // What a link leads to runs just the same.
        if let Some(target) = fs::canonicalize(&path).ok().filter(|target| is_link && self.plan.is_writable(target)) {
            let protection =
                if matches!(kind, Kind::Container | Kind::GitLink) { Protection::Pin } else { Protection::ReadOnly };
            wanted.insert(target, protection);
        }
        let copy = self.copies.join(format!("{}-{}", self.protected.len(), wanted.len()));
        let protection = match kind {
            Kind::Hook => return,
            _ if is_link => Protection::ReadOnly,
            Kind::Container => Protection::Pin,
            Kind::GitConfig => Protection::Copy(copy),
            // husky writes its stubs anew at each install.
            Kind::Hooks if path.ends_with("_") && self.protected.is_empty() => Protection::Scratch(copy),
            Kind::File | Kind::Hooks | Kind::GitLink | Kind::CommonDir => Protection::ReadOnly,
        };
        wanted.insert(path, protection);
    }

    fn protect(&mut self, path: PathBuf, protection: Protection) -> Option<(PathBuf, Protection)> {
        let (inode, folder) = (inode(&path)?, folder(&path)?);
        let latest =
            matches!(protection, Protection::ReadOnly | Protection::Copy(_)).then(|| read(&path).ok()).flatten();
        let old = self.protected.remove(&path);
        let protection = match (protection, &latest) {
            (Protection::Copy(copy), Some(content)) if self.refresh(&copy, old.as_ref(), content).is_ok() => {
                Protection::Copy(copy)
            }
            // Only at launch, before the session can put anything in the copies' folder.
            (Protection::Scratch(copy), _) if old.is_none() && copy_files(&path, &copy).is_ok() => {
                Protection::Scratch(copy)
            }
            (Protection::Copy(_) | Protection::Scratch(_), _) => Protection::ReadOnly,
            (protection, _) => protection,
        };
        let was_replaced = old.as_ref().is_some_and(|old| old.was_replaced);
        let first = old.map_or(latest.clone(), |old| old.first);
        self.protected.insert(
            path.clone(),
            Protected { protection: protection.clone(), inode, folder, was_replaced, first, latest },
        );
        Some((path, protection))
    }

    /// Makes the session's copy anew from the real file, with what the session has changed so far.
    fn refresh(&self, copy: &Path, old: Option<&Protected>, content: &[u8]) -> io::Result<()> {
        // The session can write in the copies' folder, so the draft is made beside it.
        let draft = self.copies.with_extension("draft");
        fs::write(&draft, content)?;
        if let Some((base, own)) = old.and_then(|old| old.latest.as_ref()).zip(read(copy).ok()) {
            self.git.replay(&draft, base, &own);
        }
        fs::rename(draft, copy)
    }

    fn tell(&mut self, notice: String) {
        if !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
    }
}
