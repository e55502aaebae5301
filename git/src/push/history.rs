//! Walks the history behind a ref's old and new commits.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet, VecDeque};
use std::rc::Rc;

use garita_policy::RefChange;

use super::objects::{Commit, Id};
use super::store::Store;

const MAX_TIES: usize = 100;

/// The commits that a pack holds of one ref's history, the newest first.
pub(super) struct Sent {
    pub commits: Vec<Id>,
    /// Where the history leaves the pack.
    pub bases: Vec<Id>,
    /// One of them has no parent.
    pub has_root: bool,
    /// The pack holds no others.
    pub is_complete: bool,
}

pub(super) struct Comparison {
    pub change: RefChange,
    /// Absent where a commit that it depends on could not be read.
    pub difference: Option<Difference>,
}

pub(super) struct Difference {
    pub added: Vec<Id>,
    pub dropped: Vec<Id>,
}

/// `old` is not looked for, since the server has it.
pub(super) fn sent(store: &mut Store, new: &str, old: Option<&str>) -> Sent {
    let mut sent = Sent { commits: Vec::new(), bases: Vec::new(), has_root: false, is_complete: true };
    let mut queue = VecDeque::from([new.to_owned()]);
    let mut seen = HashSet::from([new.to_owned()]);
    while let Some(id) = queue.pop_front() {
        let commit = if old == Some(&id) { None } else { store.sent_commit(&id) };
        let Some(commit) = commit else {
            sent.bases.push(id);
            continue;
        };
        sent.commits.push(id);
        sent.has_root |= commit.parents.is_empty();
        if !store.take_steps(1 + commit.parents.len()) {
            sent.is_complete = false;
            return sent;
        }
        for parent in &commit.parents {
            if seen.insert(parent.clone()) {
                queue.push_back(parent.clone());
            }
        }
    }
    sent.is_complete = store.has_whole_pack() || sent.bases.iter().all(|base| old == Some(base));
    sent
}

/// Follows both histories, the newest commits first, until all that is left belongs to both.
///
/// No commit behind `old` can have `old` behind it. So if every path from `new` has reached such a commit, or its
/// end, without passing `old`, the push is proved to drop `old`.
pub(super) fn compare(store: &mut Store, old: &str, new: &str) -> Comparison {
    let mut walk = Walk::default();
    walk.mark(store, new, Side::New);
    walk.mark(store, old, Side::Old);
    while !walk.open.is_empty() && store.take_steps(1) {
        let Some((_, Reverse(index))) = walk.queue.pop() else { break };
        walk.expand(store, index);
    }

    let is_finished = store.take_steps(0);
    walk.settle_ties(store);
    let old = &walk.nodes[walk.indexes[old]];
    let is_known = |side| walk.nodes.iter().all(|node| node.side != side || node.commit.is_some());
    let change = match old.side {
        Side::Both => RefChange::FastForward,
        _ if is_finished && is_known(Side::New) => RefChange::Rewrite,
        _ => RefChange::Unproved,
    };
    let is_exact = is_finished && old.commit.is_some() && is_known(Side::New) && is_known(Side::Old);
    let difference = is_exact.then(|| Difference { added: walk.only(Side::New), dropped: walk.only(Side::Old) });
    Comparison { change, difference }
}

/// Which of the two commits leads to a commit.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Old,
    New,
    Both,
}

struct Node {
    id: Id,
    commit: Option<Rc<Commit>>,
    side: Side,
    /// Its parents have been marked.
    is_expanded: bool,
}

#[derive(Default)]
struct Walk {
    nodes: Vec<Node>,
    indexes: HashMap<Id, usize>,
    /// The nodes that are not expanded, by their time and then in the order of their discovery.
    queue: BinaryHeap<(i64, Reverse<usize>)>,
    /// Those of them that only one side has reached.
    open: HashSet<usize>,
}

impl Walk {
    /// A shared commit may have behind it, from the same second, one that only one side has reached so far.
    fn settle_ties(&mut self, store: &mut Store) {
        let one_sided = self.nodes.iter().filter(|node| node.side != Side::Both);
        let Some(oldest) = one_sided.filter_map(|node| Some(node.commit.as_ref()?.time)).min() else { return };
        for _ in 0..MAX_TIES {
            match self.queue.pop() {
                Some((time, Reverse(index))) if time >= oldest && store.take_steps(1) => self.expand(store, index),
                _ => break,
            }
        }
    }

    fn expand(&mut self, store: &mut Store, index: usize) {
        self.open.remove(&index);
        let node = &mut self.nodes[index];
        node.is_expanded = true;
        let side = node.side;
        let Some(commit) = node.commit.clone() else { return };
        for parent in &commit.parents {
            if store.take_steps(1) {
                self.mark(store, parent, side);
            }
        }
    }

    fn mark(&mut self, store: &mut Store, id: &str, side: Side) {
        match self.indexes.get(id) {
            Some(&index) if self.nodes[index].side != side => self.mark_as_shared(index),
            Some(_) => {}
            None => {
                let index = self.nodes.len();
                let commit = store.commit(id);
                self.queue.push((commit.as_ref().map_or(i64::MAX, |commit| commit.time), Reverse(index)));
                if side != Side::Both {
                    self.open.insert(index);
                }
                self.indexes.insert(id.into(), index);
                self.nodes.push(Node { id: id.into(), commit, side, is_expanded: false });
            }
        }
    }

    /// Also marks what has been seen behind it, since times that are equal or wrong let one side run ahead.
    fn mark_as_shared(&mut self, index: usize) {
        let mut pending = vec![index];
        while let Some(index) = pending.pop() {
            let node = &mut self.nodes[index];
            if node.side == Side::Both {
                continue;
            }
            node.side = Side::Both;
            self.open.remove(&index);
            if node.is_expanded
                && let Some(commit) = &node.commit
            {
                pending.extend(commit.parents.iter().filter_map(|parent| self.indexes.get(parent)));
            }
        }
    }

    fn only(&self, side: Side) -> Vec<Id> {
        self.nodes.iter().filter(|node| node.side == side).map(|node| node.id.clone()).collect()
    }
}
