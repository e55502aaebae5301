//! Tables of actions and their verdicts.

use super::*;
use crate::action::{Claim, Effect, HostKeyAction, HttpAction, SshAction, SshPurpose};
use crate::keys::{KeyFingerprint, Keys};
use crate::presets::AGENTS;
use crate::values::Name;

const POLICY: &str = r#"
credentials:
  api: {hosts: api.example, ask: ["GET /v1/keys"], deny: ["* /v1/admin/**"]}
  narrow: {hosts: narrow.example, only: ["GET /v1/**"]}
  trusting: {hosts: trusting.example, approve: session, ask: ["POST /release"]}
  strict: {hosts: strict.example, approve: call}
  ruled:
    hosts: ruled.example
    approve: call
    allow: ["POST /**"]
    only: ["* /v1/**"]
    ask: ["* /v1/keys"]
    deny: ["* /v1/admin"]
  few: {hosts: few.example, allow: ["POST /v1/comments/*"]}
  github: {service: github}
  anthropic: {service: anthropic}
  box: {ssh: me@box.example}
  open: {ssh: me@open.example, approve: call, allow: uptime}
  careful: {ssh: me@careful.example, approve: call}
  banned: {ssh: me@denied.example}
hosts:
  allow: [docs.example]
  read: [manual.example]
  deny: [denied.example]
"#;

const UNSIGNED: Requester = Requester { signature: Signature::Unsigned, agent: None, scope: None };

/// The refusal's code, or else the widest approval that is needed.
fn verdict(policy: &str, action: &Action, requester: Requester) -> String {
    match Policy::parse(policy, &[0; 32]).unwrap().judge(action, requester) {
        Err(refusal) => refusal.code.to_string(),
        Ok(Requirements { approval: Some(ApprovalKind::Call), .. }) => "call".into(),
        Ok(Requirements { approval: Some(ApprovalKind::HostKey), .. }) => "host key".into(),
        Ok(Requirements { approval: Some(ApprovalKind::HostReads(_)), .. }) => "host reads".into(),
        Ok(Requirements { approval: Some(ApprovalKind::HostWrites(_)), .. }) => "host writes".into(),
        Ok(Requirements { approval: Some(ApprovalKind::ForeignKeys(..)), .. }) => "key".into(),
        Ok(Requirements { session: true, .. }) => "session".into(),
        Ok(_) => "passes".into(),
    }
}

/// With an empty `credential`, it carries no placeholder.
fn request(credential: &str, line: &str) -> HttpAction {
    let (method, url) = line.split_once(' ').unwrap();
    HttpAction { claim: credential.parse().map_or(Claim::None, Claim::Placed), ..HttpAction::new(method, url).unwrap() }
}

fn target(host: &str, port: u16) -> Target {
    Target::parse(host, port).unwrap()
}

#[test]
fn deny_beats_only_which_beats_ask_which_beats_allow_which_beats_approve() {
    for (credential, line, expected) in [
        ("ruled", "POST https://ruled.example/v1/a", "session"),
        ("ruled", "GET https://ruled.example/v1/a", "call"),
        ("ruled", "POST https://ruled.example/v1/keys", "call"),
        ("ruled", "POST https://ruled.example/v2/a", "policy"),
        ("ruled", "POST https://ruled.example/v1/admin", "policy"),
        ("few", "POST https://few.example/v1/comments/7", "session"),
        ("few", "POST https://few.example/v1/comments/graphql", "call"),
        ("few", "POST https://few.example/v1/comments/git-receive-pack", "call"),
        ("few", "PUT https://few.example/v1/comments/7", "call"),
        ("few", "POST https://few.example/v1/COMMENTS/7", "call"),
        ("few", "POST https://few.example/v1/comments/..%2Fadmin", "call"),
        ("api", "GET https://api.example/v1/a", "session"),
        ("api", "POST https://api.example/v1/a", "call"),
        ("api", "GET https://api.example/v1/KEYS", "call"),
        ("api", "GET https://api.example/v1/a/../keys", "policy"),
        ("api", "GET https://api.example/v1/admin/a", "policy"),
        ("narrow", "GET https://narrow.example/v1/a", "session"),
        ("narrow", "GET https://narrow.example/v2/a", "policy"),
        ("narrow", "GET https://narrow.example/v1/../a", "policy"),
        ("trusting", "POST https://trusting.example/a", "session"),
        ("trusting", "POST https://trusting.example/release", "call"),
        ("strict", "GET https://strict.example/", "call"),
        ("github", "DELETE https://api.github.com/repos/a/b", "policy"),
        ("anthropic", "POST https://api.anthropic.com/v1/messages", "session"),
    ] {
        assert_eq!(verdict(POLICY, &Action::Http(request(credential, line)), UNSIGNED), expected, "{line}");
    }
}

