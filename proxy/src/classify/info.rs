//! What classifying finds out for the later stages, besides the action.

use std::sync::Arc;

use garita_logins::TokenCall;

use super::claim::Place;
use super::graphql;
use crate::message::Origin;

pub(crate) struct RequestInfo {
    pub origin: Arc<Origin>,
    /// Where the request's placeholder stands.
    pub place: Option<Place>,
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
}
