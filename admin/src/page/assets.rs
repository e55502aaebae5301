//! The page's own files, which are built into the binary.

use axum::response::{IntoResponse, Response};
use http::Uri;
use http::header::CONTENT_TYPE;

use super::error::ApiError;

const JAVASCRIPT: &str = "text/javascript";

pub(super) async fn serve(uri: Uri) -> Response {
    let (content_type, content) = match uri.path() {
        "/" | "/index.html" => ("text/html; charset=utf-8", include_str!("../../assets/index.html")),
        "/style.css" => ("text/css", include_str!("../../assets/style.css")),
        "/icon.svg" => ("image/svg+xml", include_str!("../../assets/icon.svg")),
        "/activity.js" => (JAVASCRIPT, include_str!("../../assets/activity.js")),
        "/api.js" => (JAVASCRIPT, include_str!("../../assets/api.js")),
        "/app.js" => (JAVASCRIPT, include_str!("../../assets/app.js")),
        "/dom.js" => (JAVASCRIPT, include_str!("../../assets/dom.js")),
        "/sessions.js" => (JAVASCRIPT, include_str!("../../assets/sessions.js")),
        "/settings.js" => (JAVASCRIPT, include_str!("../../assets/settings.js")),
        "/waiting.js" => (JAVASCRIPT, include_str!("../../assets/waiting.js")),
        _ => return ApiError::NotFound.into_response(),
    };
    ([(CONTENT_TYPE, content_type)], content).into_response()
}