#[test]
fn a_placeholder_works_only_at_its_own_host_over_tls_and_in_its_place() {
    for (credential, line, expected) in [
        ("api", "GET https://docs.example/", "wrong_host"),
        ("api", "GET https://denied.example/", "wrong_host"),
        ("api", "GET https://api.example:8443/", "wrong_host"),
        ("api", "GET http://api.example/", "wrong_host"),
        ("box", "GET https://box.example/", "wrong_host"),
        ("gone", "GET https://api.example/", "policy"),
    ] {
        assert_eq!(verdict(POLICY, &Action::Http(request(credential, line)), UNSIGNED), expected, "{line}");
    }
    let claim = Claim::Misplaced { name: "api".parse().unwrap(), found_in: "the query".into() };
    let misplaced = HttpAction { claim, ..request("", "GET https://api.example/") };
    assert_eq!(verdict(POLICY, &Action::Http(misplaced), UNSIGNED), "misplaced");
}

#[test]
fn a_request_without_a_placeholder_follows_the_hosts_lists() {
    for (line, under_ask, under_allow, under_deny) in [
        ("POST https://docs.example/", "passes", "passes", "passes"),
        ("GET https://denied.example:8443/", "policy", "policy", "policy"),
        ("GET https://other.example/", "host reads", "passes", "policy"),
        ("POST https://other.example/", "host writes", "passes", "policy"),
        ("GET https://api.example/", "session", "passes", "session"),
        ("POST https://api.example/", "host writes", "passes", "policy"),
        ("GET http://api.example/v1/admin/a", "policy", "policy", "policy"),
        ("GET https://api.anthropic.com/v1/models", "passes", "passes", "passes"),
        ("POST https://api.anthropic.com/v1/messages", "host writes", "passes", "policy"),
        ("POST https://api.anthropic.com/api/event_logging/v2/batch", "passes", "passes", "passes"),
        ("GET https://manual.example/", "passes", "passes", "passes"),
        ("POST https://manual.example/", "host writes", "passes", "policy"),
        ("GET https://developer.mozilla.org/", "passes", "passes", "passes"),
        ("POST https://registry.npmjs.org/-/npm/v1/security/advisories/bulk", "passes", "passes", "passes"),
        ("PUT https://registry.npmjs.org/package", "host writes", "passes", "policy"),
        ("PUT https://github-cloud.s3.amazonaws.com/object", "host writes", "passes", "policy"),
        ("POST http://api.anthropic.com/v1/files", "host writes", "passes", "policy"),
    ] {
        let action = Action::Http(request("", line));
        for (other, expected) in [("ask", under_ask), ("allow", under_allow), ("deny", under_deny)] {
            assert_eq!(verdict(&format!("{POLICY}  other: {other}"), &action, UNSIGNED), expected, "{line}, {other}");
        }
    }
}

#[test]
fn a_foreign_key_follows_other_keys_even_beside_an_own_one() {
    for (credential, line, under_ask, under_allow) in [
        ("", "GET https://api.openai.com/v1/models", "passes", "passes"),
        ("", "POST https://api.openai.com/v1/files", "key", "passes"),
        ("", "POST https://api.anthropic.com/v1/messages", "key", "passes"),
        ("anthropic", "POST https://api.anthropic.com/v1/messages", "key", "session"),
        ("", "PUT https://registry.npmjs.org/package", "key", "host writes"),
        ("", "POST https://registry.npmjs.org/-/npm/v1/security/audits/quick", "passes", "passes"),
        ("", "POST https://api.example/", "key", "host writes"),
        ("api", "POST https://api.example/", "call", "call"),
        ("trusting", "POST https://trusting.example/", "key", "session"),
        ("", "POST https://other.example/", "host writes", "host writes"),
    ] {
        for has_own in [false, true] {
            let keys = Keys { has_own, foreign: vec![KeyFingerprint::of("a stranger's")] };
            let action = Action::Http(HttpAction { keys, ..request(credential, line) });
            for (choice, expected) in [("ask", under_ask), ("allow", under_allow), ("deny", "policy")] {
                let policy = format!("{POLICY}  other_keys: {choice}");
                assert_eq!(verdict(&policy, &action, UNSIGNED), expected, "{line}, {choice}");
            }
        }
    }
}

#[test]
fn an_own_key_lets_writes_pass_only_at_a_models_api_and_at_storage_hosts() {
    for (line, expected) in [
        ("POST https://chatgpt.com/backend-api/codex/responses", "passes"),
        ("POST http://chatgpt.com/backend-api/codex/responses", "host writes"),
        ("POST https://chatgpt.com/api/auth/signin", "host writes"),
        ("POST https://chatgpt.com/backend-api/../api/auth/signin", "host writes"),
        ("POST https://api.anthropic.com/v1/files", "passes"),
        ("POST https://platform.claude.com/v1/oauth/token", "passes"),
        ("POST https://claude.ai/api/auth/verify_magic_link", "host writes"),
        ("PUT https://github-cloud.s3.amazonaws.com/object", "passes"),
        ("PUT https://registry.npmjs.org/package", "host writes"),
        ("POST https://api.example/", "host writes"),
    ] {
        let action = HttpAction { keys: Keys { has_own: true, foreign: Vec::new() }, ..request("", line) };
        assert_eq!(verdict(POLICY, &Action::Http(action), UNSIGNED), expected, "{line}");
    }
}

