//! Finds a commit by its id: in the pack, or else in the project's repository.

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use super::objects::{Commit, HashKind, Id, RawObject};
use super::pack::Pack;
use super::repository::Repository;

/// For all the refs of one push. A step looks at one commit, or at one link to a parent.
const MAX_STEPS: usize = 100_000;
const MAX_NESTED_TAGS: usize = 8;

pub(super) struct Store {
    hash: HashKind,
    pack: Pack,
    /// Taken when the repository is opened. Most pushes never need that.
    project: Option<PathBuf>,
    repository: Option<Repository>,
    commits: HashMap<Id, Option<Rc<Commit>>>,
    steps_left: usize,
}

impl Store {
    pub fn new(pack: &[u8], hash: HashKind, project: Option<PathBuf>) -> Self {
        let pack = Pack::read(pack, hash);
        Self { hash, pack, project, repository: None, commits: HashMap::new(), steps_left: MAX_STEPS }
    }

    pub fn has_whole_pack(&self) -> bool {
        self.pack.is_whole
    }

    /// False once the push has had its share of work.
    pub fn take_steps(&mut self, steps: usize) -> bool {
        self.steps_left = self.steps_left.saturating_sub(steps);
        self.steps_left > 0
    }

    /// What the tags in the pack lead to from this id, or else the id itself.
    pub fn peel(&self, id: &str) -> Id {
        let mut id = id.to_owned();
        for _ in 0..MAX_NESTED_TAGS {
            match self.pack.get(&id).and_then(|object| object.tag_target(self.hash)) {
                Some(target) => id = target,
                None => break,
            }
        }
        id
    }

    /// A commit that the pack holds.
    pub fn sent_commit(&mut self, id: &str) -> Option<Rc<Commit>> {
        if self.pack.get(id).is_none() {
            self.open_repository();
        }
        self.pack.get(id)?;
        self.commit(id)
    }

    pub fn commit(&mut self, id: &str) -> Option<Rc<Commit>> {
        if let Some(known) = self.commits.get(id) {
            return known.clone();
        }
        if self.pack.get(id).is_none() {
            self.open_repository();
        }
        let commit = match self.pack.get(id) {
            Some(object) => object.as_commit(self.hash),
            None => self.read_from_repository(id).and_then(|object| object.as_commit(self.hash)),
        };
        let commit = commit.map(Rc::new);
        self.commits.insert(id.into(), commit.clone());
        commit
    }

    /// Also completes a thin pack, whose deltas may be commits.
    fn open_repository(&mut self) {
        let Some(project) = self.project.take() else { return };
        self.repository = Repository::open(&project).ok();
        for id in self.pack.missing_bases() {
            if let Some(base) = self.read_from_repository(&id) {
                self.pack.supply_base(base);
            }
        }
    }

    fn read_from_repository(&mut self, id: &str) -> Option<RawObject> {
        let read = self.repository.as_mut()?.commit(id, self.hash);
        if read.is_err() {
            self.repository = None;
        }
        read.ok()?
    }
}
