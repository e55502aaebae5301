//! Signs an AWS request anew, with the real key.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    self, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings, UriPathNormalizationMode,
};
use aws_sigv4::sign::v4::SigningParams;
use garita_policy::Secret;
use http::Request;
use sha2::{Digest, Sha256};

use super::json_fields::JsonFields;
use crate::body::OutgoingBody;
use crate::classify::aws::{CONTENT_SHA256, Scope};
use crate::message::headers::sensitive_value;

/// Each text goes on from "The secret of NAME".
#[derive(Debug, thiserror::Error)]
pub(super) enum SigningError {
    #[error("is neither ACCESS_KEY_ID:SECRET_ACCESS_KEY nor a credential process's JSON")]
    NoKeys,
    #[error("cannot sign this request")]
    Unsignable,
}

pub(super) fn sign(request: &mut Request<OutgoingBody>, scope: &Scope, secret: &Secret) -> Result<(), SigningError> {
    let identity = keys_in_json(secret).or_else(|| keys_with_colons(secret)).ok_or(SigningError::NoKeys)?.into();
    for name in ["authorization", "x-amz-date", "x-amz-security-token"] {
        request.headers_mut().remove(name);
    }
    let mut settings = SigningSettings::default();
    if scope.is_s3() {
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
    }
    let parameters = SigningParams::builder()
        .identity(&identity)
        .region(&scope.region)
        .name(&scope.service)
        .time(SystemTime::now())
        .settings(settings)
        .build()
        .map_err(|_| SigningError::Unsignable)?;

    let is_signed = |name: &str| name != "accept-encoding" && (name.starts_with("x-amz-") || scope.covers_header(name));
    let headers = request
        .headers()
        .iter()
        .filter(|(name, _)| is_signed(name.as_str()))
        .filter_map(|(name, value)| Some((name.as_str(), str::from_utf8(value.as_bytes()).ok()?)));
    let body = SignableBody::Precomputed(payload_hash(request, scope));
    let signable = SignableRequest::new(request.method().as_str(), request.uri().to_string(), headers, body)
        .map_err(|_| SigningError::Unsignable)?;
    let signed = http_request::sign(signable, &parameters.into()).map_err(|_| SigningError::Unsignable)?;
    let (instructions, _signature) = signed.into_parts();
    let (new_headers, _query) = instructions.into_parts();
    for header in new_headers {
        let value = sensitive_value(&[header.value().as_bytes()]).ok_or(SigningError::Unsignable)?;
        request.headers_mut().insert(header.name(), value);
    }
    Ok(())
}

/// S3 checks the body against a declared hash, so such a body can stream. Any other was held and hashed.
fn payload_hash(request: &Request<OutgoingBody>, scope: &Scope) -> String {
    if scope.is_s3()
        && let Some(declared) = request.headers().get(CONTENT_SHA256).and_then(|value| value.to_str().ok())
    {
        return declared.to_owned();
    }
    match request.body().held() {
        Some(held) => hex::encode(held.sha256),
        None => hex::encode(Sha256::digest([])),
    }
}

/// What `aws configure export-credentials` and any other credential process print.
fn keys_in_json(secret: &Secret) -> Option<Credentials> {
    let fields = JsonFields::parse(secret.expose())?;
    let session_token = fields.text("SessionToken");
    let session_token = session_token.as_ref().map(|token| token.as_str());
    Some(credentials(&fields.text("AccessKeyId")?, &fields.text("SecretAccessKey")?, session_token))
}

fn keys_with_colons(secret: &Secret) -> Option<Credentials> {
    let mut parts = str::from_utf8(secret.expose()).ok()?.splitn(3, ':').map(str::trim);
    Some(credentials(parts.next()?, parts.next()?, parts.next()))
}

/// `Credentials` wipes its fields on drop.
fn credentials(key_id: &str, secret_key: &str, session_token: Option<&str>) -> Credentials {
    Credentials::new(key_id, secret_key, session_token.map(str::to_owned), None, "garita")
}
