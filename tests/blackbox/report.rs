//! What the agent did: `report`, the end of `run`, and the filters of `audit activity`.

use std::fs;

use crate::rig::git::GitHost;
use crate::rig::*;

const POLICY: &str = "\
credentials:
  github: {service: github, approve: session}
  deploy: {hosts: [api.example], env: TOKEN, approve: session, deny: ['DELETE /**']}
  anthropic: {service: anthropic}
";

const WORK: &str = r#"
    set -e
    git clone -q https://github.com/team/app.git; cd app
    git commit -qm first --allow-empty; git push -q origin main
    git switch -qc feat/cart
    for number in 1 2 3; do git commit -qm "cart $number" --allow-empty; done
    git push -qu origin feat/cart
    github() { curl -sS -o /dev/null -H "Authorization: Bearer $GITHUB_TOKEN" "$@"; }
    github --json '{"query": "mutation { createPullRequest(input: {}) { id } }"}' https://api.github.com/graphql
    github --json '{"query": "{ viewer { login } }"}' https://api.github.com/graphql
    for id in 101 102 103; do github -d body=done https://api.github.com/repos/team/app/pulls/comments/$id/replies; done
    for turn in 1 2; do curl -sS -H "x-api-key: $ANTHROPIC_API_KEY" -d {} https://api.anthropic.com/v1/messages; done
    call https://api.example/broken -d a=b
    call https://api.example/orders -X DELETE
    curl -sS https://pypi.org/simple/"#;

fn rig() -> Rig {
    let git = GitHost::new();
    Rig::serving(POLICY, move |seen| match (seen.host.as_str(), seen.path.as_str()) {
        ("github.com", _) => git.answer(seen),
        (_, "/broken") => reply(500, &[], ""),
        _ => reply(200, &[], ""),
    })
}

fn actions(rig: &Rig, options: &str) -> Vec<String> {
    let rows = rig.rows(&format!("garita $KEY audit activity --json {options}"));
    rows.iter().map(|row| text(&row["action"]).to_owned()).collect()
}

#[test]
fn the_report_says_in_words_what_each_session_wrote_was_refused_and_read() {
    let rig = rig();
    let work = rig.agent(WORK);
    work.ok();
    rig.agent(
        "call https://api.example/other -d a=b; echo '{\"mcpServers\": {\"x\": {\"command\": \"x\"}}}' >.mcp.json",
    )
    .ok();

    let report = rig.sh("garita $KEY report");
    let expected = [
        "pushed 3 commits to the new branch feat/cart in team/app.git at github.com, with github",
        "createPullRequest at api.github.com, with github",
        "3 × POST api.github.com/repos/team/app/pulls/comments/*/replies",
        "POST api.example/broken, with deploy (failed: 500)",
        "Refused  DELETE api.example/orders, with deploy: The policy of `deploy` denies `DELETE /**`.",
        "api.github.com (1), pypi.org (1)",
        "Model    2 calls",
    ];
    assert_has(report.ok(), &expected);
    assert_has(report.ok(), &["bash in project", &format!("Project  {}", rig.project().display())]);
    assert_has(report.ok(), &["POST api.example/other", "Waiting for `garita review`", ".mcp.json", "Checked"]);
    assert!(report.ok().lines().count() <= 30, "{}", report.stdout);

    let session = text(&rig.activity()[0]["session"]).to_owned();
    let one = rig.sh(&format!("garita $KEY report {}", session.to_uppercase()));
    assert_has(one.ok(), &expected);
    assert!(!one.ok().contains("/other"), "{}", one.stdout);
    assert_has(&work.stderr, &[&format!("garita report {session}"), expected[3], expected[1], expected[4]]);
    assert_eq!(rig.rows("garita $KEY report --json")[0]["model_calls"], 2);
    assert_has(rig.sh("garita $KEY report s0000000000").failed(), &["there is no session s0000000000"]);
    assert_has(rig.sh("garita $KEY report --since yesterday").failed(), &["is not a length of time"]);
    assert_has(rig.sh("garita report").failed(), &["takes the passphrase"]);
    wait_until("it is old", || rig.sh("garita $KEY report --since 1s").ok().contains("No session made a request"));
}

