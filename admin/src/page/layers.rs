//! The checks that a request passes on its way to a handler, and the headers that every reply gets.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use http::header::{AUTHORIZATION, HOST, ORIGIN};
use http::{HeaderName, HeaderValue, Method};

use super::error::ApiError;
use super::state::PageState;

const SECURITY_HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(super) async fn add_security_headers(mut response: Response) -> Response {
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Stops DNS rebinding, in which another site's name comes to stand for this address.
pub(super) async fn require_own_host(State(state): State<Arc<PageState>>, request: Request, next: Next) -> Response {
    match header(&request, HOST).strip_suffix(&format!(":{}", state.port)) {
        Some("localhost") => next.run(request).await,
        Some("127.0.0.1" | "[::1]") if request.method() == Method::GET => {
            Redirect::temporary(&state.origin).into_response()
        }
        _ => ApiError::WrongHost.into_response(),
    }
}

/// Stops calls from other pages, those on other ports of localhost included. A GET fetches only the page's files.
pub(super) async fn require_own_origin(State(state): State<Arc<PageState>>, request: Request, next: Next) -> Response {
    if request.method() != Method::GET && header(&request, ORIGIN) != state.origin {
        return ApiError::WrongOrigin.into_response();
    }
    next.run(request).await
}

/// Gives the handler the page's `SignIn`, and its `Authority`.
pub(super) async fn require_sign_in(
    State(state): State<Arc<PageState>>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let token = header(&request, AUTHORIZATION).strip_prefix("Bearer ").unwrap_or_default();
    let sign_in = state.sign_ins.find(token).ok_or(ApiError::UnknownToken)?;
    sign_in.check(&state.gate)?;
    request.extensions_mut().insert(sign_in.authority.clone());
    request.extensions_mut().insert(sign_in);
    Ok(next.run(request).await)
}

fn header(request: &Request, name: HeaderName) -> &str {
    request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
