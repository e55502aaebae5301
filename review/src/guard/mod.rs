//! Guards one session's project, from its launch to a last look when it has ended.
//!
//! Only the top of a project is read before the launch. The rest of the *survey* goes on while the session runs.

mod baseline;
mod branches;
mod git_folder;
mod memory;
mod rebase;
mod scan;
mod sites;
mod visit;
mod walk;
mod watch;
mod work_tree;

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use watch::{Detail, Unwatched, Watch};

use crate::answer::refresh;
use crate::files::{self, Time};
use crate::git::config;
use crate::private::PrivateGit;
use crate::project::Project;
use crate::review::State;
use crate::store::Store;
use baseline::{Baseline, Journal, LastBaseline};
use memory::Memory;
use sites::GitSources;
use visit::Visitor;
use walk::{Site, Walk};

/// One step of the survey ends after this many folders, or this many sites. The first step is before the launch.
const STEP_FOLDERS: usize = 64;
const STEP_SITES: usize = 8;
/// A last look that fails is tried by this many wardens in all.
const LAST_LOOKS: u32 = 3;

pub struct Guard {
    visitor: Visitor,
    journal: Option<Journal>,
    private: Option<PrivateGit>,
    survey: Walk,
    /// The sites that the survey has visited.
    surveyed: HashSet<Site>,
    due: Due,
    /// What the person is told when the session ends.
    notices: Vec<String>,
}

/// What has changed since the last look.
#[derive(Default)]
struct Due {
    sites: BTreeSet<Site>,
    /// Folders that may have become sites.
    folders: BTreeSet<PathBuf>,
    /// New folders, with all that is in them.
    trees: BTreeSet<PathBuf>,
    merge: bool,
}

/// Who takes a last look.
#[derive(Clone, Copy, PartialEq)]
pub enum Finisher {
    /// It can read all that a session could have closed, so after a few failures there is no use in trying again.
    Warden,
    Command,
}

/// Takes the last look of each session whose guard was killed. Gives what to tell the person.
pub fn finish_interrupted(store: &Store, finisher: Finisher) -> Vec<String> {
    let mut notices = Vec::new();
    for (journal, baseline) in Journal::abandoned(store) {
        let guard = Guard::new(store, baseline, Some(journal));
        if let Some(private) = &guard.private {
            private.remove_unused_mount_point();
        }
        notices.extend(guard.finish(finisher));
    }
    notices
}

impl Guard {
    /// Call it before the session can write. What the person should know at launch is added to `notices`.
    pub fn start(project: &Project, store: &Store, watch: &mut dyn Watch, notices: &mut Vec<String>) -> Self {
        let mut guard = Self::new(store, Baseline { project: project.clone(), ..Baseline::default() }, None);
        if let Some(private) = &guard.private {
            watch.watch(&private.settings(), Detail::AllChanges);
            watch.watch(&private.copies(), Detail::AllChanges);
            watch.watch(&private.copies().join(PrivateGit::HOOKS), Detail::AllChanges);
        }
        for site in own_sites(project) {
            guard.visitor.visit(site, &mut guard.surveyed, watch);
        }
        guard.walk_on(watch);
        guard.find_git_dirs_ahead();
        if let Err(error) = guard.open_journal() {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            guard.visitor.memory.baseline.launched.get_or_insert(now.as_nanos() as Time);
            notices
                .push(format!("cannot write the journal ({error}), so nothing is reviewed if this session is killed"));
        }
        guard
    }

    pub fn is_surveying(&self) -> bool {
        !self.survey.is_done()
    }

    /// Takes the survey one short step further.
    pub fn survey(&mut self, watch: &mut dyn Watch) {
        self.walk_on(watch);
        if let Some(journal) = self.journal.as_ref().filter(|_| self.survey.is_done()) {
            // Without this, the journal from the launch still serves.
            let _ = journal.save(&self.visitor.memory.store, &self.visitor.memory.baseline);
        }
    }