#[test]
fn run_ends_with_only_its_own_session_and_is_silent_about_one_that_only_read() {
    let rig = Rig::new(FREE);
    // It starts with no passphrase, and lives through another session and a lock.
    let mut job = rig.session("", SHELL).start();
    job.send("call https://api.example/first -d a=b\n");
    rig.approve();
    assert_eq!(job.line(), "200");
    rig.agent("call https://api.example/somebody-else -d a=b").ok();
    rig.sh("garita lock; garita $KEY unlock").ok();
    job.send("call https://api.example/second -d a=b; call https://other.example/; exit\n");
    rig.approve();
    let told = job.finish().stderr;
    assert_has(&told, &["POST api.example/first", "POST api.example/second", "goes only to api.example"]);
    assert!(!told.contains("somebody-else"), "{told}");

    let told = rig.agent("call https://api.example/; curl -s https://pypi.org/").stderr;
    assert_eq!(told.lines().count(), rig.agent("true").stderr.lines().count(), "{told}");
    assert!(!told.contains("garita report") && !told.contains("WARNING"), "{told}");

    let cover_tracks = "call https://api.example/ -d a=b; truncate -s 0 ~/.local/share/garita/audit*/*";
    assert_has(rig.session("$KEY --unconfined", cover_tracks).finish().stderr, &["WARNING: The log is NOT whole"]);
}

#[test]
fn run_is_silent_about_what_an_agent_is_refused_as_it_starts() {
    let rig = Rig::new(
        "credentials:\n  deploy: {hosts: [api.anthropic.com], env: TOKEN, approve: session, deny: ['POST /**']}",
    );
    let start_up = "call https://api.anthropic.com/api/artifacts/mcp -d {}; ssh -T git@github.com </dev/null; true";
    let told = rig.agent(start_up).stderr;
    assert!(!told.contains("garita report"), "{told}");
    assert!(!rig.sh("garita $KEY report").ok().contains("Refused"));
    assert_has(
        rig.sh(&format!("garita $KEY report {}", text(&rig.activity()[0]["session"]))).ok(),
        &["POST api.anthropic.com/api/artifacts/mcp", "run `[a shell]` on github.com"],
    );

    let told = rig.agent("call https://api.anthropic.com/api/artifacts/mcp/pre-publish/a -d {}").stderr;
    assert_has(&told, &["Refused  POST api.anthropic.com/api/artifacts/mcp/pre-publish/a"]);
}

#[test]
fn a_short_report_gives_each_host_a_turn_and_puts_signatures_last() {
    let rig = rig();
    rig.sh("garita $KEY add signing --sign --generate").ok();
    let work = rig.agent(WORK);
    work.ok();
    let told = [
        "Wrote    pushed 1 commit",
        "createPullRequest",
        "POST api.example/broken",
        "8 more requests: api.github.com (3), github.com (1)",
    ];
    assert_has(&work.stderr, &told);
    assert!(!work.stderr.contains("signed a commit"), "{}", work.stderr);
    let report = &rig.rows("garita $KEY report --json")[0];
    assert_eq!(report["wrote"].as_array().unwrap().last().unwrap()["what"], "signed a commit or a tag");
}

#[test]
fn the_sessions_that_did_least_give_way_in_the_report() {
    let rig = rig();
    rig.agent("call https://api.example/busy -d a=b; call https://api.example/deploy -d a=b").ok();
    rig.agent("call https://api.example/first -d a=b").ok();
    for _ in 0..9 {
        rig.agent("call https://api.example/").ok();
    }
    let report = rig.sh("garita $KEY report");
    assert_has(report.ok(), &["api.example/first", "3 other sessions only read"]);

    for _ in 0..8 {
        rig.agent("call https://api.example/later -d a=b").ok();
    }
    let report = rig.sh("garita $KEY report");
    assert_has(report.ok(), &["api.example/deploy", ": 1 write\n", "9 other sessions only read"]);
    assert!(!report.stdout.contains("api.example/first"), "{}", report.stdout);
}

