//! git over HTTPS, against `git http-backend`.

use crate::rig::git::GitHost;
use crate::rig::*;

fn rig(policy: &str) -> Rig {
    let host = GitHost::new();
    Rig::serving(policy, move |seen| host.answer(seen))
}

#[test]
fn clone_and_fetch_pass_and_each_push_is_one_card() {
    let rig = rig("credentials:\n  git: {hosts: [git.example], env: TOKEN}");
    rig.sh("git config --global credential.helper store").ok();
    let job = rig.start_agent(
        "set -e
         git clone -q https://git.example/team/app.git
         cd app
         head -c 5000000 /dev/urandom >big
         git add big
         git commit -qm big
         git push -qu origin main main:old
         git commit -qm more --allow-empty
         git push -q origin main :old

         git clone -q https://me:$TOKEN@git.example/team/app.git ../again
         cmp big ../again/big
         git -c protocol.version=0 clone -q https://git.example/team/app.git ../older
         git log --reverse --abbrev=12 --format=%h
         test ! -e ~/.git-credentials",
    );
    let (output, cards) = rig.approve_all(job);
    let [old, new] = output.words()[..] else { panic!("two commits were expected: {}", output.stdout) };
    let [first, second] = &cards[..] else { panic!("two cards were expected: {cards:?}") };
    assert_eq!(rig.cards_raised().len(), 2);
    assert_has(text(&first["detail"]), &["git push to team/app.git", &format!("create refs/heads/main at {old}")]);
    assert_has(text(&second["detail"]), &[&format!("update refs/heads/main {old} → {new}"), "DELETE refs/heads/old"]);
    assert!(rig.origin.seen().iter().any(|seen| seen.body == "0000"), "the large push probed first");
}

#[test]
fn git_shows_why_it_was_refused_and_a_denied_push_changes_nothing() {
    let rig = rig("credentials:\n  git: {hosts: [git.example], env: TOKEN, deny: ['* /team/secret.git/**']}");
    assert_has(
        rig.agent("git clone https://git.example/team/secret.git").failed(),
        &["denies `* /team/secret.git/**`"],
    );
    let job = rig.start_agent(
        "git init -q; git commit -qm a --allow-empty; git push https://git.example/team/app.git main main:other",
    );
    rig.deny();
    let output = job.finish();
    assert_has(
        output.failed(),
        &["[remote rejected] main -> main (garita: denied: ", "main -> other (garita: denied: "],
    );
    assert!(!output.stderr.contains("up-to-date"), "{}", output.stderr);
    let list_refs = "git ls-remote https://git.example/team/app.git";
    assert_eq!(rig.agent(list_refs).ok(), "");

    // The denial held for that session only, and the same push is seen to arrive once it is approved.
    let (output, _) = rig.approve_all(rig.start_agent("git push https://git.example/team/app.git main"));
    output.ok();
    assert_has(rig.agent(list_refs).ok(), &["refs/heads/main"]);
}

#[test]
fn a_push_that_the_policy_refuses_is_answered_as_its_client_asks() {
    let rig = rig("credentials:\n  git: {hosts: [git.example], env: TOKEN, deny: ['POST /team/**']}");
    // git probes before so large a push.
    let large = rig.agent(
        "git init -q; head -c 2000000 /dev/urandom >big; git add big; git commit -qm big
         git push https://git.example/team/app.git main",
    );
    assert_has(large.failed(), &["main -> main (garita: policy: ", "denies `POST /team/**`"]);

    let reply_to = |capability: &str| {
        let command = format!("{:040} {:040} refs/heads/a\0{capability}", 1, 0);
        rig.write("home/project/push", format!("{:04x}{command}0000", command.len() + 4));
        rig.agent(
            "curl -si --suppress-connect-headers https://git.example/team/app.git/git-receive-pack \
                 --data-binary @push -H 'Content-Type: application/x-git-receive-pack-request'",
        )
    };
    let report = reply_to("report-status");
    assert_has(report.ok(), &[" 200", "garita-error: policy", "\n000eunpack ok\n", "ng refs/heads/a garita: policy: "]);
    // A client that expects no report would take the status 200 for a success.
    assert_has(reply_to("quiet").ok(), &[" 403", r#""error":"policy""#]);
    assert!(rig.origin.seen().iter().all(|seen| seen.method == "GET"));
}

#[test]
fn with_the_github_preset_an_ssh_remote_goes_over_https_and_an_lfs_push_is_one_card() {
    let rig = rig("credentials:\n  github: {service: github}");
    rig.sh(
        "git lfs install --skip-repo; git init -q; git lfs install; git remote add origin git@github.com:team/app.git",
    )
    .ok();
    let job = rig.start_agent(
        "set -e
         git lfs track '*.bin'
         for number in 1 2 3; do head -c 300000 /dev/urandom >$number.bin; done
         git add .
         git commit -qm data
         git -c credential.helper= push -qu origin main
         git clone -q git@github.com:team/app.git /tmp/again
         cmp 2.bin /tmp/again/2.bin",
    );
    let (output, _) = rig.approve_all(job);
    output.ok();
    assert_eq!(rig.cards_raised(), ["POST https://github.com/team/app.git/git-receive-pack"]);
}

#[test]
fn a_push_that_is_refused_before_its_refs_are_read_does_not_pass_for_up_to_date() {
    let rig = rig("credentials:\n  git: {hosts: [git.example], env: TOKEN}");
    // The hook runs after git has listed the server's refs.
    let mut job = rig.start_agent(
        r#"git init -q; git commit -qm a --allow-empty; mkdir /tmp/hooks
           printf '#!/bin/sh\necho listed; read -r line <&3' >/tmp/hooks/pre-push; chmod +x /tmp/hooks/pre-push
           git -c core.hooksPath=/tmp/hooks push https://git.example/team/app.git main 3<&0"#,
    );
    assert_eq!(job.line(), "listed");
    rig.sh("garita lock").ok();
    job.send("\n");
    let output = job.finish();
    assert_has(output.failed(), &["garita: locked", "[remote failure]"]);
    assert!(!output.stderr.contains("up-to-date"), "{}", output.stderr);
}