    /// Notes a change to a watched entry, for the next [`Self::look`]. Most are a build's, and cost a few look-ups.
    pub fn notice(&mut self, path: &Path, is_new_folder: bool) {
        let project = &self.visitor.memory.baseline.project;
        let Some((folder, name)) = path.parent().zip(path.file_name()) else { return };
        self.due.sites.extend(self.visitor.sites_that_read(path).cloned());
        if let Some(private) = &self.private {
            let is_merged =
                |top: &Path| path == top.join(PrivateGit::CONFIG) || path.starts_with(top.join(PrivateGit::HOOKS));
            self.due.merge |=
                is_merged(private.git_dir()) || is_merged(&private.copies()) || is_merged(&private.settings());
        }
        if !project.contains(path) || walk::is_under_dot_git(folder) {
            return;
        }
        if walk::may_make_site(name) {
            self.due.folders.insert(folder.into());
        }
        if is_new_folder && name != ".git" {
            self.due.trees.insert(path.into());
        }
    }

    /// For when changes were lost: the next look takes in the whole project.
    pub fn notice_everything(&mut self) {
        self.notice_top();
        self.due.trees.extend(self.visitor.memory.baseline.project.roots.iter().cloned());
    }

    /// For where nothing reports changes: the next look takes in the project's own folders and repository.
    pub fn notice_top(&mut self) {
        self.due.sites.extend(own_sites(&self.visitor.memory.baseline.project));
        self.due.merge = true;
    }

    pub fn is_look_due(&self) -> bool {
        self.due.merge || !(self.due.sites.is_empty() && self.due.folders.is_empty() && self.due.trees.is_empty())
    }

    /// Looks at what has been noticed.
    pub fn look(&mut self, watch: &mut dyn Watch) {
        let due = std::mem::take(&mut self.due);
        let project = self.visitor.memory.baseline.project.clone();
        let mut visited = HashSet::new();
        for site in due.sites.into_iter().chain(due.folders.iter().flat_map(|folder| walk::sites_at(folder))) {
            self.visitor.visit(site, &mut visited, watch);
        }
        // After the real git folder is checked, so that what is held there does not reach the sessions' copy.
        if due.merge {
            self.merge();
        }
        let mut walk = Walk::of_new(&project, due.trees);
        while !walk.is_done() {
            step(&mut walk, &mut self.visitor, &mut visited, watch);
        }
        self.withdraw_settled();
    }

