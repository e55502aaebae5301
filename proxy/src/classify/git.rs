//! Knows the requests of git and git-lfs: which of their POSTs only read, and what a push does.

use std::path::Path;

use bytes::Bytes;
use garita_git::{ExpectedReport, MAX_PACK_BYTES, PUSH_TYPE, Push, SentPack};
use garita_policy::{GitPush, HttpAction, Refusal};
use http::header::{CONTENT_ENCODING, USER_AGENT};
use http::request::Parts;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::info::ParsedBody;
use crate::body::IncomingBody;
use crate::context::ClientConnection;
use crate::message::headers::media_type;

/// What git sends before a large push, to learn whether it is logged in.
const EMPTY_PUSH: &[u8] = b"0000";
const PUSH_PATH: &str = "/git-receive-pack";
const MAX_COMMAND_BYTES: usize = 1 << 20;

pub(super) fn is_from_lfs(head: &Parts) -> bool {
    head.headers.get(USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"git-lfs/"))
}

/// A fetch, a push's empty probe, or an LFS download or listing of locks: each by its path, type and body.
pub(super) async fn is_read(
    connection: &ClientConnection,
    action: &HttpAction,
    head: &Parts,
    body: &mut IncomingBody,
) -> Result<bool, Refusal> {
    let is_at = |suffix| action.query().is_none() && action.surely_ends_with(suffix);
    let may_be_empty_push = body.length() == Some(EMPTY_PUSH.len() as u64);
    let check: fn(&[u8]) -> bool = match media_type(&head.headers).as_str() {
        "application/x-git-upload-pack-request" if is_at("/git-upload-pack") => garita_git::is_fetch,
        PUSH_TYPE if is_at(PUSH_PATH) && may_be_empty_push => is_empty_push,
        "application/vnd.git-lfs+json" if is_at("/info/lfs/objects/batch") => is_lfs_download,
        "application/vnd.git-lfs+json" if is_at("/info/lfs/locks/verify") => is_lfs_lock_listing,
        _ => return Ok(false),
    };
    Ok(connection.hold(body).await?.inspect(&head.headers, check).await? == Some(true))
}

/// Whether any server might take this write for a push.
pub(super) fn may_be_push(action: &HttpAction, head: &Parts) -> bool {
    action.path().ends_with(PUSH_PATH) || media_type(&head.headers) == PUSH_TYPE
}

/// What is found out about a write that may be a push.
pub(super) struct SeenPush {
    pub push: GitPush,
    pub parsed_body: ParsedBody,
    pub expected_report: Option<ExpectedReport>,
}

/// Whether a request that `is_read` has passed is the empty probe.
pub(super) fn is_probe(head: &Parts, body: &IncomingBody) -> bool {
    body.length() == Some(EMPTY_PUSH.len() as u64) && media_type(&head.headers) == PUSH_TYPE
}

/// A push that is not sent as git sends one has no refs, and its card shows it as any other body.
pub(super) async fn examine_push(
    connection: &ClientConnection,
    action: &HttpAction,
    head: &Parts,
    body: &mut IncomingBody,
) -> Result<SeenPush, Refusal> {
    let repository = action.path().strip_suffix(PUSH_PATH).unwrap_or(action.path()).trim_start_matches('/');
    let unread = SeenPush {
        push: GitPush { repository: repository.into(), updates: Vec::new(), has_extras: true },
        parsed_body: ParsedBody::None,
        expected_report: None,
    };
    if media_type(&head.headers) != PUSH_TYPE || !action.surely_ends_with(PUSH_PATH) {
        return Ok(unread);
    }
    let held = connection.hold(body).await?;
    let is_compressed = head.headers.contains_key(CONTENT_ENCODING);
    let session_turn = connection.client.wait_for_push_turn().await?;
    let (start, _turn) = held.start(&head.headers, MAX_PACK_BYTES).await?;
    let Push::Commands(mut commands) = garita_git::read_push(&start[..start.len().min(MAX_COMMAND_BYTES)]) else {
        return Ok(unread);
    };
    let expected_report = commands.expected_report.take();
    let size = (!is_compressed).then(|| held.length - commands.length as u64);
    let pack = SentPack { start: Bytes::from(start).split_off(commands.length), size };
    let project = connection.client.project().map(Path::to_owned);
    let mut examined = garita_git::examine(repository, commands, pack, project, session_turn).await;
    examined.push.has_extras |= action.query().is_some();
    let parsed_body = ParsedBody::GitPush { lines: examined.lines, summary: examined.summary };
    Ok(SeenPush { push: examined.push, parsed_body, expected_report })
}

fn is_empty_push(body: &[u8]) -> bool {
    body == EMPTY_PUSH
}

fn is_lfs_download(body: &[u8]) -> bool {
    serde_json::from_slice::<LfsBatch>(body).is_ok_and(|batch| batch.operation == "download")
}

fn is_lfs_lock_listing(body: &[u8]) -> bool {
    serde_json::from_slice::<LfsLockListing>(body).is_ok()
}

/// Some servers match keys in any letter case, so no key beyond the protocol's own may stand beside `operation`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the fields only name the keys that may appear")]
struct LfsBatch {
    operation: String,
    objects: IgnoredAny,
    transfers: Option<IgnoredAny>,
    r#ref: Option<IgnoredAny>,
    hash_algo: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the fields only name the keys that may appear")]
struct LfsLockListing {
    r#ref: Option<IgnoredAny>,
    cursor: Option<String>,
    limit: Option<u64>,
}
