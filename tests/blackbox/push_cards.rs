//! What a card and the log say of a git push, over HTTPS and over SSH.

use serde_json::json;

use crate::rig::git::GitHost;
use crate::rig::*;

/// The large file is more than Garita reads of a pack.
const PUSHES: &str = r#"set -e
    commit() { git commit -q --allow-empty -m "$1"; }
    git init -q
    commit 'Start the shop'
    git push -q $REMOTE main

    commit 'Add a cart'
    head -c 9000000 /dev/urandom >big
    git add big
    commit "$(printf 'Add a \033[2J till')"
    git push -q $REMOTE main

    git reset -q --hard HEAD~
    commit 'Add a checkout'
    git tag -am 'First' v1
    git push -qf $REMOTE v1 main

    git push -q $REMOTE :v1"#;

fn check_pushes(rig: &Rig, remote: &str) {
    let (output, cards) = rig.approve_all(rig.start_agent(&format!("REMOTE={remote}\n{PUSHES}")));
    output.ok();
    let details: Vec<&str> = cards.iter().map(|card| text(&card["detail"])).collect();
    let [created, added, forced, deleted] = details[..] else { panic!("four cards were expected: {details:?}") };
    assert_has(created, &["create refs/heads/main", "Sends 1 commit:\n│ ", " Start the shop"]);
    assert_has(added, &[": a fast-forward\nAdds 2 commits:\n│ ", " Add a ‹U+001B›[2J till\n│ ", " Add a cart"]);
    assert!(!added.contains("Start the shop"));
    assert_has(forced, &["REWRITES HISTORY\nDrops 1 commit:\n│ ", " till\nAdds 1 commit:\n│ ", "create refs/tags/v1"]);
    assert_has(deleted, &["DELETE refs/tags/v1"]);

    let summary: Vec<&str> = output.stderr.lines().skip_while(|line| !line.contains("Wrote")).collect();
    assert_has(summary[0], &["FORCE-PUSHED"]);
    assert_has(summary[1], &["DELETED the tag v1"]);

    let activity = rig.activity();
    let mut logged = activity.iter().filter_map(|row| row["parts"]["push"].get("updates"));
    assert_eq!(logged.nth(1), Some(&json!([{"name": "refs/heads/main", "change": "fast_forward", "commits": 2}])));
}

#[test]
fn a_push_over_https_lists_its_commits_and_says_what_it_loses() {
    let host = GitHost::new();
    let rig = Rig::serving("credentials:\n  git: {hosts: [git.example], env: TOKEN}", move |seen| host.answer(seen));
    check_pushes(&rig, "https://git.example/team/app.git");
}

#[test]
fn a_push_over_ssh_lists_its_commits_and_says_what_it_loses() {
    let (rig, _server) = Rig::new("").with_sshd("writes");
    rig.sh("git init -q --bare $ROOT/app.git").ok();
    check_pushes(&rig, "box:$ROOT/app.git");
}

#[test]
fn a_repository_that_never_answers_holds_up_only_its_own_sessions_pushes() {
    let host = GitHost::new();
    let rig = Rig::serving("credentials:\n  git: {hosts: [git.example], env: TOKEN}", move |seen| host.answer(seen));
    rig.sh("git init -q; git init -q other; git -C other commit -qm a --allow-empty").ok();
    let _stalling = rig.start_agent(
        r#"mkfifo .git/objects/info/alternates
           printf '0066%040d %040d refs/heads/stuck0000' 1 2 >/tmp/push
           for number in $(seq 60); do
               call https://git.example/$number/git-receive-pack --data-binary @/tmp/push \
                   -H 'Content-Type: application/x-git-receive-pack-request' &
           done
           wait"#,
    );
    assert_has(text(&rig.card()["detail"]), &["CANNOT TELL"]);

    let _other = rig.shell("cd other; exec garita $KEY run -- git push https://git.example/team/app.git main").start();
    let is_others = |card: &serde_json::Value| text(&card["action"]).contains("team/app.git");
    wait_until("the other push has its card", || rig.cards().iter().any(is_others));
    assert!(rig.cards().len() < 15, "it did not wait for the stalled ones");
}

/// The hook turns down every ref but `main`.
const HOOK: &str = "#!/bin/sh\ntest $1 = refs/heads/main\n";

fn check_rejections(rig: &Rig, remote: &str) {
    let script = format!(
        "git init -q; git commit -qm a --allow-empty; git push -q {remote} main
         git push -q {remote} main:locked
         git commit -qm b --allow-empty; git push -q {remote} main main:closed; true"
    );
    let (output, cards) = rig.approve_all(rig.start_agent(&script));
    output.ok();
    assert!(cards.iter().all(|card| text(&card["caller"]).contains(" via git")), "{cards:?}");
    let report = &rig.rows("garita $KEY report --json")[0];
    assert_eq!(
        (&report["wrote"][0]["ending"], &report["wrote"][1]["ending"]),
        (&json!("sent"), &json!({"failed": "errors"}))
    );
    let expected = [
        "Not kept pushed the new branch locked",
        "(the server rejected locked: hook declined)",
        "(the server rejected closed: hook declined)",
    ];
    assert_has(rig.sh("garita $KEY report").ok(), &expected);
}

#[test]
fn the_report_says_which_refs_the_server_rejected() {
    let host = GitHost::new();
    host.add_update_hook(HOOK);
    let rig = Rig::serving("credentials:\n  git: {hosts: [git.example], env: TOKEN}", move |seen| host.answer(seen));
    check_rejections(&rig, "https://git.example/team/app.git");

    let (rig, _server) = Rig::new("").with_sshd("writes");
    rig.sh("git init -q --bare $ROOT/app.git").ok();
    rig.write("app.git/hooks/update", HOOK);
    rig.sh("chmod +x $ROOT/app.git/hooks/update").ok();
    check_rejections(&rig, "box:$ROOT/app.git");
}
