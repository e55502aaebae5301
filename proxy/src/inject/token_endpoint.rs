//! Posts a form to a token endpoint. The form and the answer are kept only in memory that is wiped.

use bytes::Bytes;
use garita_gate::TokenRequest;
use garita_policy::json_fields::{JsonFields, SecretText};
use garita_policy::{Refusal, Secret};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Request, StatusCode};
use http_body_util::BodyExt;
use zeroize::{Zeroize, Zeroizing};

use crate::body::OutgoingBody;
use crate::message::Origin;
use crate::send::{self, HostBody, SendOptions};

const MAX_ANSWER_BYTES: usize = 1 << 20;
/// The error codes of RFC 6749, section 5.2. An answer may repeat the secret, so nothing else of it is passed on.
const CODES_ABOUT_CLIENT: [&str; 3] = ["invalid_client", "invalid_request", "unauthorized_client"];
const CODES_ABOUT_GRANT: [&str; 3] = ["invalid_grant", "unsupported_grant_type", "invalid_scope"];

#[derive(Debug, thiserror::Error)]
pub(super) enum EndpointError {
    #[error("its URL is malformed")]
    MalformedUrl,
    /// Only the first sentence is shown, since the rest says what became of the request to the endpoint.
    #[error("{}", .0.message.split(". ").next().unwrap_or_default())]
    NoAnswer(Refusal),
    #[error("its answer was cut")]
    Cut,
    #[error("the token endpoint answered {}{}", .status.as_u16(), .code.map(|code| format!(" {code}")).unwrap_or_default())]
    Rejected { status: StatusCode, code: Option<&'static str> },
}

impl EndpointError {
    /// Whether the endpoint may have missed the client's id and secret.
    pub fn is_about_client(&self) -> bool {
        let Self::Rejected { status, code } = self else { return false };
        *status == StatusCode::UNAUTHORIZED || code.is_some_and(|code| CODES_ABOUT_CLIENT.contains(&code))
    }
}

/// The body of a successful answer.
pub(super) struct Answer(Zeroizing<Vec<u8>>);

impl Answer {
    pub fn fields(&self) -> JsonFields<'_> {
        JsonFields::parse(&self.0).unwrap_or_default()
    }

    pub fn into_secret(self) -> Secret {
        Secret::new(&self.0)
    }
}

pub(super) async fn post(
    token_request: &TokenRequest,
    authorization: Option<HeaderValue>,
    form: &[(&str, &str)],
) -> Result<Answer, EndpointError> {
    let mut request = build(token_request, "application/x-www-form-urlencoded", encode_form(form))?;
    if let Some(authorization) = authorization {
        request.headers_mut().insert(AUTHORIZATION, authorization);
    }
    exchange(token_request, request).await
}

/// For a token request whose secret is the whole body.
pub(super) async fn post_secret(
    token_request: &TokenRequest,
    content_type: &'static str,
    user_agent: Option<HeaderValue>,
) -> Result<Answer, EndpointError> {
    let body = Bytes::from_owner(Zeroizing::new(token_request.secret.expose().to_vec()));
    let mut request = build(token_request, content_type, body)?;
    if let Some(user_agent) = user_agent {
        request.headers_mut().insert(USER_AGENT, user_agent);
    }
    exchange(token_request, request).await
}

fn build(
    token_request: &TokenRequest,
    content_type: &str,
    body: Bytes,
) -> Result<Request<OutgoingBody>, EndpointError> {
    Request::post(&token_request.url)
        .header(ACCEPT, "application/json")
        .header(USER_AGENT, "garita")
        .header(CONTENT_TYPE, content_type)
        .body(OutgoingBody::of_bytes(body))
        .map_err(|_| EndpointError::MalformedUrl)
}

async fn exchange(token_request: &TokenRequest, mut request: Request<OutgoingBody>) -> Result<Answer, EndpointError> {
    let origin = Origin::of_url(request.uri()).map_err(EndpointError::NoAnswer)?;
    let sent = send::request(token_request.route(), &origin, &mut request, SendOptions::default()).await;
    let response = sent.map_err(|error| EndpointError::NoAnswer(error.into_refusal()))?;

    let status = response.status();
    let answer = read_answer(response.into_body()).await?;
    let fields = answer.fields();
    if status.is_success() && fields.raw("error").is_none() {
        return Ok(answer);
    }
    let error = fields.text("error").unwrap_or_default();
    let code = CODES_ABOUT_CLIENT.into_iter().chain(CODES_ABOUT_GRANT).find(|code| *code == *error);
    Err(EndpointError::Rejected { status, code })
}

/// One value, escaped as in a form.
pub(super) fn encode_value(value: &str) -> SecretText {
    // Room for every byte to be escaped, since a buffer that grows leaves a copy behind.
    let mut encoded = Zeroizing::new(String::with_capacity(3 * value.len()));
    encoded.extend(form_urlencoded::byte_serialize(value.as_bytes()));
    encoded
}

fn encode_form(form: &[(&str, &str)]) -> Bytes {
    let capacity = form.iter().map(|(name, value)| 3 * (name.len() + value.len()) + 2).sum();
    let encoded = form_urlencoded::Serializer::new(String::with_capacity(capacity)).extend_pairs(form).finish();
    Bytes::from_owner(Zeroizing::new(encoded.into_bytes()))
}

async fn read_answer(mut body: HostBody) -> Result<Answer, EndpointError> {
    let mut answer = Zeroizing::new(Vec::new());
    while let Some(frame) = body.frame().await {
        let Ok(data) = frame.map_err(|_| EndpointError::Cut)?.into_data() else { continue };
        let length = answer.len() + data.len();
        if length > MAX_ANSWER_BYTES {
            return Err(EndpointError::Cut);
        }
        // Grown by hand, so that the smaller buffer is wiped.
        if length > answer.capacity() {
            let mut larger = Zeroizing::new(Vec::with_capacity(2 * length));
            larger.extend_from_slice(&answer);
            answer = larger;
        }
        answer.extend_from_slice(&data);
        if let Ok(mut data) = data.try_into_mut() {
            data.zeroize();
        }
    }
    Ok(Answer(answer))
}
