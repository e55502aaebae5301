//! Finds the key in a request to an OAuth token endpoint. It is in the body, and decides whose tokens come back.

use std::collections::BTreeMap;

use garita_policy::{KeyFingerprint, Refusal};
use http::request::Parts;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde::de::value::{Error, MapDeserializer};

use crate::body::IncomingBody;
use crate::context::ClientConnection;
use crate::message::{FORM_TYPE, has_only_type};

/// Parts of the names of fields that could hold another grant, in any spelling.
const GRANT_WORDS: [&str; 4] = ["token", "grant", "code", "assertion"];

/// serde refuses a repeat of either named field.
#[derive(Deserialize)]
struct Refresh {
    grant_type: String,
    refresh_token: String,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

/// The refresh token, if the request is plainly a refresh. For anything else, such as a new login, the whole body
/// stands for the key, and so it is foreign.
pub(super) async fn key(
    connection: &ClientConnection,
    head: &Parts,
    body: &mut IncomingBody,
) -> Result<KeyFingerprint, Refusal> {
    let held = connection.hold(body).await?;
    let refresh = if head.uri.query().is_some() {
        None
    } else if has_only_type(&head.headers, "application/json") {
        held.inspect(&head.headers, |json| serde_json::from_slice(json).ok()).await?.flatten()
    } else if has_only_type(&head.headers, FORM_TYPE) {
        held.inspect(&head.headers, parse_form).await?.flatten()
    } else {
        None
    };
    Ok(match refresh.filter(Refresh::is_plain) {
        Some(refresh) => KeyFingerprint::of(refresh.refresh_token),
        None => KeyFingerprint::of([&held.sha256[..], head.uri.query().unwrap_or_default().as_bytes()].concat()),
    })
}

fn parse_form(form: &[u8]) -> Option<Refresh> {
    // Some servers split at a semicolon too.
    if form.contains(&b';') {
        return None;
    }
    Refresh::deserialize(MapDeserializer::<_, Error>::new(form_urlencoded::parse(form).into_owned())).ok()
}

impl Refresh {
    fn is_plain(&self) -> bool {
        let could_hold_grant =
            |name: &String| !name.is_ascii() || GRANT_WORDS.iter().any(|word| name.to_ascii_lowercase().contains(word));
        self.grant_type == "refresh_token" && !self.others.keys().any(could_hold_grant)
    }
}