#[test]
fn each_filter_of_the_activity_view_finds_just_its_rows() {
    let rig = Rig::new(FREE);
    rig.agent("call https://api.example/a; call https://api.example/b -d a=b; curl -s https://pypi.org/c").ok();
    rig.agent("call https://other.example/d -d a=b").ok();
    let [a, b, c, d] = [
        "GET https://api.example/a",
        "POST https://api.example/b",
        "GET https://pypi.org/c",
        "POST https://other.example/d",
    ];
    let session = text(&rig.activity()[0]["session"]).to_owned();
    assert_eq!(actions(&rig, &format!("--session {session}")), [a, b, c]);
    assert_eq!(actions(&rig, "--credential deploy"), [a, b, d]);
    assert_eq!(actions(&rig, "--writes"), [b, d]);
    assert_eq!(actions(&rig, "--host API.example."), [a, b]);
    assert_eq!(actions(&rig, "--host api.example:443 --writes --since 1h"), [b]);
    for options in ["--host example", "--host api.example:8443", "--credential dep", "--host pypi.org --writes"] {
        assert_eq!(actions(&rig, options), [""; 0], "{options}");
    }
    wait_until("they are old", || actions(&rig, "--since 1s").is_empty());
    assert_has(rig.sh("garita $KEY audit activity --host https://api.example/").failed(), &["--host"]);

    let refusal = rig.sh("garita $KEY audit activity --host other.example");
    assert_has(refusal.ok(), &["wrong_host", "The credential `deploy` goes only to api.example"]);
    assert_has(&refusal.stderr, &["Checked", "against their hashes and signatures"]);
}

#[test]
fn tampering_with_the_log_or_its_index_hides_nothing_unnoticed() {
    let rig = Rig::new(FREE);
    rig.agent("call https://api.example/launch -d a=b").ok();
    rig.sh("garita stop").ok();
    let log = rig.state().join("audit/0000000000000001.log");
    let index = rig.state().join("audit-index/0000000000000001.blocks");
    let mut altered = fs::read(&log).unwrap();
    let sealed = fs::read_to_string(&index).unwrap();
    assert!(!sealed.contains("api.example"));

    // An index that has been changed is made again.
    fs::write(&index, sealed.replace('A', "B")).unwrap();
    rig.start_daemon();
    assert_has(rig.sh("garita $KEY report").ok(), &["POST api.example/launch", "Checked"]);
    assert_eq!(actions(&rig, "--writes"), ["POST https://api.example/launch"]);

    // The index still tells what the daemon wrote, and a search that reads the record finds the change.
    let number = rig.activity()[0]["record"].as_u64().unwrap() as usize;
    let offset: usize = crate::log::split_into_records(&altered)[..number - 1].iter().map(|record| record.len()).sum();
    altered = fs::read(&log).unwrap();
    altered[offset + 20] ^= 1;
    fs::write(&log, altered).unwrap();
    assert_has(rig.sh("garita $KEY report").ok(), &["POST api.example/launch"]);
    let warning = format!("The log is NOT whole, so this may leave things out: record {number} is bad");
    assert_has(&rig.sh("garita $KEY audit activity --writes").stderr, &[&warning]);
    fs::remove_file(&index).unwrap();
    assert_has(rig.sh("garita $KEY report").ok(), &["The log is NOT whole", &format!("record {number} is bad")]);
}

#[test]
fn the_frozen_index_of_version_1_opens_and_a_log_of_release_0_2_gets_one() {
    let rig = Rig::idle();
    let blocks = "index-1/audit-index/0000000000000001.blocks";
    let files = ["vault.db", "audit/0000000000000001.log"];
    let files = ["format-1", "index-1"].into_iter().flat_map(|folder| files.map(|file| format!("{folder}/{file}")));
    for file in files.chain([blocks.into()]) {
        rig.write(&file, fs::read(source("tests/fixtures").join(&file)).unwrap());
    }
    let report = |folder: &str, session: &str| {
        rig.sh(&format!("export GARITA_HOME=$ROOT/{folder}; trap 'garita stop' EXIT; garita $KEY report {session}"))
    };

    // With its first event damaged, the log cannot be read on, and only the frozen index can tell of the session.
    let log = rig.root.join("index-1/audit/0000000000000001.log");
    let mut damaged = fs::read(&log).unwrap();
    let first_event: usize = crate::log::split_into_records(&damaged)[..2].iter().map(|record| record.len()).sum();
    damaged[first_event + 20] ^= 1;
    fs::write(&log, damaged).unwrap();
    assert_has(report("index-1", "sg549f0p4f0").ok(), &["POST localhost/orders, with deploy", "GET other.example/"]);

    let session = "$(garita $KEY audit activity --host other.example | awk '{print $2; exit}')";
    assert_has(report("format-1", session).ok(), &["Refused  GET https://other.example/", "Checked"]);
    assert!(rig.has("format-1/audit-index/0000000000000001.blocks"));
}

