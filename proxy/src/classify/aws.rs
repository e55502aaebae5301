//! Finds what a request that is signed for AWS calls.

use garita_policy::{Effect, Refusal};
use http::Method;
use http::request::Parts;

use crate::body::IncomingBody;
use crate::context::ClientConnection;
use crate::error::bad_request;
use crate::message::headers::media_type;

pub(crate) const CONTENT_SHA256: &str = "x-amz-content-sha256";

/// What the client signed for, with its placeholder as the access key.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Scope {
    pub region: String,
    pub service: String,
    signed_headers: String,
}

impl Scope {
    pub(super) fn parse(authorization: &[u8], placeholder: &str) -> Option<Self> {
        let fields = str::from_utf8(authorization).ok()?.strip_prefix("AWS4-HMAC-SHA256 ")?;
        let field = |name| fields.split(',').find_map(|field| field.trim().strip_prefix(name));
        let credential: Vec<&str> = field("Credential=")?.split('/').collect();
        let [key, _date, region, service, "aws4_request"] = credential[..] else { return None };
        let signed_headers = field("SignedHeaders=")?.into();
        (key == placeholder).then(|| Self { region: region.into(), service: service.into(), signed_headers })
    }

    /// Whether it is signed as S3 is. S3 Tables, S3 Vectors and S3 Files are signed like any other service.
    pub fn is_s3(&self) -> bool {
        matches!(self.service.as_str(), "s3" | "s3express" | "s3-object-lambda" | "s3-outposts")
    }

    pub fn covers_header(&self, name: &str) -> bool {
        self.signed_headers.split(';').any(|signed| signed == name)
    }
}

pub(super) struct Classification {
    /// `None` where the method tells the effect.
    pub effect: Option<Effect>,
    /// The operations that the request names, each as `service:Operation`.
    pub calls: Vec<String>,
}

pub(super) async fn classify(
    connection: &ClientConnection,
    scope: &Scope,
    head: &Parts,
    body: &mut IncomingBody,
) -> Result<Classification, Refusal> {
    let declared_hash = head.headers.get(CONTENT_SHA256);
    if declared_hash.is_some_and(|hash| hash.as_bytes().starts_with(b"STREAMING-AWS4")) {
        return Err(bad_request(
            "Chunk-signed uploads are not re-signed. Turn payload signing off in the client, as is usual over TLS.",
        ));
    }
    if scope.is_s3() {
        // The signature then needs the body's hash.
        if declared_hash.is_none() {
            connection.hold(body).await?;
        }
        let calls = Vec::from_iter(s3_write(scope, head).map(|operation| format!("s3:{operation}")));
        return Ok(Classification { effect: (!calls.is_empty()).then(|| Effect::Calls(calls.clone())), calls });
    }

    let is_at_root = head.uri.path() == "/";
    let Some(in_body) = connection.hold(body).await?.inspect(&head.headers, actions_in_form).await? else {
        // The query services take a call at any path.
        let calls = named_calls(scope, head, Vec::new());
        let may_be_call = is_at_root || media_type(&head.headers).contains("form-urlencoded") || !calls.is_empty();
        return Ok(Classification {
            effect: Some(if may_be_call { Effect::Unreadable } else { Effect::Write }),
            calls,
        });
    };
    let calls = named_calls(scope, head, in_body);
    if calls.is_empty() {
        return Ok(Classification { effect: None, calls });
    }
    let mut judged = calls.clone();
    // A REST service ignores these names, so there they must not pass a write off as something harmless.
    if !(is_at_root && matches!(head.method, Method::GET | Method::POST)) {
        judged.push(format!("{}:{} {}", scope.service, head.method, head.uri.path()));
    }
    Ok(Classification { effect: Some(Effect::Calls(judged)), calls })
}

/// Every name in `X-Amz-Target`, in the URL and in the body, since each protocol takes a different one.
fn named_calls(scope: &Scope, head: &Parts, in_body: Vec<String>) -> Vec<String> {
    let mut names = Vec::new();
    for target in head.headers.get_all("x-amz-target") {
        let target = String::from_utf8_lossy(target.as_bytes());
        names.push(target.rsplit('.').next().unwrap_or_default().to_owned());
    }
    names.extend(actions_in_form(head.uri.query().unwrap_or_default().as_bytes()));
    names.extend(in_body);
    names.iter().map(|name| format!("{}:{}", scope.service, name.trim())).collect()
}

pub(crate) fn actions_in_form(form: &[u8]) -> Vec<String> {
    let is_action = |name: &str| name.eq_ignore_ascii_case("action") || name.eq_ignore_ascii_case("operation");
    form_urlencoded::parse(form).filter(|(name, _)| is_action(name.trim())).map(|(_, value)| value.into()).collect()
}

/// The operation of an S3 request that is no read, as far as the method and the query tell it.
fn s3_write(scope: &Scope, head: &Parts) -> Option<String> {
    let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    let mut keys: Vec<String> = query.map(|(name, _)| name.into_owned()).filter(|name| name != "x-id").collect();
    keys.sort();
    let is_copy = head.headers.contains_key("x-amz-copy-source");
    // The APIs that manage S3 can be signed for under its name, but ignore these keys.
    let stores_objects = matches!(&*scope.service, "s3" | "s3express")
        && !head.uri.host().is_some_and(|host| host.contains("-control") || host.contains("s3tables"));
    let operation = match (head.method.as_str(), keys.join(" ").as_str()) {
        ("GET", "session") => "CreateSession",
        ("GET" | "HEAD" | "OPTIONS", _) => return None,
        (method, _) if !stores_objects => return Some(format!("{method} {}", head.uri.path())),
        ("PUT", "") if is_copy => "CopyObject",
        ("PUT", "") => "PutObject or CreateBucket",
        ("PUT", "partNumber uploadId") if is_copy => "UploadPartCopy",
        ("PUT", "partNumber uploadId") => "UploadPart",
        ("POST", "uploads") => "CreateMultipartUpload",
        ("POST", "uploadId") => "CompleteMultipartUpload",
        ("POST", "delete") => "DeleteObjects",
        ("DELETE", "uploadId") => "AbortMultipartUpload",
        ("DELETE", "" | "versionId") => "DeleteObject or DeleteBucket",
        (method, keys) => return Some(format!("{method} of {keys}")),
    };
    Some(operation.into())
}
