//! What classifying finds out for the later stages, besides the action.

use std::ops::Range;
use std::sync::Arc;

use garita_logins::TokenCall;
use garita_policy::KeyFingerprint;

use super::claim::Place;
use super::graphql;
use crate::message::Origin;

pub(crate) struct RequestInfo {
    pub origin: Arc<Origin>,
    /// Where the request's placeholder stands.
    pub place: Option<Place>,
    /// The bytes of its body that are the placeholder, in the field that its preset declares.
    pub place_in_form: Option<Range<usize>>,
    /// What it offers in exchange for tokens, if it goes to where an agent's login is issued.
    pub grant: Option<KeyFingerprint>,
    pub is_for_model_api: bool,
    pub is_upgrade: bool,
    /// Present where the request is a call to an agent's login host.
    pub token_call: Option<Box<TokenCall>>,
}

/// What was parsed in order to find the request's effect, so that its card need not parse it again.
pub(crate) enum ParsedBody {
    None,
    GraphQl(Box<graphql::Batch>),
    /// The operations that an AWS request names, each as `service:Operation`.
    AwsCalls(Vec<String>),
    /// What the card and the log say of a push.
    GitPush {
        lines: Vec<String>,
        summary: String,
    },
}
