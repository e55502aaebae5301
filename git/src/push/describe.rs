//! Works out what a push does to one ref, and says so for its card.

use garita_policy::{RefChange, RefUpdate, text};

use super::history::{self, Comparison, Difference, Sent};
use super::objects::Id;
use super::store::Store;
use crate::wire::RefCommand;

const LISTED_COMMITS: usize = 20;
const LISTED_BASES: usize = 3;

pub(super) struct DescribedRef {
    pub update: RefUpdate,
    /// The ref, its ids, and what happens to it.
    pub headline: String,
    /// Its commits.
    pub lines: Vec<String>,
}

pub(super) fn describe(store: &mut Store, command: &RefCommand) -> DescribedRef {
    let name = &command.name;
    let (change, headline, listing) = match (&command.old, &command.new) {
        (None, None) => (RefChange::Delete, format!("DELETE {name}"), Listing::default()),
        (Some(old), None) => (RefChange::Delete, format!("DELETE {name} (was {})", short(old)), Listing::default()),
        (None, Some(new)) => (RefChange::Create, format!("create {name} at {}", short(new)), list_new(store, new)),
        (Some(old), Some(new)) => {
            let (change, effect, listing) = if name.starts_with("refs/tags/") {
                (RefChange::Rewrite, "MOVES THE TAG", list_new(store, new))
            } else {
                let (change, listing) = list_update(store, old, new);
                (change, effect_of(change), listing)
            };
            (change, format!("update {name} {} → {}: {effect}", short(old), short(new)), listing)
        }
    };
    let update = RefUpdate { name: name.clone(), change, commits: listing.count.map(|count| count as u32) };
    DescribedRef { update, headline, lines: listing.lines }
}

#[derive(Default)]
struct Listing {
    lines: Vec<String>,
    /// Of the commits that the ref gains.
    count: Option<usize>,
}

fn effect_of(change: RefChange) -> &'static str {
    match change {
        RefChange::FastForward => "a fast-forward",
        RefChange::Rewrite => "REWRITES HISTORY",
        _ => "Garita CANNOT TELL whether this rewrites history",
    }
}

fn list_new(store: &mut Store, new: &str) -> Listing {
    let sent = history::sent(store, &store.peel(new), None);
    Listing { count: sent.is_complete.then_some(sent.commits.len()), lines: list_sent(store, &sent) }
}

fn list_update(store: &mut Store, old: &str, new: &str) -> (RefChange, Listing) {
    let sent = history::sent(store, new, Some(old));
    let comparison = if sent.is_complete && !sent.has_root && sent.bases == [old] {
        // The pack is proof enough, as it is for most pushes.
        let difference = Difference { added: sent.commits.clone(), dropped: Vec::new() };
        Comparison { change: RefChange::FastForward, difference: Some(difference) }
    } else {
        history::compare(store, old, new)
    };
    let Some(Difference { added, dropped }) = comparison.difference else {
        let mut lines = list_sent(store, &sent);
        lines.push("Garita cannot read enough of the history to list all that the ref gains or loses.".into());
        return (comparison.change, Listing { lines, count: None });
    };
    let mut lines = list_commits(store, "Drops", &dropped);
    lines.extend(list_commits(store, "Adds", &added));
    (comparison.change, Listing { lines, count: Some(added.len()) })
}

fn list_sent(store: &mut Store, sent: &Sent) -> Vec<String> {
    let mut lines = list_commits(store, "Sends", &sent.commits);
    if !sent.bases.is_empty() {
        lines.push(if sent.commits.is_empty() { "Points to:" } else { "On top of:" }.into());
        lines.extend(subjects(store, &sent.bases, LISTED_BASES));
    }
    if !sent.is_complete {
        lines.push("Garita read only part of the objects, so it cannot tell whether more commits are sent.".into());
    }
    lines
}

fn list_commits(store: &mut Store, verb: &str, ids: &[Id]) -> Vec<String> {
    if ids.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![format!("{verb} {}:", text::count(ids.len(), "commit"))];
    lines.extend(subjects(store, ids, LISTED_COMMITS));
    lines
}

fn subjects(store: &mut Store, ids: &[Id], limit: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for id in ids.iter().take(limit) {
        lines.push(match store.commit(id) {
            // The bar marks the agent's text, so that it cannot pass for Garita's.
            Some(commit) => format!("│ {} {}", short(id), commit.subject),
            None => format!("{}, which Garita cannot read", short(id)),
        });
    }
    if ids.len() > limit {
        lines.push(format!("and {} more", ids.len() - limit));
    }
    lines
}

fn short(id: &str) -> &str {
    &id[..12]
}
