//! The page's own files, which are built into the binary.

use axum::response::{IntoResponse, Response};
use http::Uri;
use http::header::CONTENT_TYPE;

use super::error::ApiError;

/// Each file's name, with its content.
macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../assets/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "activity.js",
    "answers.js",
    "api.js",
    "app.js",
    "connection.js",
    "credential-forms.js",
    "credentials.js",
    "icon.svg",
    "index.html",
    "log.js",
    "notices.js",
    "passkeys.js",
    "policy.js",
    "proof.js",
    "sessions.js",
    "settings.js",
    "steady.js",
    "store.js",
    "style.css",
    "timeline.js",
    "ui.js",
    "vendor/preact.LICENSE",
    "vendor/preact.mjs",
    "waiting.js",
    "webauthn.js",
];

pub(super) async fn serve(uri: Uri) -> Response {
    let wanted = if uri.path() == "/" { "index.html" } else { uri.path().trim_start_matches('/') };
    let Some((name, content)) = FILES.iter().find(|(name, _)| *name == wanted) else {
        return ApiError::NotFound.into_response();
    };
    let content_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css",
        Some("svg") => "image/svg+xml",
        Some("js" | "mjs") => "text/javascript",
        _ => "text/plain",
    };
    ([(CONTENT_TYPE, content_type)], *content).into_response()
}