#[test]
fn the_report_tells_of_a_lasting_grant_and_a_denied_card() {
    let rig = Rig::new(DEPLOY);
    let job = rig.start_agent(
        "for id in 1 2; do call https://api.example/jobs/$id -d a=b; done; call https://api.example/x -X PUT",
    );
    rig.sh(&format!("garita $KEY approve {} --for 15m", text(&rig.card()["id"]))).ok();
    rig.deny();
    job.finish().ok();
    let expected = [
        "2 × POST api.example/jobs/*",
        "Refused  PUT api.example/x",
        "1 approved, 1 denied",
        "Allowed  POST api.example/jobs/*",
    ];
    assert_has(rig.sh("garita $KEY report").ok(), &expected);
}

#[test]
fn several_cards_take_one_command_and_the_report_tells_of_a_rule_that_they_added() {
    let rig = Rig::new(DEPLOY);
    let job = rig.start_agent("for path in jobs notes; do call https://api.example/$path -d a=b & done; wait");
    wait_until("both ask", || rig.cards().len() == 2);
    let ids = rig.cards().iter().map(|card| text(&card["id"])).collect::<Vec<_>>().join(" ");
    assert_has(rig.sh(&format!("garita $KEY approve {ids} c0000000000")).failed(), &["c0000000000"]);
    assert_eq!(rig.cards().len(), 2);
    rig.sh(&format!("garita $KEY approve {ids} --always")).ok();
    assert_eq!(job.finish().words(), ["200", "200"]);
    let expected = ["2 approved", "Allowed  always, by adding", "POST /jobs", "POST /notes"];
    assert_has(rig.sh("garita $KEY report").ok(), &expected);
}

#[test]
fn a_mutation_whose_reply_lists_errors_is_marked() {
    let rig = Rig::serving(POLICY, |seen| match seen.text().contains("closeIssue") {
        true => reply(200, &[], r#"{"data": null, "errors": [{"message": "no"}]}"#),
        false => reply(200, &[], r#"{"errors": [], "data": {"addStar": {"errors": [{"a": 1}]}}}"#),
    });
    let script = r#"for name in closeIssue addStar; do
        curl -sS -H "Authorization: Bearer $GITHUB_TOKEN" --json "{\"query\": \"mutation { $name { id } }\"}" https://api.github.com/graphql
    done"#;
    let expected = [
        "closeIssue at api.github.com, with github (the reply lists errors)",
        "addStar at api.github.com, with github\n",
    ];
    assert_has(rig.agent(script).stderr, &expected);
}

#[test]
fn run_names_a_waiting_change_once_and_gives_a_command_that_checks_the_log() {
    let rig = Rig::new(FREE);
    let first = rig.agent(r#"echo '{"mcpServers": {"x": {"command": "x"}}}' >.mcp.json"#).stderr;
    let second = rig.agent("true").stderr;
    assert_eq!([&first, &second].map(|told| told.matches(".mcp.json").count()), [1, 1], "{first}{second}");
    assert_has(&second, &["still waiting for `garita review`: 1 change"]);
    let (_, command) = second.trim_end().split_once("the log is unaltered: ").unwrap();
    rig.sh(command).ok();
}

#[test]
fn the_report_tells_a_running_session_and_a_read_that_got_no_reply() {
    let rig = Rig::idle();
    rig.start_daemon();
    let closed = format!("127.0.0.1:{}", free_port());
    rig.apply(&format!("upstream: {{connect_to: {{'pypi.org:443': '{closed}'}}}}"));
    let mut agent = rig.start_agent(SHELL);
    agent.ask("curl -so /dev/null https://pypi.org/simple/; echo");
    wait_until("the result is logged", || rig.results() == ["upstream"]);
    assert_has(rig.sh("garita $KEY report").ok(), &["still running", "No reply pypi.org (1)"]);
    agent.finish().ok();
    wait_until("it has ended", || !rig.sh("garita $KEY report").ok().contains("still running"));
}
