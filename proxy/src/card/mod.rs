//! Prepares a request for its card: holds the body, says what it does, and digests all that an approval binds.

pub(crate) mod body;
mod head;
mod json;
mod login;
mod multipart;
mod summary;

use garita_gate::ApprovalDetails;
use garita_policy::Refusal;
use http::header::UPGRADE;
use http::request::Parts;

use crate::body::IncomingBody;
use crate::classify::{ParsedBody, RequestInfo};
use crate::context::ClientConnection;
use crate::message::is_grpc_call;
use summary::Summary;

pub(crate) async fn prepare(
    connection: &ClientConnection,
    head: &Parts,
    info: &RequestInfo,
    body: &mut IncomingBody,
    parsed_body: ParsedBody,
) -> Result<ApprovalDetails, Refusal> {
    if let Some(call) = &info.token_call {
        return Ok(login::details(call));
    }
    let mut body_sha256 = None;
    let summary = if is_grpc_call(head) && body.held().is_none() {
        Summary::open_ended("a gRPC call")
    } else {
        // Held even for a session's card, since only a client whose body has been read is seen to leave.
        let held = connection.hold(body).await?;
        if held.length > 0 {
            body_sha256 = Some(held.sha256);
        }
        body::summarise(head, info, held, parsed_body).await?
    };

    let mut lines = Vec::new();
    if let Some(protocol) = head.headers.get(UPGRADE) {
        let protocol = String::from_utf8_lossy(protocol.as_bytes());
        lines.extend(Summary::open_ended(&format!("a switch to {protocol}")).lines);
    }
    lines.extend(summary.lines);
    lines.extend(head::masked_parameters(head));
    lines.extend(head::unusual_headers(head, info, summary.shows_content_type));
    Ok(ApprovalDetails { digest: head::digest(head, info, body_sha256), lines, body_sha256, summary: summary.headline })
}
