//! Reading a policy file, and `garita policy explain`.

use crate::rig::*;

#[test]
fn a_policy_reads_the_same_however_it_was_saved() {
    let rig = Rig::idle();
    rig.write("clean.yaml", "credentials:\n  a:\n    hosts: [api.example]\n    inject: bearer\n    approve: call\n");
    rig.write("typed.yaml", "\u{feff}\r\ncredentials:\r\n\r\n  A:\r\n    hosts: API.Example\r\n    inject: Bearer\r\n    approve: CALL\r\nhosts:\r\n");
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
fn explain_gives_the_ladders_verdict() {
    let rig = Rig::new("credentials:\n  github: {service: github}");
    let explain = |request: &str| rig.sh(&format!("garita policy explain {request}")).ok().to_owned();
    assert_has(explain("delete https://api.github.com/repos/a/b"), &["With github: refused (policy)"]);
    assert_has(explain("POST https://api.github.com/repos/a/b/issues"), &["With github: asks, each time"]);
    assert_has(explain("GET https://pypi.org/simple/"), &["passes untouched"]);
}