    /// Whether a review was filed, changed or withdrawn since the last call.
    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.visitor.has_news)
    }

    /// The project's git folders that the guard has found, or looked at again, since the last call.
    pub fn take_git_dirs(&mut self) -> BTreeSet<PathBuf> {
        std::mem::take(&mut self.visitor.seen_git_dirs)
    }

    /// The last look, once nothing of the session runs any more. Gives what to tell the person.
    pub fn finish(mut self, finisher: Finisher) -> Vec<String> {
        // What failed before is tried again now.
        self.visitor.failures.clear();
        self.visitor.is_last_look = true;
        self.notice_everything();
        let baseline = &self.visitor.memory.baseline;
        self.due.sites.extend(baseline.folders.keys().cloned().map(Site::Folder));
        self.due.sites.extend(baseline.git_dirs.keys().cloned().map(Site::GitDir));
        self.look(&mut Unwatched);

        let Visitor { mut memory, mut failures, .. } = self.visitor;
        for (git_dir, error) in branches::check_all(&memory) {
            failures.insert(format!("cannot review the new commits in {} ({error})", git_dir.display()));
        }
        for git_dir in memory.baseline.git_dirs.keys() {
            if let Err(error) = rebase::check(&memory, git_dir) {
                failures.insert(format!("cannot review the unfinished rebase in {} ({error})", git_dir.display()));
            }
        }
        // Without it, the next session goes by the files' times alone.
        let _ = LastBaseline::save(&memory.store, &memory.baseline);
        if finisher == Finisher::Warden {
            memory.baseline.failed_looks += 1;
        }
        if let Some(journal) = self.journal {
            if failures.is_empty() || memory.baseline.failed_looks >= LAST_LOOKS {
                journal.close();
            } else {
                let _ = journal.save(&memory.store, &memory.baseline);
            }
        }
        self.notices.extend(failures);
        self.notices
    }

    fn new(store: &Store, baseline: Baseline, journal: Option<Journal>) -> Self {
        let memory = Memory::new(store.clone(), baseline);
        let project = &memory.baseline.project;
        let private = PrivateGit::of(project, store);
        let sources = GitSources {
            global_hooks: config::global_hooks_path(&memory.git, &project.home),
            private_config: private.as_ref().map(|private| private.settings().join(PrivateGit::CONFIG)),
        };
        Self {
            survey: Walk::new(project, &project.roots),
            visitor: Visitor::new(memory, sources),
            journal,
            private,
            surveyed: HashSet::new(),
            due: Due::default(),
            notices: Vec::new(),
        }
    }

    fn open_journal(&mut self) -> io::Result<()> {
        let memory = &mut self.visitor.memory;
        let journal = self.journal.insert(Journal::new(&memory.store)?);
        memory.baseline.launched = Some(journal.time().ok_or(io::ErrorKind::NotFound)?);
        journal.save(&memory.store, &memory.baseline)
    }

    fn walk_on(&mut self, watch: &mut dyn Watch) {
        let sites_before = self.surveyed.len();
        for _ in 0..STEP_FOLDERS {
            if self.survey.is_done() || self.surveyed.len() - sites_before >= STEP_SITES {
                break;
            }
            step(&mut self.survey, &mut self.visitor, &mut self.surveyed, watch);
        }
        self.visitor.memory.baseline.is_complete = self.survey.is_done();
    }

    /// A few sites end the survey's first step, but finding the next repositories is quick if they are not read.
    fn find_git_dirs_ahead(&mut self) {
        let project = &self.visitor.memory.baseline.project;
        let mut ahead = self.survey.clone();
        for site in (0..STEP_FOLDERS).flat_map(|_| ahead.step(project, &mut Unwatched)).flatten() {
            let git_dir = match site {
                Site::Folder(folder) => folder.join(".git"),
                Site::GitDir(git_dir) => git_dir,
            };
            if files::is_folder(&git_dir) {
                self.visitor.seen_git_dirs.insert(git_dir);
            }
        }
    }

    fn merge(&mut self) {
        let Some(private) = &self.private else { return };
        let memory = &self.visitor.memory;
        if let Err(error) = private.merge(&memory.store, &memory.git, &mut self.notices) {
            self.visitor.failures.insert(private.failure(&error));
        }
    }

    /// Withdraws this session's reviews of changes that have been undone.
    fn withdraw_settled(&mut self) {
        let Visitor { memory, filed, has_news, .. } = &mut self.visitor;
        filed.retain(|id, review| {
            let before = memory.store.get(id);
            if before.is_some() && matches!(review.state, State::InForce | State::Held) {
                let _ = refresh(&memory.store, &memory.git, review);
            }
            let after = memory.store.get(id);
            *has_news |= after != before;
            after.is_some()
        });
    }
}

/// The sites that are read before the launch, however large the project is.
fn own_sites(project: &Project) -> Vec<Site> {
    let tops = project.repository.iter().map(|repository| &repository.top);
    tops.chain(&project.roots).cloned().map(Site::Folder).collect()
}

fn step(walk: &mut Walk, visitor: &mut Visitor, visited: &mut HashSet<Site>, watch: &mut dyn Watch) {
    match walk.step(&visitor.memory.baseline.project, watch) {
        Ok(sites) => {
            for site in sites {
                visitor.visit(site, visited, watch);
            }
        }
        Err(closed) => {
            visitor.failures.insert(format!("cannot look in {}, which is closed to you", closed.display()));
        }
    }
}
