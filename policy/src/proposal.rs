//! The smallest change to a policy that would let a refused request go ahead.

use serde_yaml::{Mapping, Value};

use crate::action::{Action, Effect, HttpAction};
use crate::caller::Signature;
use crate::credential::Credential;
use crate::edit;
use crate::error::PolicyError;
use crate::host::HostPattern;
use crate::path::readings;
use crate::placeholder::Salt;
use crate::policy::{HostClass, Policy};
use crate::rules::{Match, Rules};
use crate::verdict::Requester;

/// The new text. A write that it lets through still asks, as any other does.
pub fn propose(policy: &Policy, action: &HttpAction) -> Result<String, PolicyError> {
    let target = &action.target;
    let mut text = policy.text.clone();
    if policy.host_class(target) == HostClass::Denied {
        let mut denied = strings(edit::get(&text, "hosts", "deny")?.as_ref());
        // A pattern with a star denies other hosts too, so it stays.
        let is_this_host = |pattern: HostPattern| pattern.exact().is_some() && pattern.matches(target, target.port);
        denied.retain(|host| !host.parse().is_ok_and(is_this_host));
        text = edit::set(&text, "hosts", "deny", Some(denied.into()))?;
    }

    if let Some(claimed) = action.claim.name().and_then(|name| policy.credential(name.as_str())) {
        text = loosen_credential(&text, claimed, action, true)?;
    } else {
        for credential in policy.http_credentials_of(&target.host) {
            text = loosen_credential(&text, credential, action, false)?;
        }
        // What is left is `hosts.other`, a private address or telemetry, and naming the host settles each.
        let is_still_refused = text == policy.text || check_passes(&text, action).is_err();
        if is_still_refused && policy.host_class(target) != HostClass::Credentialed {
            text = allow_host(&text, action)?;
        }
    }

    check_passes(&text, action)?;
    if text == policy.text {
        return Err(PolicyError::new("The policy as it is now does not refuse this."));
    }
    Ok(text)
}

/// A credential's denies hold for every request to its host. Its `hosts` and `only` matter only if it `is_claimed`.
fn loosen_credential(
    text: &str,
    credential: &Credential,
    action: &HttpAction,
    is_claimed: bool,
) -> Result<String, PolicyError> {
    let Some(http) = credential.http() else { return Ok(text.into()) };
    let name = credential.name.as_str();
    let before = edit::get(text, "credentials", name)?;
    let before: Mapping = before.and_then(|entry| entry.as_mapping().cloned()).unwrap_or_default();
    let mut entry = before.clone();

    // The path is the agent's, and a star in it must not become a wildcard.
    let path = action.path().replace('*', "%2A");
    let has_one_host = matches!(&http.hosts[..], [only] if only.exact().as_ref() == Some(&action.target.host));
    let host = if has_one_host { "" } else { action.target.host.as_str() };
    let mut add_rule = |key: &str| {
        let mut rules = strings(before.get(key));
        rules.push(format!("{} {host}{path}", action.method));
        entry.insert(key.into(), rules.into());
    };
    if matches(&http.deny, action) && !matches(&http.deny_except, action) {
        add_rule("deny_except");
    }
    if is_claimed && http.only.as_ref().is_some_and(|only| !matches(only, action)) {
        add_rule("only");
    }
    if is_claimed && !http.is_bound_to(&action.target) {
        let mut hosts = credential.destinations();
        hosts.push(authority(action));
        entry.insert("hosts".into(), hosts.into());
    }
    if entry == before { Ok(text.into()) } else { edit::set(text, "credentials", name, Some(entry.into())) }
}

fn allow_host(text: &str, action: &HttpAction) -> Result<String, PolicyError> {
    let list = if action.effect == Effect::Read { "read" } else { "allow" };
    let mut allowed = strings(edit::get(text, "hosts", list)?.as_ref());
    if allowed.contains(&authority(action)) {
        return Ok(text.into());
    }
    allowed.push(authority(action));
    edit::set(text, "hosts", list, Some(allowed.into()))
}

fn check_passes(text: &str, action: &HttpAction) -> Result<(), PolicyError> {
    let anyone = Requester { signature: Signature::Pinned, agent: None, scope: None };
    match Policy::parse(text, &Salt::default())?.judge(&Action::Http(action.clone()), anyone) {
        Ok(_) => Ok(()),
        Err(refusal) => Err(PolicyError::new(format!("No small change would allow this. {}", refusal.message))),
    }
}

fn matches(rules: &Rules, action: &HttpAction) -> bool {
    let readings = readings(action.path());
    matches!(rules.find(&action.method, &action.target.host, || &readings), Match::Yes(_))
}

fn authority(action: &HttpAction) -> String {
    action.target.authority(action.scheme.default_port())
}

/// A list's items, or its one value.
pub(crate) fn strings(value: Option<&Value>) -> Vec<String> {
    let items = match value {
        Some(Value::Sequence(items)) => items.as_slice(),
        Some(item) => std::slice::from_ref(item),
        None => &[],
    };
    items.iter().filter_map(Value::as_str).map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::action::Claim;

    const TEXT: &str = "\
credentials:
  a:
    hosts: a.example
    only:
    - GET /v1/**
    deny:
    - '* /v1/x'
  github:
    service: github
hosts:
  other: deny
";

    fn added_lines(credential: &str, method: &str, url: &str) -> Option<String> {
        let claim = credential.parse().map_or(Claim::None, Claim::Placed);
        let action = HttpAction { claim, ..HttpAction::new(method, url).unwrap() };
        let proposed = propose(&Policy::parse(TEXT, &[0; 32]).unwrap(), &action).ok()?;
        let difference = edit::difference(TEXT, &proposed);
        let added: Vec<&str> = difference.lines().filter_map(|line| line.strip_prefix('+')).map(str::trim).collect();
        Some(added.join(" "))
    }

    #[test]
    fn a_proposal_changes_only_what_stands_in_the_way() {
        assert_eq!(added_lines("a", "PUT", "https://a.example/v2/**?q").unwrap(), "- PUT /v2/%2A%2A");
        assert_eq!(added_lines("a", "GET", "https://a.example/v1/x").unwrap(), "deny_except: - GET /v1/x");
        assert_eq!(added_lines("a", "GET", "https://b.example/v1/y").unwrap(), "hosts: [a.example, b.example]");
        assert_eq!(added_lines("", "GET", "https://c.example:8443/").unwrap(), "read: - c.example:8443");
        assert_eq!(added_lines("", "PUT", "https://c.example/").unwrap(), "allow: - c.example");
        assert_eq!(added_lines("github", "DELETE", "https://api.github.com/repos/a/b"), None);
    }
}
