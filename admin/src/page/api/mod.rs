//! The page's calls: each is a POST of JSON. A sign-in is enough to read and to answer cards, and a change asks for
//! proof again. The gate's calls block, so handlers make them through `spawn_blocking`.

mod cards;
mod change;
mod log;
mod log_format;
mod log_query;
mod poll;
mod proof;
mod report;
mod settings;

use std::sync::Arc;

use axum::Router;
use axum::routing::post;

use super::state::PageState;

/// The calls that need no sign-in.
pub(super) fn public_routes() -> Router<Arc<PageState>> {
    Router::new()
        .route("/api/sign_in", post(proof::sign_in))
        .route("/api/passkey_request", post(proof::passkey_request))
}

pub(super) fn private_routes() -> Router<Arc<PageState>> {
    Router::new()
        .route("/api/state", post(poll::poll))
        .route("/api/approve", post(cards::approve))
        .route("/api/deny", post(cards::deny))
        .route("/api/revoke", post(cards::revoke))
        .route("/api/revoke_grant", post(cards::revoke_grant))
        .route("/api/lock", post(cards::lock))
        .route("/api/log", post(log::search))
        .route("/api/timeline", post(log::timeline))
        .route("/api/report", post(report::report))
        .route("/api/verify", post(log::verify))
        .route("/api/last_use", post(log::last_use))
        .route("/api/settings", post(settings::show))
        .route("/api/difference", post(settings::difference))
        .route("/api/propose", post(settings::propose))
        .route("/api/passkey_creation", post(settings::passkey_creation))
        .route("/api/change", post(change::change))
}
