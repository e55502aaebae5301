//! Commits and tags that are signed through the gate, made and verified by stock git.

use crate::rig::*;

const INIT: &str = "git init -q -b main";

fn with_generated_key(options: &str) -> Rig {
    let rig = Rig::new(DEPLOY);
    rig.sh(&format!("{INIT}; garita $KEY add signing --sign --generate {options} >$ROOT/key.pub")).ok();
    rig
}

/// Verifies outside any session, with the real `ssh-keygen` and this public key.
fn verify_outside(rig: &Rig, public_key: &str, command: &str) -> Output {
    rig.sh(&format!(
        "echo \"me $(cat $ROOT/{public_key})\" >$ROOT/signers
        git -c gpg.ssh.allowedSignersFile=$ROOT/signers {command}"
    ))
}

fn signing_rows(rig: &Rig) -> Vec<String> {
    rig.activity().iter().map(|row| format!("{}: {}", text(&row["action"]), text(&row["result"]))).collect()
}

#[test]
fn commits_rebases_and_tags_are_signed_with_no_card_and_verify_inside_and_outside() {
    let rig = with_generated_key("");
    let script = "set -e
        for name in one two; do touch $name; git add $name; git commit -qm \"Add $name\"; done
        git rebase -q --force-rebase HEAD~
        git tag -s v1 -m 'First release'
        git tag light
        git verify-commit HEAD HEAD~ 2>/dev/null
        git verify-tag v1 2>/dev/null
        git log --format=%G?; git cat-file -t light";
    assert_eq!(rig.agent(script).words(), ["G", "G", "commit"]);
    assert_eq!(rig.cards_raised(), [""; 0]);
    let expected = [
        "sign the commit \"Add one\": signed",
        "sign the commit \"Add two\": signed",
        "sign the commit \"Add two\": signed",
        "sign the tag \"v1: First release\": signed",
    ];
    assert_eq!(signing_rows(&rig), expected);

    verify_outside(&rig, "key.pub", "verify-commit HEAD").ok();
    verify_outside(&rig, "key.pub", "verify-tag v1").ok();
    rig.sh("ssh-keygen -q -t ed25519 -N '' -f $ROOT/other").ok();
    verify_outside(&rig, "other.pub", "verify-commit HEAD").failed();
    rig.session("$KEY --unconfined", "git commit -q --allow-empty -m Unconfined && git verify-commit HEAD")
        .finish()
        .ok();
}

#[test]
fn the_command_that_add_prints_makes_git_verify_outside() {
    let rig = Rig::new("");
    let added = rig.sh(&format!("{INIT}; garita $KEY add signing --sign --generate"));
    assert!(added.ok().starts_with("ssh-ed25519 "));
    rig.agent("git commit -q --allow-empty -m One").ok();
    rig.sh("git verify-commit HEAD").failed();
    let command = added.stderr.lines().find(|line| line.trim().starts_with("git config")).unwrap();
    rig.sh(&format!("{command} && git verify-commit HEAD")).ok();
}

#[test]
fn each_kind_of_key_signs_and_of_several_the_one_that_git_is_set_to_is_used() {
    let rig = Rig::new("");
    rig.sh(&format!("{INIT}; mkdir -p ~/.ssh")).ok();
    for kind in ["ecdsa", "ed25519", "rsa"] {
        let add = format!("garita $KEY add {kind} --sign <~/.ssh/{kind}; cp ~/.ssh/{kind}.pub $ROOT");
        rig.sh(&format!("ssh-keygen -q -t {kind} -N '' -f ~/.ssh/{kind}; {add}")).ok();
    }
    for (setting, used) in [("~/.ssh/rsa.pub", "rsa"), ("~/.ssh/ed25519", "ed25519"), ("unknown", "ecdsa")] {
        rig.sh(&format!("git config user.signingKey '{setting}'")).ok();
        rig.agent("git commit -q --allow-empty -m One").ok();
        verify_outside(&rig, &format!("{used}.pub"), "verify-commit HEAD").ok();
    }
}

