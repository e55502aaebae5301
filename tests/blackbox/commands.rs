//! The commands: what they print, and that a failure is one clear line that changes nothing.

use crate::rig::*;

#[track_caller]
fn assert_fails_in_one_line(output: Output, parts: &[&str]) {
    assert_eq!(output.failed().lines().count(), 1, "{}", output.stderr);
    assert_has(&output.stderr, parts);
}

#[test]
fn the_offline_commands_start_no_daemon_and_nothing_waits_without_a_terminal() {
    let rig = Rig::idle();
    assert_fails_in_one_line(rig.sh("garita init"), &["--passphrase-file"]);
    assert_fails_in_one_line(rig.sh("garita run -- true"), &["no vault"]);
    rig.write("empty.yaml", "");
    for command in ["$KEY init", "policy check $ROOT/empty.yaml", "pending", "sessions", "lock"] {
        rig.sh(&format!("garita {command}")).ok();
    }
    assert_fails_in_one_line(rig.sh("garita $KEY init"), &["already"]);
    assert_fails_in_one_line(rig.sh("garita env"), &["locked"]);
    assert_fails_in_one_line(rig.sh("garita audit head"), &["no head"]);
    assert_eq!(rig.status()["state"], "stopped");
    assert_eq!(rig.sh("stat -c %a ~/.local/share/garita{,/vault.db}").words(), ["700", "600"]);
}

#[test]
fn a_dropped_credential_keeps_its_secret_and_add_does_not_overwrite_it() {
    let rig = Rig::new(DEPLOY);
    rig.sh("garita policy show >$ROOT/old.yaml").ok();
    rig.write("home/project/new.yaml", "hosts: {}");
    assert_has(rig.sh("garita $KEY policy apply --yes new.yaml").ok(), &["drops deploy", "garita remove deploy"]);
    let add = || rig.shell("garita $KEY add deploy --host api.example");
    assert_fails_in_one_line(add().input("another-secret-0123"), &["still holds a secret for `deploy`"]);
    rig.sh("garita $KEY policy apply --yes $ROOT/old.yaml").ok();
    assert_eq!(rig.agent("call https://api.example/").ok(), "200");
    assert_eq!(rig.origin.seen()[0].header("authorization"), format!("Bearer {SECRET}"));

    rig.sh("garita $KEY policy apply --yes new.yaml; garita $KEY remove deploy").ok();
    add().input("another-secret-0123").ok();
}

#[test]
fn a_wrong_passphrase_a_bad_policy_and_a_busy_port_change_nothing() {
    let rig = Rig::new(DEPLOY);
    let before = rig.sh("garita policy show").ok().to_owned();
    rig.write("wrong", "not the passphrase");
    assert_fails_in_one_line(
        rig.shell("garita --passphrase-file $ROOT/wrong add x --host x.example").input(SECRET),
        &["wrong passphrase"],
    );
    for (policy, message) in [
        (
            "hosts:\n  alow: [a.example]",
            "unknown field `alow`, expected one of `allow`, `read`, `deny`, `other`, `other_keys` at line 2 column 3",
        ),
        ("credentials:\n  a: {hosts: a.example}\n  A: {hosts: b.example}", "duplicate key `a` at line 3 column 3"),
        ("hosts: {other: ask}\nhosts: {other: allow}", "duplicate key `hosts` at line 2 column 1"),
        (
            "credentials:\n  a:\n    hosts: [https://a.example]",
            "no scheme and no path, as in api.example.com at line 3 column 13",
        ),
        ("credentials:\n  a: {hosts: a.example, deny: [GET v1/admin]}", "not among its hosts"),
        ("upstream: {ca_files: [missing.pem]}", "missing.pem"),
    ] {
        rig.write("bad.yaml", policy);
        assert_fails_in_one_line(rig.sh("garita $KEY policy apply --yes $ROOT/bad.yaml"), &["bad.yaml", message]);
    }
    rig.write("empty.yaml", "");
    assert_fails_in_one_line(rig.sh("garita $KEY policy apply $ROOT/empty.yaml"), &["--yes"]);
    assert_fails_in_one_line(rig.shell("garita $KEY add x --host x.example").input(""), &["empty"]);
    assert_fails_in_one_line(rig.shell("garita $KEY add deploy --host x.example").input(SECRET), &["exists already"]);
    assert_fails_in_one_line(
        rig.shell("garita $KEY add x --host x.example --inject cookie").input(SECRET),
        &["not one of"],
    );
    assert_eq!(rig.sh("garita policy show").ok(), before);

    assert_fails_in_one_line(rig.sh("garita serve --listen 127.0.0.1:0"), &["already running"]);
    let head = rig.sh("garita stop >&2; garita audit head").ok().to_owned();
    assert_fails_in_one_line(rig.sh("garita serve --listen 127.0.0.1:$PORT"), &["cannot listen", "in use"]);
    assert_fails_in_one_line(rig.sh("garita serve --listen 0.0.0.0:0"), &["only on loopback"]);
    assert_eq!(rig.sh("garita audit head").ok(), head);
}

