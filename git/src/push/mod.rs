//! Finds out what a push does: whether it loses history, and which commits it brings.
//!
//! The server moves a ref only from the old id that the push names, to the new one. Everything here is read from
//! objects that hash to those ids, or to ids that such objects name, so it holds whoever supplied the objects.

mod describe;
mod entry;
mod history;
mod objects;
mod pack;
mod repository;
mod store;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use bytes::Bytes;
use garita_policy::{GitPush, text};
use tokio::sync::{OwnedMutexGuard, Semaphore};

use crate::wire::Commands;
use describe::describe;
use objects::HashKind;
use store::Store;

/// How much of a pack is read. git puts the commits first.
pub const MAX_PACK_BYTES: usize = 8 << 20;
/// Past this many lines, a card names the refs without their commits.
const MAX_LINES_WITH_COMMITS: usize = 200;
static EXAMINATIONS: Semaphore = Semaphore::const_new(2);

/// The objects that follow a push's commands.
pub struct SentPack {
    /// All of the pack, or as much of its start as `MAX_PACK_BYTES` allows.
    pub start: Bytes,
    /// Of the whole pack, if that is known.
    pub size: Option<u64>,
}

pub struct ExaminedPush {
    pub push: GitPush,
    /// For the card, one fact a line.
    pub lines: Vec<String>,
    /// For the log, which keeps no commit's subject.
    pub summary: String,
}

/// `project` is a folder in the repository from which the push probably comes. It is read where the pack alone does
/// not tell. `session_turn` is kept until the work is over, even if the client leaves first.
pub async fn examine(
    repository: &str,
    commands: Commands,
    pack: SentPack,
    project: Option<PathBuf>,
    session_turn: OwnedMutexGuard<()>,
) -> ExaminedPush {
    let repository = repository.to_owned();
    let turn = EXAMINATIONS.acquire().await;
    let examination = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        let _session_turn = session_turn;
        examine_now(repository, commands, &pack, project)
    });
    examination.await.expect("examining a push does not panic")
}

fn examine_now(repository: String, commands: Commands, pack: &SentPack, project: Option<PathBuf>) -> ExaminedPush {
    let first_id = commands.refs.iter().find_map(|command| command.new.as_deref());
    let mut store = Store::new(&pack.start, first_id.map_or(HashKind::Sha1, HashKind::of_id), project);
    let mut refs: Vec<_> = commands.refs.iter().map(|command| describe(&mut store, command)).collect();
    // A notification shows only the first lines.
    refs.sort_by_key(|described| !described.update.change.can_lose_work());

    let title = match pack.size {
        Some(size @ 1..) => format!("git push to {repository} ({} of objects)", text::size(size)),
        _ => format!("git push to {repository}"),
    };
    let mut headlines = vec![title.clone()];
    let mut lines = vec![title];
    if commands.is_signed {
        lines.push("This is a signed push. Garita CANNOT TELL whether it rewrites history.".into());
    }
    headlines.extend(commands.extras.iter().cloned());
    lines.extend(commands.extras.iter().cloned());
    let mut updates = Vec::new();
    for described in refs {
        headlines.push(described.headline.clone());
        lines.push(described.headline);
        if lines.len() < MAX_LINES_WITH_COMMITS {
            lines.extend(described.lines);
        }
        updates.push(described.update);
    }
    let push = GitPush { repository, updates, has_extras: !commands.extras.is_empty() };
    ExaminedPush { push, lines, summary: headlines.join("; ") }
}
