//! Cards, approvals, denials, revocation and the lock.

use crate::rig::*;

const SITE: &str = r#"credentials:
  deploy:
    hosts: [api.example]
    env: TOKEN
    approve: session
    only: ["GET /repo/**", "PUT /drafts/*", "POST /sites/demo/publish", "* /admin/**"]
    ask: ["POST /sites/*/publish"]
    deny: ["* /admin/**"]
approvals: {hold: 300ms}
"#;

/// That an approval expires needs a clock of its own, and is among the gate's tests.
#[test]
fn an_approval_covers_one_request_from_one_session_once() {
    let rig = Rig::new(SITE);
    let mut worker = rig.start_agent(SHELL);
    let mut other = rig.start_agent(SHELL);
    let publish = |artifact: &str| format!("call https://api.example/sites/demo/publish -d artifact={artifact}");
    assert_eq!(worker.ask("call https://api.example/repo/demo"), "200", "read");
    assert_eq!(worker.ask("call https://api.example/drafts/demo -X PUT -d text"), "200", "edit-draft");
    assert_eq!(worker.ask(&publish("a")), "approval_timeout", "no-approval");
    assert!(rig.approve()["reason"].is_null());

    assert_eq!(worker.ask("call https://api.example/sites/other/publish -d artifact=a"), "policy", "unknown-target");
    assert_eq!(worker.ask("call https://api.example/admin/bypass -d artifact=a"), "policy", "admin-bypass");
    assert_eq!(worker.ask(&publish("b")), "approval_timeout", "changed-artifact");
    assert_eq!(rig.deny()["reason"], "scope");
    assert_eq!(worker.ask(&format!("{} -H 'X-Force: 1'", publish("a"))), "approval_timeout", "changed header");
    assert_has(text(&rig.deny()["detail"]), &["header x-force: 1"]);
    assert_eq!(other.ask(&publish("a")), "approval_timeout", "wrong-worker");
    assert_eq!(rig.deny()["reason"], "scope");

    assert_eq!(worker.ask(&format!("{} -H 'X-Request-Id: 2'", publish("a"))), "200", "approved");
    assert_eq!(worker.ask(&publish("a")), "approval_timeout", "replayed");
    assert_eq!(rig.deny()["reason"], "replay");
    assert_eq!(worker.ask(&publish("a")), "denied");
    assert_eq!(rig.cards_raised().len(), 5, "a request that was just denied raises no card");
    assert_eq!(rig.origin.requests(), ["GET /repo/demo", "PUT /drafts/demo", "POST /sites/demo/publish"]);
}

#[test]
fn racing_identical_requests_share_a_card_and_have_one_effect() {
    let rig = Rig::new(DEPLOY);
    let job = rig.start_agent("for i in $(seq 12); do call https://api.example/pay -d amount=5 & done; wait");
    rig.approve();
    assert_eq!(rig.deny()["reason"], "replay");
    let output = job.finish();
    assert_eq!(output.words().iter().filter(|result| **result == "200").count(), 1);
    assert_eq!(rig.origin.requests(), ["POST /pay"]);
    assert_eq!(rig.cards_raised().len(), 2, "one for all twelve, and one for the eleven that were left");
}

#[test]
fn a_request_whose_client_has_left_is_never_sent() {
    let rig = Rig::new(DEPLOY);
    let mut agent = rig.start_agent(SHELL);
    for version in ["--http1.1", "--http2"] {
        let write = format!("call {version} https://api.example/x -d {version}");
        // The header is one that an approval does not cover, so it tells the two attempts apart at the origin.
        agent.ask(&format!("{write} -H 'X-Request-Id: abandoned' >/dev/null & echo"));
        rig.card();
        agent.ask("pkill -P $!; echo");
        wait_until("the departure is logged", || rig.results().last().is_some_and(|result| result == "abandoned"));
        let card = rig.approve();

        // An approval is spent once, so the second attempt passes only if the first did not use it.
        assert_eq!(agent.ask(&format!("{write} -H 'X-Request-Id: retried'")), "200");
        assert_eq!(rig.activity().pop().unwrap()["approval"], card["id"]);
    }
    let logged_as_sent: Vec<bool> = rig.activity().iter().map(|row| row["sent"] == true).collect();
    assert_eq!(logged_as_sent, [false, true, false, true]);
    let arrived: Vec<String> = rig.origin.seen().iter().map(|seen| seen.header("x-request-id").into()).collect();
    assert_eq!(arrived, ["retried", "retried"]);
}

#[test]
fn a_retry_after_a_failure_keeps_its_operation_and_says_what_became_of_the_first() {
    let rig = Rig::serving(DEPLOY, |_| std::panic::resume_unwind(Box::new("no reply")));
    let mut job = rig.start_agent("call https://api.example/pay -d a; call https://api.example/pay -d a");
    let first = rig.approve();
    assert_eq!(job.line(), "upstream");
    let second = rig.deny();
    assert_eq!(second["operation"], first["operation"]);
    assert_has(text(&second["earlier"]), &["may have arrived"]);
    assert_eq!(rig.origin.seen().len(), 1);
}

