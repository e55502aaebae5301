//! The card for a new login. It leaves out the request's body, whose code could be traded for the tokens.

use garita_gate::ApprovalDetails;
use garita_logins::TokenCall;
use sha2::{Digest, Sha256};

pub(super) fn details(call: &TokenCall) -> ApprovalDetails {
    let lines = [
        "NEW LOGIN: it replaces this agent's login, outside Garita too",
        "Approve only if you have just signed in yourself",
    ];
    ApprovalDetails {
        digest: Sha256::digest(call.login_body().expose()).into(),
        lines: lines.map(String::from).into(),
        summary: Some("a new login".into()),
        title: Some("replace this agent's login".into()),
        ..ApprovalDetails::default()
    }
}
