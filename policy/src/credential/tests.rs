//! Placeholders and masked fields, through whole policies.

use crate::edit::with_prefix_of_token;
use crate::{HttpAction, Policy};

const BODY: &str = "0123456789abcdefghijklmn";

fn policy(text: &str) -> Policy {
    Policy::parse(text, &[0; 32]).unwrap()
}

fn after_storing(text: &str, prefix: &str) -> String {
    with_prefix_of_token(&policy(text), &"a".parse().unwrap(), format!("{prefix}{BODY}").as_bytes())
        .unwrap()
        .unwrap_or(text.into())
}

fn placeholder(text: &str) -> String {
    policy(text).credential("a").unwrap().placeholder.to_string()
}

#[test]
fn a_placeholder_without_a_prefix_key_is_the_one_that_older_vaults_gave() {
    assert_eq!(placeholder("credentials: {a: {service: stripe}}"), "sk_live_garita41a0370c3d9f42773a59e8e016");
}

#[test]
fn a_placeholder_follows_its_tokens_prefix_and_the_earlier_forms_still_count() {
    let live = "credentials:\n  a:\n    service: stripe  # mine\n";
    let test = after_storing(live, "sk_test_");
    assert!(placeholder(&test).starts_with("sk_test_garita"));
    assert_eq!(after_storing(&test, "sk_live_"), live);
    assert_eq!(after_storing(&test, "unknown_"), live);

    for (text, other) in [(live, test.as_str()), (test.as_str(), live)] {
        let policy = policy(text);
        let credential = policy.credential("a").unwrap();
        let header = format!("Bearer {} ", placeholder(other));
        assert_eq!(credential.placeholder.find_in(header.as_bytes()), Some(7..header.len() - 1));
        assert!(!credential.placeholder.is(placeholder(other).replace("sk_", "xx_").as_bytes()));
    }
}

#[test]
fn only_a_prefix_that_clients_can_live_with_is_kept() {
    for (entry, prefix, expected) in [
        ("hosts: a.example", "ghp_", "ghp_garita"),
        ("hosts: a.example", "", "garita"),
        ("service: anthropic", "sk-ant-api03-", "sk-ant-api03-garita"),
        ("service: github", "github_pat_", "github_pat_garita"),
        ("service: fly", "fm2_", "garita"),
        ("service: aws", "ASIA", "AKIAgarita"),
    ] {
        let text = after_storing(&format!("credentials:\n  a:\n    {entry}\n"), prefix);
        assert!(placeholder(&text).starts_with(expected), "{text}");
    }
}

#[test]
fn fields_are_masked_under_every_spelling_of_the_path() {
    let policy = policy("credentials: {a: {service: gitlab}}");
    let is_masked = |path: &str| {
        let action = HttpAction::new("GET", &format!("https://gitlab.com{path}")).unwrap();
        policy.credential("a").unwrap().http().unwrap().masked_fields(&action).contains(&"runners_token")
    };
    for path in ["/api/v4/projects/1", "/API/v4//projects/a%2Fb?x", "/api/v4/x/../%70rojects/1.json"] {
        assert!(is_masked(path), "{path}");
    }
    assert!(!is_masked("/api/v4/projects/1/repository/files/a.json/raw"));
}
