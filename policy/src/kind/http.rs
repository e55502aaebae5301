//! The kind of an HTTP request: its method, its host, its path with ids as `*`, and the operations that it names.

use super::ids::with_stars_for_ids;
use super::{Danger, RequestKind, deletion};
use crate::action::{Effect, HttpAction};
use crate::credential::HttpCredential;
use crate::path::{Reading, may_be_push, readings};
use crate::policy::Policy;
use crate::rules::{Case, Match, Rule, Rules};
use crate::verdict::GraphQl;

impl Policy {
    /// `operations` are the names that the request has beside those in its effect, such as JSON-RPC's `method`.
    pub fn kind_of_request(&self, action: &HttpAction, mut operations: Vec<String>) -> Option<RequestKind> {
        let http = self.credential(action.claim.name()?.as_str())?.http()?;
        let readings = readings(action.path());
        if let Some(push) = &action.push {
            let is_as_git_sends_it = action.method == "POST" && action.query().is_none() && readings.len() == 1;
            return RequestKind::of_push(push).filter(|_| is_as_git_sends_it);
        }
        // A push whose refs were not read could be forced.
        if readings.iter().any(may_be_push) {
            return None;
        }
        match &action.effect {
            Effect::Read | Effect::Write => {}
            Effect::Calls(calls) => operations.extend(calls.iter().cloned()),
            Effect::Unreadable | Effect::Login(_) | Effect::Bookkeeping => return None,
        }
        if may_move_ref(action, &readings, &operations) {
            return None;
        }
        operations.sort();
        operations.dedup();

        let path = with_stars_for_ids(action.path());
        let endpoint = format!("{} {}{path}", action.method, action.target.authority(action.scheme.default_port()));
        let has_operations = !operations.is_empty() || self.is_graphql(action) != GraphQl::No;
        Some(RequestKind {
            key: format!("{endpoint} {operations:?}"),
            words: if operations.is_empty() { endpoint } else { format!("{} by {endpoint}", operations.join(", ")) },
            account: None,
            danger: danger_of(action, &readings, &operations),
            rule: if has_operations { None } else { rule_for(http, action, &path, &readings) },
        })
    }
}

/// GitHub's API can force a branch to any commit, and nothing there proves a fast-forward.
fn may_move_ref(action: &HttpAction, readings: &[Reading], operations: &[String]) -> bool {
    let names_ref = |three: &[Vec<u8>]| three[0].eq_ignore_ascii_case(b"git") && three[1].eq_ignore_ascii_case(b"refs");
    let is_at_ref = readings.iter().any(|reading| reading.windows(3).any(names_ref));
    (is_at_ref && action.method != "DELETE")
        || operations.iter().any(|name| name == "updateRef" || name == "updateRefs")
}

fn danger_of(action: &HttpAction, readings: &[Reading], operations: &[String]) -> Option<Danger> {
    if action.method == "DELETE" {
        return Some(Danger::Delete);
    }
    let is_named = operations.iter().any(|name| deletion::names_deletion(name))
        || readings.iter().any(deletion::path_names_deletion);
    is_named.then_some(Danger::NamedDeletion)
}

fn rule_for(http: &HttpCredential, action: &HttpAction, path: &str, readings: &[Reading]) -> Option<String> {
    let target = &action.target;
    // With no name in it, a rule would match all that the host serves at that depth.
    if path.split('/').all(|segment| segment.is_empty() || segment == "*") {
        return None;
    }
    // A rule does not match ports.
    let is_at_other_port = |port: Option<u16>| port.unwrap_or(443) != target.port;
    if http.hosts.iter().any(|pattern| pattern.matches_host(&target.host) && is_at_other_port(pattern.port)) {
        return None;
    }
    let text = match &http.hosts[..] {
        [only] if only.exact().is_some() => format!("{} {path}", action.method),
        _ => format!("{} {}{path}", action.method, target.authority(target.port)),
    };
    let rule: Rule = text.parse().ok()?;
    let is_match =
        matches!(Rules::new([&rule], Case::Exact).find(&action.method, &target.host, || readings), Match::Yes(_));
    is_match.then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::action::Claim;

    const POLICY: &str = "credentials:
      one: {hosts: one.example}
      two: {hosts: [a.example, '*.b.example']}
      ports: {hosts: [c.example, 'c.example:8443']}";

    fn kind(credential: &str, line: &str, operations: &[&str]) -> Option<RequestKind> {
        let (method, url) = line.split_once(' ').unwrap();
        let claim = Claim::Placed(credential.parse().unwrap());
        let action = HttpAction { claim, ..HttpAction::new(method, url).unwrap() };
        let operations = operations.iter().map(ToString::to_string).collect();
        Policy::parse(POLICY, &[0; 32]).unwrap().kind_of_request(&action, operations)
    }

    #[test]
    fn a_kind_has_a_rule_only_where_that_states_it() {
        for (credential, line, expected) in [
            ("one", "POST https://one.example/v1/comments/17?a=b", Some("POST /v1/comments/*")),
            ("one", "PUT https://one.example/**", Some("PUT /%2A%2A")),
            ("two", "POST https://x.b.example/a", Some("POST x.b.example/a")),
            ("one", "POST https://one.example/a/../b", None),
            ("one", "POST https://one.example/a%2Fb", None),
            ("one", "POST https://one.example/graphql", None),
            ("one", "POST https://one.example/17", None),
            ("ports", "POST https://c.example/a", None),
        ] {
            assert_eq!(kind(credential, line, &[]).unwrap().rule.as_deref(), expected, "{line}");
        }
        assert_eq!(kind("one", "POST https://one.example/rpc", &["ping"]).unwrap().rule, None);
    }

    #[test]
    fn no_spelling_of_a_push_passes_for_an_ordinary_write() {
        for path in
            ["git-receive-pack", "git-receive-pack/", "GIT-receive-pack", "git%2Dreceive-pack", "git-receive-pack;a"]
        {
            assert_eq!(kind("one", &format!("POST https://one.example/a.git/{path}"), &[]), None, "{path}");
        }
    }

    #[test]
    fn a_deletion_is_known_by_its_method_or_its_name() {
        let danger = |line, operations| kind("one", line, operations).unwrap().danger;
        assert_eq!(danger("DELETE https://one.example/a", &[]), Some(Danger::Delete));
        for name in ["deleteIssue", "ec2:TerminateInstances", "sqs:PurgeQueue", "user.remove", "DROP_TABLE"] {
            let found = kind("one", "POST https://one.example/", &["addComment", name]).unwrap().danger;
            assert_eq!(found, Some(Danger::NamedDeletion), "{name}");
        }
        for (path, is_named) in [
            ("api/chat.delete", true),
            ("files/delete_v2", true),
            ("v1/x:batchDelete", true),
            ("index/_%64elete_by_query", true),
            ("users/remove/17", true),
            ("repos/me/remove-bg/issues", false),
            ("dropdowns", false),
            ("cache/purge", false),
        ] {
            let found = kind("one", &format!("POST https://one.example/{path}"), &[]).unwrap().danger;
            assert_eq!(found, is_named.then_some(Danger::NamedDeletion), "{path}");
        }
    }
}
