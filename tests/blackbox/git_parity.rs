//! Every git command gives the same status, work tree and history in a session, beside one, and with none.

use crate::rig::*;

/// Two branches and a teammate's commit that differ in guarded files, a submodule, a worktree, a nested repository,
/// and a hook of the person's that shows in each commit's message.
const PROJECT: &str = r#"set -e
    guarded() {
        mkdir -p .vscode .claude; echo $1 >tool.sh
        echo "{\"command\": \"./tool.sh $1\"}" | tee .mcp.json .envrc .vscode/tasks.json >.claude/settings.json
    }
    printf '#!/bin/sh\necho "Hook: $0" | sed "s|/.*/project/||" >>"$1"\n' >.git/hooks/commit-msg
    chmod +x .git/hooks/commit-msg; mkdir .githooks; cp .git/hooks/commit-msg .githooks/
    printf 'tree*\nnested*\n' >.gitignore
    git branch bare; guarded one; echo 1 >code; git submodule -q add ~/library sub; git add -A; git commit -qm one
    git push -qu origin main
    git switch -qc other; guarded two; git commit -qam two; git switch -q main
    git clone -q ~/remote.git ~/mate
    (cd ~/mate; guarded mate; echo 1 >theirs; git add -A; git commit -qm mate; git push -q)
    git worktree add -q tree -b side
    git init -q nested; cp .githooks/* nested/.git/hooks/
    (cd nested; guarded nested; git add -A; git commit -qm nested; git config core.pager cat)"#;

/// `$N` is the step's number.
const STEPS: [&str; 52] = [
    "git switch main",
    "git switch other",
    "git switch bare",
    "git switch -c topic$N",
    "git switch --detach other",
    "git pull --rebase origin main",
    "git fetch --all",
    "git merge other",
    "git merge --abort || git rebase --abort || git cherry-pick --abort",
    "git rebase other",
    "git cherry-pick other",
    "git revert --no-edit HEAD",
    "git reset --hard",
    "git reset --hard HEAD~",
    "git checkout other -- .mcp.json .claude",
    "git stash -u",
    "git stash pop",
    "git clean -fd",
    "git rm -rf .vscode",
    "git mv .claude claude$N",
    r#"echo "{\"command\": \"new $N\"}" >.mcp.json"#,
    r#"mkdir -p .claude/hooks; echo $N >.claude/hooks/stop; git add -A; git commit -m hooks$N"#,
    "echo $N >>code; git add -A; git commit -m code$N",
    "echo $N >>tool.sh; git commit -am tool$N",
    "git commit --amend -m amended$N",
    "git push -u origin HEAD",
    "git branch -m renamed$N",
    "git branch --track follows$N origin/main",
    "git remote add fork$N ~/remote.git && git fetch fork$N",
    "git remote rename origin up$N && git remote rename up$N origin",
    "git config pull.ff only",
    "git tag -a v$N -m tag",
    "git gc --quiet",
    "git sparse-checkout set .vscode",
    "git sparse-checkout disable",
    "git worktree add tree$N -b tree$N other",
    "git worktree remove --force tree",
    "git worktree move tree tree-moved",
    "git -C tree merge other",
    "git submodule update --init",
    "git submodule deinit -f sub",
    "git submodule add ~/library sub$N",
    "git mv sub moved$N",
    "git rm -f sub",
    "git -C sub commit --allow-empty -m inner$N",
    "git clone . nested$N && git -C nested$N switch -c own",
    "git -C nested commit --allow-empty -m nested$N",
    "mv nested nested-moved && sleep 0.2 && git -C nested-moved commit --allow-empty -m moved",
    "git clone ~/library inner$N && git submodule add ~/library inner$N && git submodule absorbgitdirs",
    "git clean -ffdx",
    // Beside a session these two would be held, as a hook or a program-starting key in a real git folder is.
    "git config core.hooksPath .githooks",
    r#"printf '#!/bin/sh\necho Own >>"$1"\n' >.git/hooks/prepare-commit-msg; chmod +x .git/hooks/prepare-commit-msg"#,
];
const HELD_BESIDE: usize = 2;

/// The work tree, the index, and the refs of every repository.
const STATE: &str = r#"export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000' GIT_EDITOR=true
    state() {
        find . -name .git -prune -o -type f -print | sort | xargs cksum; git ls-files --stage
        find . -name .git -prune | sort | while read -r dot_git; do git --git-dir $dot_git show-ref --head; done
    }"#;
const AFTERWARDS: &str = "state; git status --porcelain; git config --local --list | grep -v hookspath | sort";

#[derive(Clone, Copy, Debug)]
enum Place {
    NoSession,
    Inside,
    Beside,
}

#[test]
fn git_commands_end_the_same_inside_a_session_and_beside_one() {
    let rig = Rig::with_repository();
    rig.sh(&format!("{STATE}\n{PROJECT}\ncd; mkdir start; cp -a project remote.git start/")).ok();
    let mut succeeded = 0;
    let mut failed = 0;
    for seed in 0..trial_size(4, 32) {
        let place = if seed % 4 == 3 { Place::Beside } else { Place::Inside };
        let mut steps = STEPS.to_vec();
        if let Place::Beside = place {
            steps.truncate(STEPS.len() - HELD_BESIDE);
        }
        fastrand::Rng::with_seed(seed).shuffle(&mut steps);
        steps.truncate(32);

        let expected = play(&rig, &steps, Place::NoSession);
        let actual = play(&rig, &steps, place);
        for (expected, actual) in expected.lines().zip(actual.lines()) {
            assert_eq!(actual, expected, "{place:?}, seed {seed}: {steps:#?}");
        }
        assert_eq!(actual, expected, "{place:?}, seed {seed}");
        succeeded += expected.matches(" status 0,").count();
        failed += expected.matches(" status ").count() - expected.matches(" status 0,").count();
    }
    assert!(succeeded > failed && failed > 0, "{succeeded} steps succeeded and {failed} failed");
}

/// Runs the steps on a fresh copy of the project. Gives a line for each, and what the person finds afterwards.
fn play(rig: &Rig, steps: &[&str], place: Place) -> String {
    rig.sh("set -e; cd; rm -rf project remote.git .local/share/garita/review; cp -a start/* .").ok();
    let mut script = STATE.to_owned();
    for (number, step) in steps.iter().enumerate() {
        script +=
            &format!("\nN={number}; ({step}) >/dev/null 2>&1; echo \"step $N: status $?, $(state 2>&1 | cksum)\"");
    }
    let output = match place {
        Place::NoSession => rig.sh(&script),
        Place::Inside => rig.agent(&script),
        Place::Beside => {
            let mut session = rig.start_agent(SHELL);
            session.ask("echo started");
            let output = rig.sh(&script);
            session.finish().ok();
            output
        }
    };
    assert!(!output.stderr.contains("cannot"), "{}", output.stderr);
    format!("{}\n{}", output.ok(), rig.sh(&format!("{STATE}\n{AFTERWARDS}")).ok())
}