#[test]
fn named_calls_are_checked_against_the_preset() {
    let calls = |name: &str| Effect::Calls(vec!["addComment".into(), name.into()]);
    for (effect, expected) in [
        (calls("addReaction"), "call"),
        (calls("DELETEBranchProtectionRule"), "policy"),
        (Effect::Unreadable, "policy"),
    ] {
        let action = HttpAction { effect, ..request("github", "POST https://api.github.com/graphql") };
        assert_eq!(verdict(POLICY, &Action::Http(action.clone()), UNSIGNED), expected, "{:?}", action.effect);
    }
}

#[test]
fn an_agent_reads_from_its_side_hosts_and_its_telemetry_is_refused_without_a_card() {
    let claude = Requester { agent: AGENTS.iter().find(|agent| agent.command == "claude"), ..UNSIGNED };
    for (line, for_claude, for_others) in [
        ("GET https://downloads.claude.ai/a", "passes", "host reads"),
        ("POST https://downloads.claude.ai/a", "host writes", "host writes"),
        ("POST https://statsig.anthropic.com/a", "policy", "host writes"),
    ] {
        let action = Action::Http(request("", line));
        assert_eq!(verdict(POLICY, &action, claude), for_claude, "{line}");
        assert_eq!(verdict(POLICY, &action, UNSIGNED), for_others, "{line}");
    }
}

#[test]
fn trust_skips_only_the_sessions_card_and_a_scope_hides_the_other_credentials() {
    let read = Action::Http(request("api", "GET https://api.example/"));
    let write = Action::Http(request("api", "POST https://api.example/"));
    let pinned = Requester { signature: Signature::Pinned, ..UNSIGNED };
    assert_eq!(verdict(POLICY, &read, pinned), "passes");
    assert_eq!(verdict(POLICY, &write, pinned), "call");

    let only_trusted = format!("{POLICY}callers: {{unsigned: deny}}");
    assert_eq!(verdict(&only_trusted, &read, pinned), "passes");
    assert_eq!(verdict(&only_trusted, &read, UNSIGNED), "policy");

    for (name, expected) in [("api", "session"), ("github", "policy")] {
        let scope: [Name; 1] = [name.parse().unwrap()];
        assert_eq!(verdict(POLICY, &read, Requester { scope: Some(&scope), ..UNSIGNED }), expected);
    }
}

#[test]
fn only_an_allowed_host_with_no_credential_is_tunnelled() {
    for (host, expected) in [
        ("docs.example", "passes"),
        ("docs.example:8443", "policy"),
        ("api.anthropic.com", "policy"),
        ("pypi.org", "policy"),
        ("manual.example", "policy"),
        ("codeload.github.com", "policy"),
        ("other.example", "policy"),
        ("denied.example", "policy"),
    ] {
        assert_eq!(verdict(POLICY, &Action::Tunnel(target(host, 443)), UNSIGNED), expected, "{host}");
    }
}

#[test]
fn an_ssh_channel_needs_its_accounts_key_and_follows_approve() {
    for (credential, login, purpose, expected) in [
        ("box", "me@box.example", SshPurpose::Read, "session"),
        ("box", "me@box.example", SshPurpose::Write, "call"),
        ("box", "me@box.example", SshPurpose::Command, "call"),
        ("open", "me@open.example", SshPurpose::Command, "session"),
        ("open", "me@open.example", SshPurpose::Write, "call"),
        ("careful", "me@careful.example", SshPurpose::Read, "call"),
        ("careful", "me@careful.example", SshPurpose::Preparation, "session"),
        ("box", "root@box.example", SshPurpose::Read, "wrong_host"),
        ("box", "me@box.example:2222", SshPurpose::Read, "wrong_host"),
        ("", "me@other.example", SshPurpose::Read, "policy"),
        ("banned", "me@denied.example", SshPurpose::Read, "policy"),
    ] {
        let (account, host) = login.split_once('@').unwrap();
        let action = Action::Ssh(SshAction {
            target: target(host, 22),
            account: account.into(),
            credential: credential.parse().ok(),
            command: "uptime".into(),
            purpose,
            push: None,
        });
        assert_eq!(verdict(POLICY, &action, UNSIGNED), expected, "{login} {purpose:?}");
    }
}

#[test]
fn a_new_host_key_always_takes_a_card_and_only_for_a_host_of_its_credential() {
    for (host, expected) in [("box.example", "host key"), ("careful.example", "wrong_host")] {
        let action = Action::PinHostKey(HostKeyAction {
            host: target(host, 22),
            credential: "box".parse().unwrap(),
            fingerprint: String::new(),
            known_hosts_line: String::new(),
        });
        assert_eq!(action.target(), None);
        assert_eq!(verdict(POLICY, &action, Requester { signature: Signature::Pinned, ..UNSIGNED }), expected);
    }
}
