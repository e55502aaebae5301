//! Reading a policy file, and `garita policy explain`.

use crate::rig::*;

#[test]
fn a_policy_reads_the_same_however_it_was_saved() {
    let rig = Rig::idle();
    rig.write("clean.yaml", "credentials:\n  a:\n    hosts: [api.example]\n    inject: bearer\n    approve: call\n");
    // A byte order mark, CRLF, blank lines, other letter case, a single value for a list, and an empty section.
    let typed =
        "\u{feff}\ncredentials:\n\n  A:\n    hosts: API.Example\n    inject: Bearer\n    approve: CALL\nhosts:\n";
    rig.write("typed.yaml", typed.replace('\n', "\r\n"));
    assert_eq!(
        rig.sh("garita policy check $ROOT/typed.yaml").ok(),
        rig.sh("garita policy check $ROOT/clean.yaml").ok()
    );
}

#[test]
fn every_example_loads() {
    let rig = Rig::idle();
    let entries = std::fs::read_dir(source("examples")).unwrap().map(|entry| entry.unwrap().path());
    let examples: Vec<_> = entries.filter(|path| path.is_file()).collect();
    assert!(examples.len() >= 3);
    for example in examples {
        rig.write("example.yaml", std::fs::read(example).unwrap());
        rig.sh("garita policy check $ROOT/example.yaml").ok();
    }
}

#[test]
fn explain_gives_the_policys_verdict() {
    let rig = Rig::new("credentials:\n  github: {service: github}");
    let explain = |request: &str| rig.sh(&format!("garita policy explain {request}")).ok().to_owned();
    assert_has(explain("delete https://api.github.com/repos/a/b"), &["With github: refused (policy)"]);
    assert_has(explain("POST https://api.github.com/repos/a/b/issues"), &["With github: asks, each time"]);
    assert_has(explain("GET https://pypi.org/simple/"), &["passes with no card"]);
}

#[test]
fn apply_names_the_credentials_that_have_no_secret_yet() {
    let rig = Rig::new(DEPLOY);
    rig.write("next.yaml", format!("{DEPLOY}  search: {{hosts: [other.example]}}"));
    let output = rig.sh("garita $KEY policy apply --yes $ROOT/next.yaml");
    assert!(output.ok().ends_with("Applied.\nsearch has no secret yet: garita secret set search"), "{}", output.stdout);
}

#[test]
fn each_mistake_names_its_line() {
    let rig = Rig::idle();
    let start = "# año\ncredentials:\n  first: {hosts: a.example, env: TOKEN}\n  second:\n    approve: call\n";
    for (rest, problem, line) in [
        ("    service: githib", "no preset `githib`", 6),
        ("    env: OTHER", "it needs `hosts`", 4),
        ("    hosts: b.example\n    env: TOKEN", "both use TOKEN", 7),
        ("    hosts: b.example\n    from: []", "`from` needs", 7),
        ("    hosts: b.example\n    prefix: a b", "`prefix` takes", 7),
        ("    hosts: b.example\n    deny:\n    - GET /a\n    - GET admin/x", "a rule names `admin`", 9),
        ("    hosts: b.example\n    mint: {kind: oauth_client}", "needs `token_url`", 7),
        ("    ssh: me@b.example\n    allow:\n    - uptime\n    - ls a*", "one whole word", 9),
        ("    ssh: me@b.example\n    env: OTHER", "an `ssh` credential takes", 4),
        ("    hosts: b.example\ncallers:\n  trusted:\n  - team_id: A\n  - {}", "callers.trusted", 10),
        ("    hosts: b.example\nupstream:\n  ca_files: [missing.pem]", "missing.pem", 8),
    ] {
        rig.write("policy.yaml", format!("\u{feff}{start}{rest}").replace('\n', "\r\n"));
        assert_has(rig.sh("garita policy check $ROOT/policy.yaml").failed(), &[problem, &format!("at line {line} ")]);
    }
}

#[test]
fn a_secret_that_could_never_work_is_refused_and_an_edit_keeps_the_comments() {
    let rig = Rig::new("# top\ncredentials: {deploy: {hosts: api.example, env: TOKEN},  # why\n  aws: {service: aws}}");
    let before = rig.sh("garita policy show").stdout;
    for (command, secret, problem) in [
        ("secret set deploy", "first-half\nsecond-half", "line break"),
        ("add other --host other.example", "first-half\r\nsecond-half", "line break"),
        ("secret set aws", "only-the-secret-key", "ACCESS_KEY_ID:SECRET_ACCESS_KEY"),
        ("secret set aws", "AKIAREALKEYID:", "ACCESS_KEY_ID:SECRET_ACCESS_KEY"),
        ("secret set aws", r#"{"AccessKeyId": "AKIAREAL", "Secret": "x"}"#, "ACCESS_KEY_ID:SECRET_ACCESS_KEY"),
    ] {
        assert_has(rig.shell(&format!("garita $KEY {command}")).input(secret).failed(), &[problem]);
    }
    rig.shell("garita $KEY add github").input(&format!("{SECRET}\n")).ok();
    assert_eq!(rig.sh("garita policy show").stdout, before.replace("aws}}", "aws}, github: {service: github}}"));
}
