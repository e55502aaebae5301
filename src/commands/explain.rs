//! `policy explain`: what would happen to a request, with each credential of its host and with none.

use std::collections::BTreeSet;

use anyhow::Result;
use garita_admin::protocol::{PolicyText, Request};
use garita_policy::{
    Action, ApprovalKind, Claim, Effect, HostClass, HttpAction, Name, Policy, Requester, Signature, text,
};

use crate::client::Client;
use crate::console::{BAD, DIM, GOOD, say};

pub fn explain(client: &Client, method: &str, url: &str) -> Result<()> {
    let request = HttpAction::new(method, url).map_err(anyhow::Error::msg)?;
    let current: PolicyText = client.connect_unlocked()?.call(&Request::Policy)?;
    let policy = Policy::parse(&current.text, &Default::default())?;

    let names: BTreeSet<Name> =
        policy.http_credentials_of(&request.target.host).map(|credential| credential.name.clone()).collect();
    for name in names {
        let action = HttpAction { claim: Claim::Placed(name.clone()), ..request.clone() };
        say!("With {name}: {}", describe_verdict(&policy, &action))?;
    }
    let action = HttpAction { claim: Claim::None, ..request };
    say!("With no credential: {}", describe_verdict(&policy, &action))?;
    if action.effect == Effect::Write {
        say!("{DIM}A git fetch or a GraphQL query is known by its body, and counts as a read.{DIM:#}")?;
    }
    Ok(())
}

fn describe_verdict(policy: &Policy, action: &HttpAction) -> String {
    // Who the caller is decides only whether its session needs a card, so any caller will do.
    let caller = Requester { signature: Signature::Pinned, agent: None, scope: None };
    let requirements = match policy.judge(&Action::Http(action.clone()), caller) {
        Ok(requirements) => requirements,
        Err(refusal) => {
            return format!("{BAD}refused{BAD:#} ({}): {}", refusal.code, text::visible(&refusal.message));
        }
    };
    if policy.host_class(&action.target) == HostClass::Allowed {
        return format!("{GOOD}passes{GOOD:#} untouched, since the host is allowed");
    }
    match requirements.approval {
        None if policy.host_class(&action.target) == HostClass::Readable => {
            format!("{GOOD}passes{GOOD:#} with no card")
        }
        None => format!("{GOOD}passes{GOOD:#} in an approved session"),
        Some(ApprovalKind::HostReads(_)) => "asks, once a session, for reads from this host".into(),
        Some(ApprovalKind::HostWrites(_)) => "asks, once a session, for writes to this host".into(),
        Some(ApprovalKind::ForeignKeys(..)) => "asks, once a session, for each key".into(),
        Some(_) if requirements.may_last => "asks, each time, unless a grant covers it".into(),
        Some(_) => "asks, each time".into(),
    }
}
