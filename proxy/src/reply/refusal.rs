//! A refusal as an HTTP response.

use garita_git::{ExpectedReport, PUSH_TYPE, rejection_of_unread_push};
use garita_policy::{Code, Refusal};
use http::header::{CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderMap, Response, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::body::ReplyBody;

const ESCAPED_IN_GRPC_MESSAGE: &AsciiSet = &CONTROLS.add(b'%');

/// The body is JSON wherever a client can show that, labelled as the client needs.
pub(crate) enum RefusalFormat {
    Json,
    /// git prints only `text/plain`.
    Git,
    /// git reads the reply to a push only if its status is 200, and only in its own protocol.
    /// It has no report until the push's refs have been read.
    GitPush(Option<Box<ExpectedReport>>),
    /// gRPC clients read a status and a message from headers.
    Grpc,
}

impl RefusalFormat {
    pub fn for_request(headers: &HeaderMap) -> Self {
        let starts_with =
            |name, start: &[u8]| headers.get(name).is_some_and(|value| value.as_bytes().starts_with(start));
        if starts_with(USER_AGENT, b"git/") {
            if starts_with(CONTENT_TYPE, PUSH_TYPE.as_bytes()) { Self::GitPush(None) } else { Self::Git }
        } else if starts_with(CONTENT_TYPE, b"application/grpc") {
            Self::Grpc
        } else {
            Self::Json
        }
    }

    pub fn response(self, refusal: &Refusal) -> Response<ReplyBody> {
        let (status, grpc_status) = statuses(refusal.code);
        let message = format!("Garita: {}", refusal.message);
        let mut response = Response::builder().status(status).header("garita-error", refusal.code.to_string());
        if let Some(seconds) = refusal.retry_after {
            response = response.header(RETRY_AFTER, seconds);
        }
        let json = serde_json::json!({
            "error": refusal.code,
            "message": message,
            "retry": refusal.retry_after.is_some(),
            "operation": refusal.operation,
        });
        let body = ReplyBody::local(format!("{json}\n"));
        let response = match self {
            Self::Json => response.header(CONTENT_TYPE, "application/json").body(body),
            Self::Git => response.header(CONTENT_TYPE, "text/plain; charset=utf-8").body(body),
            Self::GitPush(report) => {
                let reason = format!("garita: {refusal}");
                let rejection = match report {
                    Some(report) => report.rejection(&reason),
                    None => rejection_of_unread_push(&reason),
                };
                response
                    .status(StatusCode::OK)
                    .header(CONTENT_TYPE, "application/x-git-receive-pack-result")
                    .body(ReplyBody::local(rejection))
            }
            Self::Grpc => {
                let message = format!("{}: {message}", refusal.code);
                response
                    .status(StatusCode::OK)
                    .header(CONTENT_TYPE, "application/grpc")
                    .header("grpc-status", grpc_status)
                    .header("grpc-message", utf8_percent_encode(&message, ESCAPED_IN_GRPC_MESSAGE).to_string())
                    .body(ReplyBody::empty())
            }
        };
        response.expect("each header is plain ASCII")
    }
}

/// The status in HTTP and in gRPC.
fn statuses(code: Code) -> (StatusCode, u16) {
    const INVALID_ARGUMENT: u16 = 3;
    const PERMISSION_DENIED: u16 = 7;
    const RESOURCE_EXHAUSTED: u16 = 8;
    const UNAVAILABLE: u16 = 14;
    match code {
        Code::BadRequest => (StatusCode::BAD_REQUEST, INVALID_ARGUMENT),
        Code::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, RESOURCE_EXHAUSTED),
        Code::RateLimited => (StatusCode::TOO_MANY_REQUESTS, RESOURCE_EXHAUSTED),
        Code::ApprovalTimeout | Code::AuditUnavailable => (StatusCode::SERVICE_UNAVAILABLE, UNAVAILABLE),
        Code::Upstream => (StatusCode::BAD_GATEWAY, UNAVAILABLE),
        _ => (StatusCode::FORBIDDEN, PERMISSION_DENIED),
    }
}