#[test]
fn a_session_verifies_by_the_persons_hidden_list_and_gets_only_its_public_keys() {
    let rig = Rig::new("");
    rig.sh(&format!(
        "set -e; {INIT}; mkdir -p ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/key
        printf 'a private line\\r\\nteammate %s\\r\\n' \"$(cat ~/.ssh/key.pub)\" >~/.ssh/signers
        git config --global gpg.ssh.allowedSignersFile '~/.ssh/signers'
        git -c gpg.format=ssh -c user.signingKey=~/.ssh/key commit -qS --allow-empty -m One"
    ))
    .ok();
    let inside = rig.agent("git log --format='%G? %GS'; cat \"$(git config gpg.ssh.allowedSignersFile)\"");
    assert_has(inside.ok(), &["G teammate", "teammate ssh-ed25519"]);
    assert!(!inside.ok().contains("private"));
}

#[test]
fn the_key_signs_nothing_but_commits_and_tags_and_only_for_git() {
    let rig = with_generated_key("");
    rig.agent("git commit -q --allow-empty -m One --no-gpg-sign; git cat-file commit HEAD >commit").ok();
    rig.write("home/project/program", "#!/bin/sh\n\necho trust me\n");
    let sign = |namespace, key, file| rig.agent(&format!("garita -Y sign -n {namespace} -f garita:{key} {file}"));
    assert_has(sign("git", "signing", "program").failed(), &["only git commits and tags"]);
    assert_has(sign("garita", "signing", "commit").failed(), &["signs only for git"]);
    assert_has(sign("git", "deploy", "commit").failed(), &["no signing key"]);
    let out_of_scope = rig.session("$KEY --with deploy", "garita -Y sign -n git -f garita:signing commit").finish();
    assert_has(out_of_scope.failed(), &["started without"]);
    rig.write("home/project/huge", vec![b'x'; (1 << 20) + 1]);
    assert_has(sign("git", "signing", "huge").failed(), &["more than 1 MiB"]);
    assert!(!rig.has("home/project/program.sig") && !rig.has("home/project/commit.sig"));

    sign("git", "signing", "commit").ok();
    let check = |namespace| rig.sh(&format!("ssh-keygen -Y check-novalidate -n {namespace} -s commit.sig <commit"));
    check("git").ok();
    check("garita").failed();
    assert_eq!(rig.results(), ["bad_request", "policy", "policy", "too_large", "signed"]);
}

#[test]
fn under_approve_call_each_signature_has_a_card_that_shows_the_object() {
    let rig = with_generated_key("--approve call");
    let job = rig.start_agent("git commit -q --allow-empty -m 'Subject' -m 'The body'");
    let card = rig.deny();
    assert_eq!(card["action"], "sign the commit \"Subject\"");
    assert_has(text(&card["detail"]), &["│ tree ", "│ The body"]);
    assert_has(job.finish().failed(), &["denied"]);
    rig.sh("git rev-parse -q --verify HEAD").failed();

    let job = rig.start_agent("git commit -q --allow-empty -m Other");
    rig.approve();
    job.finish().ok();
    verify_outside(&rig, "key.pub", "verify-commit HEAD").ok();
}

#[test]
fn without_a_key_a_person_who_signs_is_told_in_one_line_what_to_do() {
    let rig = Rig::new("");
    rig.sh(INIT).ok();
    let advice = || {
        let output = rig.agent("git commit -q --allow-empty -m One");
        output.ok();
        output.stderr.lines().filter(|line| line.contains("unsigned")).collect::<String>()
    };
    assert_eq!(advice(), "");
    rig.sh("git config --global commit.gpgSign true").ok();
    assert_has(advice(), &["only with SSH keys", "garita add signing --sign --generate"]);
    rig.sh("git config --global gpg.format ssh").ok();
    assert_has(advice(), &["garita add signing --sign < "]);
    rig.sh("garita $KEY add signing --sign --generate").ok();
    assert_eq!(advice(), "");
    rig.sh("echo a-token-123 | garita $KEY add other --host a.example").ok();
    assert_has(&rig.session("$KEY --with other", "true").finish().stderr, &["add `signing` to `--with`"]);
}
