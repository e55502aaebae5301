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
    let examples: Vec<_> = std::fs::read_dir(source("examples")).unwrap().map(|entry| entry.unwrap().path()).collect();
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
