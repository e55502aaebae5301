//! Prepares a request for its card: holds the body, says what it does, and digests all that an approval binds.

pub(crate) mod body;
mod head;
mod json;
mod judged;
mod kind;
mod login;
mod multipart;
mod operations;
mod summary;
mod title;

use garita_gate::{ApprovalDetails, Unseen};
use garita_policy::Refusal;
use http::header::UPGRADE;
use http::request::Parts;

use crate::body::IncomingBody;
use crate::classify::{ParsedBody, RequestInfo};
use crate::context::ClientConnection;
use crate::message::is_grpc_call;
pub(crate) use judged::Judged;
use summary::Summary;

pub(crate) async fn prepare(
    connection: &ClientConnection,
    head: &Parts,
    info: &RequestInfo,
    body: &mut IncomingBody,
    parsed_body: ParsedBody,
    judged: Judged,
) -> Result<ApprovalDetails, Refusal> {
    if let Some(call) = &info.token_call {
        return Ok(login::details(call));
    }
    let snapshot = connection.proxy.gate.secrets.snapshot()?;
    let action = judged.into_action(head, info);
    let mut body_sha256 = None;
    let mut kind = None;
    let is_stream = is_grpc_call(head) && body.held().is_none();
    let summary = if is_stream {
        Summary::open_ended("a gRPC call")
    } else {
        // Held even for a session's card, since only a client whose body has been read is seen to leave.
        let held = connection.hold(body).await?;
        if held.length > 0 {
            body_sha256 = Some(held.sha256);
        }
        kind = kind::of(&snapshot.policy, &action, head, held).await?;
        body::summarise(head, info, held, parsed_body).await?
    };

    let unseen = if is_stream || head.headers.contains_key(UPGRADE) {
        Some(Unseen::OpenEnded)
    } else {
        summary.leaves_content_out().then_some(Unseen::NotShown)
    };
    let mut lines = Vec::new();
    if let Some(protocol) = head.headers.get(UPGRADE) {
        let protocol = String::from_utf8_lossy(protocol.as_bytes());
        lines.extend(Summary::open_ended(&format!("a switch to {protocol}")).lines);
    }
    lines.extend(summary.lines);
    lines.extend(head::masked_parameters(head));
    lines.extend(head::unusual_headers(head, info, summary.shows_content_type));
    let title = title::of(&snapshot.policy, &action, summary.publish);
    let digest = head::digest(head, info, body_sha256);
    Ok(ApprovalDetails { digest, lines, body_sha256, summary: summary.headline, title: Some(title), kind, unseen })
}
