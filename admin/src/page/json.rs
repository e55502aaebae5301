//! JSON bodies. axum's own `Json` would quote a bad body in its error, and a body here can hold a secret.

use std::time::Duration;

use axum::extract::{FromRequest, Request};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde::de::DeserializeOwned;
use serde_json::Value;
use zeroize::Zeroizing;

use super::error::ApiError;

/// A client that stalls would hold its connection for ever.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Json<T>(pub T);

pub(super) type ApiResult = Result<Json<Value>, ApiError>;

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Json<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _state: &S) -> Result<Self, ApiError> {
        let body = read_body(request).await?;
        serde_json::from_slice(&body).map(Self).or(Err(ApiError::Malformed))
    }
}

/// Reads up to the route's `DefaultBodyLimit`.
async fn read_body(request: Request) -> Result<Zeroizing<Vec<u8>>, ApiError> {
    match tokio::time::timeout(BODY_TIMEOUT, Bytes::from_request(request, &())).await {
        Ok(Ok(body)) => Ok(Zeroizing::new(body.into())),
        Ok(Err(rejection)) if rejection.status() == StatusCode::PAYLOAD_TOO_LARGE => Err(ApiError::TooLarge),
        Ok(Err(_)) | Err(_) => Err(ApiError::Malformed),
    }
}

impl IntoResponse for Json<Value> {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, "application/json")], self.0.to_string()).into_response()
    }
}