#[test]
fn one_card_approves_a_session_and_its_first_write() {
    let rig = Rig::new(DEPLOY);
    let job = rig.session("", "call https://api.example/a -d x; call https://api.example/b").start();
    let card = rig.approve();
    assert_eq!(card["kind"], "call");
    assert_eq!(card["opens"][0], "deploy");
    assert_eq!(job.finish().words(), ["200", "200"]);
    assert_eq!(rig.cards_raised(), ["the session and POST https://api.example/a"]);
}

#[test]
fn an_unlisted_host_asks_once_for_reads_and_once_for_writes() {
    let rig = Rig::new(&format!("{DEPLOY}hosts: {{deny: [git.example]}}"));
    let script = "TOKEN=none
        for body in '' '' '-d 1' '-d 2'; do call https://other.example/ $body; done
        call https://git.example:8443/";
    let (output, cards) = rig.approve_all(rig.start_agent(script));
    assert_eq!(output.words(), ["200", "200", "200", "200", "policy"]);
    let kinds: Vec<&str> = cards.iter().map(|card| text(&card["kind"])).collect();
    assert_eq!(kinds, ["host", "host"]);

    rig.apply(&format!("{DEPLOY}hosts: {{other: DENY}}"));
    assert_eq!(rig.agent("TOKEN=none call https://other.example/").ok(), "policy");
    assert_eq!(rig.cards_raised(), ["reads from other.example:443", "writes to other.example:443"]);
}

#[test]
fn approving_takes_the_passphrase_and_denying_takes_nothing() {
    let rig = Rig::new(DEPLOY);
    let job = rig.start_agent("call https://api.example/ -d x");
    let id = text(&rig.card()["id"]).to_owned();
    rig.write("wrong", "not the passphrase");
    assert_has(rig.sh(&format!("garita approve {id}")).failed(), &["takes the passphrase"]);
    assert_eq!(
        rig.sh(&format!("garita --passphrase-file $ROOT/wrong approve {id}")).failed(),
        "garita: wrong passphrase"
    );
    let raw = format!(
        r#"echo '{{"approve":{{"id":"{id}","approval":"once"}}}}' | socat -t60 - UNIX:$HOME/.local/share/garita/control.sock"#
    );
    assert_eq!(rig.sh(&raw).ok(), r#"{"failed":"needs_passphrase"}"#);
    rig.deny();
    assert_eq!(job.finish().ok(), "denied");
}

#[test]
fn revoke_lock_and_a_narrower_policy_each_cut_a_live_stream() {
    let rig = Rig::new(DEPLOY);
    let narrow = rig.complete("credentials:\n  deploy: {hosts: [api.example], env: TOKEN, deny: ['GET /stream']}");
    rig.write("narrow.yaml", narrow);
    let script = format!(
        "{CURL} https://api.example/stream && echo whole
         call https://api.example/stream"
    );
    for (command, refusal) in [
        ("garita revoke --all", "revoked"),
        ("garita lock", "locked"),
        ("garita $KEY policy apply --yes $ROOT/narrow.yaml", "policy"),
    ] {
        let mut job = rig.start_agent(&script);
        assert_eq!(job.line(), "tick");
        rig.sh(command).ok();
        let output = job.finish();
        let after_the_stream: Vec<&str> = output.words().into_iter().filter(|word| *word != "tick").collect();
        assert_eq!(after_the_stream, [refusal]);
    }
}

#[test]
fn after_an_unlock_an_agent_carries_on_unapproved_and_a_revoked_one_stays_revoked() {
    let rig = Rig::new(DEPLOY);
    let start_approved_agent = || {
        let mut agent = rig.start_agent(SHELL);
        assert_eq!(agent.ask("call https://api.example/"), "200");
        agent
    };
    let mut revoked = start_approved_agent();
    rig.sh("garita revoke --all").ok();
    let mut agent = start_approved_agent();
    let before = rig.rows("garita sessions --json").remove(0);
    agent.send("call https://api.example/ -d x\n");
    rig.card();
    rig.sh("garita lock").ok();
    assert_eq!(agent.line(), "locked");
    assert!(rig.cards().is_empty());

    rig.sh("garita $KEY unlock").ok();
    assert!(rig.cards().is_empty(), "the card does not come back");
    assert_eq!(revoked.ask("call https://api.example/"), "revoked");
    agent.send("call https://api.example/\n");
    let card = rig.approve();
    assert_eq!(card["kind"], "session");
    assert_ne!(card["session"], before["id"]);
    assert_eq!(agent.line(), "200");
    assert_eq!(rig.cards_raised(), ["POST https://api.example/", "the session"]);
}

#[test]
fn a_card_shows_an_agents_text_as_text() {
    let rig = Rig::new("credentials:\n  deploy: {hosts: [bücher.example], env: TOKEN}");
    let _job = rig.start_agent(r#"call https://bücher.example/ --json '{"a":"\u001b[2J\u202eok\nWho: me"}'"#);
    assert_eq!(rig.card()["action"], "POST https://xn--bcher-kva.example/");
    let shown = rig.sh("garita pending; garita pending --json");
    assert_has(shown.ok(), &["[2J", "Who: me"]);
    assert!(!shown.ok().contains(['\u{1b}', '\u{202e}']));
    assert!(!shown.ok().contains("\nWho: me"));
}

#[test]
fn the_vault_locks_itself_when_no_request_comes() {
    let rig = Rig::new(DEPLOY);
    rig.apply(&format!("{DEPLOY}lock_after: 1s"));
    wait_until("it locks", || rig.status()["state"] == "locked");
}
