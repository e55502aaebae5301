//! A request's effect in a few words, for its card's title.
//!
//! An agent can give any request a body that looks harmless. So the body names the effect only where the host, the
//! method and the path say that a server reads it in that way.

use garita_policy::{Effect, HttpAction, Policy};

const REGISTRY_SERVICES: [&str; 3] = ["crates", "npm", "pypi"];

/// `publish` is the headline of a body that has the form of a package's upload.
pub(super) fn of(policy: &Policy, action: &HttpAction, publish: Option<String>) -> String {
    let named = match (&action.push, &action.effect) {
        _ if !matches!(action.method.as_str(), "POST" | "PUT") => None,
        (Some(push), _) if action.surely_ends_with("/git-receive-pack") => Some(push.effect()),
        (None, Effect::Calls(calls)) if action.method == "POST" && !calls.is_empty() => Some(calls.join(", ")),
        _ => publish.filter(|_| is_at_publishing_endpoint(policy, action)),
    };
    named.unwrap_or_else(|| format!("{} {}", action.method, action.path()))
}

fn is_at_publishing_endpoint(policy: &Policy, action: &HttpAction) -> bool {
    let credential = action.claim.name().and_then(|name| policy.credential(name.as_str()));
    let service = credential.and_then(|credential| credential.http()?.service.as_ref());
    // npm takes a package at its name, and PyPI at `/legacy/`.
    let path = action.path().trim_matches('/');
    service.is_some_and(|service| REGISTRY_SERVICES.contains(&service.as_str()))
        && (!path.contains('/') || path == "api/v1/crates/new")
}

#[cfg(test)]
mod tests {
    use garita_policy::Claim;

    use super::*;

    #[test]
    fn a_body_cannot_give_another_request_the_title_of_a_publish() {
        let policy = Policy::parse("credentials: {npm: {service: npm}, api: {hosts: a.example}}", &[0; 32]).unwrap();
        for (credential, method, url, expected) in [
            ("npm", "PUT", "https://registry.npmjs.org/@team%2fapp", "Publish"),
            ("npm", "DELETE", "https://registry.npmjs.org/app", "DELETE /app"),
            ("npm", "PUT", "https://registry.npmjs.org/-/org/team/user", "PUT /-/org/team/user"),
            ("api", "PUT", "https://a.example/app", "PUT /app"),
        ] {
            let claim = Claim::Placed(credential.parse().unwrap());
            let action = HttpAction { claim, ..HttpAction::new(method, url).unwrap() };
            assert_eq!(of(&policy, &action, Some("Publish".into())), expected);
        }
    }
}
