//! `policy explain`: what would happen to a request, with each credential of its host and with none.

use std::collections::BTreeSet;

use anyhow::Result;
use garita_admin::protocol::{PolicyText, Request};
use garita_policy::{Action, Asker, Claim, Decision, Effect, Name, Policy, Signature, Standing, text};

use crate::client::Client;
use crate::console::{BAD, DIM, GOOD, say};

pub fn explain(client: &Client, method: &str, url: &str) -> Result<()> {
    let request = Action::of_request(method, url).map_err(anyhow::Error::msg)?;
    let current: PolicyText = client.connect_unlocked()?.call(&Request::Policy)?;
    let policy = Policy::parse(&current.text, &Default::default())?;

    let names: BTreeSet<Name> =
        policy.credentials_of(&request.target.host).map(|credential| credential.name.clone()).collect();
    for name in names {
        let action = Action { claim: Claim::Placed(name.clone()), ..request.clone() };
        say!("With {name}: {}", describe_verdict(&policy, &action))?;
    }
    let action = Action { claim: Claim::None, ..request };
    say!("With no credential: {}", describe_verdict(&policy, &action))?;
    if action.effect == Effect::Write {
        say!("{DIM}A git fetch or a GraphQL query is known by its body, and counts as a read.{DIM:#}")?;
    }
    Ok(())
}

fn describe_verdict(policy: &Policy, action: &Action) -> String {
    // Who the caller is decides only whether its session needs a card, so any caller will do.
    let caller = Asker { signature: Signature::Pinned, agent: None, scope: None };
    let needs = match policy.judge(action, caller) {
        Ok(needs) => needs,
        Err(refusal) => {
            return format!("{BAD}refused{BAD:#} ({}): {}", refusal.code, text::visible(&refusal.message));
        }
    };
    if policy.standing(&action.target) == Standing::Allowed {
        return format!("{GOOD}passes{GOOD:#} untouched, since the host is allowed");
    }
    match needs.decision {
        None => format!("{GOOD}passes{GOOD:#} in an approved session"),
        Some(Decision::Call) => "asks, each time".into(),
        Some(Decision::HostReads) => "asks, once a session, for reads from this host".into(),
        Some(Decision::HostWrites) => "asks, once a session, for writes to this host".into(),
    }
}