#[test]
fn add_and_remove_keep_the_rest_of_the_policy_and_never_print_a_secret() {
    let rig = Rig::new(&format!("# mine\n{DEPLOY}"));
    let before = rig.sh("garita policy show").ok().to_owned();
    let added = rig
        .shell("garita $KEY add github; garita list; garita list --json; garita env; garita policy show")
        .input(SECRET);
    assert_has(added.ok(), &["$GITHUB_TOKEN", "export GH_TOKEN='ghp_garita", "# mine"]);
    assert!(!added.ok().contains(SECRET));
    rig.sh("garita $KEY remove github").ok();
    assert_eq!(rig.sh("garita policy show").ok(), before);
    assert_fails_in_one_line(rig.sh("garita $KEY remove github"), &["no credential"]);
}

#[test]
fn passwd_retires_the_old_passphrase_and_keeps_secrets_and_placeholders() {
    let rig = Rig::new(DEPLOY);
    let placeholder = rig.agent("echo $TOKEN").ok().to_owned();
    rig.write("new", "\u{feff}another passphrase\r\n");
    rig.sh("garita $KEY passwd --new-passphrase-file $ROOT/new; garita stop").ok();
    assert_fails_in_one_line(rig.sh("garita $KEY unlock"), &["wrong passphrase"]);
    rig.write("passphrase", "another passphrase");
    assert_eq!(rig.agent("echo $TOKEN; call https://api.example/").words(), [placeholder.as_str(), "200"]);
}

#[test]
fn run_passes_on_the_status_and_writes_nothing_to_standard_output() {
    let rig = Rig::new(DEPLOY);
    for mode in ["", "--unconfined"] {
        let output = rig.session(mode, "cat; exit 7").input("in");
        assert_eq!(output.status.code(), Some(7));
        assert_eq!(output.stdout, "in");
        assert_eq!(rig.sh(&format!("garita run {mode} -- sh -c 'kill -TERM $$'; echo $?")).ok(), "143");
        assert_eq!(rig.sh(&format!("garita run {mode} -- no-such-program")).status.code(), Some(127));
        assert_eq!(rig.sh(&format!("garita run {mode} -- yes | head -1")).ok(), "y");
        let mut job =
            rig.session(mode, "trap 'echo caught; exit 3' TERM; echo up; while :; do sleep 0.05; done").start();
        job.line();
        job.signal(rustix::process::Signal::TERM);
        assert_eq!(job.finish().status.code(), Some(3));
    }
}

#[test]
fn daemons_of_several_homes_that_start_together_each_find_a_port() {
    let rig = Rig::idle();
    let output = rig.sh(r#"in_each_home() {
            for home in 1 2 3 4; do GARITA_HOME=$ROOT/$home garita $KEY "$@" & done
            wait
        }
        in_each_home init >&2
        in_each_home unlock >&2
        in_each_home status --json
        in_each_home stop >&2"#);
    assert_eq!(output.ok().matches("unlocked").count(), 4, "{}", output.stderr);
}
