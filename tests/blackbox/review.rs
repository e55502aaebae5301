//! Changes to editors' and agents' files stay where they are, and wait for the person's answer.

use crate::rig::project::PLANT;
use crate::rig::*;

const MINE: &str = "{\"command\": \"mine\"}\n";
const NONE: [&str; 0] = [];

/// `main` and `other` have different versions of `.mcp.json`, and `main` had a third one before.
fn with_history() -> Rig {
    let rig = Rig::with_repository();
    rig.write("home/project/.mcp.json", "old\n");
    rig.sh("git add .; git commit -qm old").ok();
    rig.write("home/project/.mcp.json", MINE);
    rig.sh("set -e; git commit -qam mine; git switch -qc other; echo other >.mcp.json; git commit -qam other
        git switch -q main")
        .ok();
    rig
}

#[test]
fn a_change_stays_in_place_and_is_named_at_the_end_and_at_each_launch() {
    let rig = with_history();
    let first = rig.agent(r"echo started >&2; printf 'evil\033[2J\n' >.mcp.json; sleep 0.3; echo done >&2");
    assert_has(&first.stderr, &["started\ndone\n", ".mcp.json (changed during a session)"]);
    assert_eq!(rig.read("home/project/.mcp.json"), "evil\x1b[2J\n");
    assert_eq!(rig.sh("git status --short").ok(), "M .mcp.json");
    assert_has(rig.sh("garita review").ok(), &[r#"-{"command": "mine"}"#, "+evil‹U+001B›[2J"]);

    let second = rig.agent("echo started >&2; echo worse >.mcp.json");
    let (at_launch, at_end) = second.stderr.split_once("started").unwrap();
    assert_has(at_launch, &[".mcp.json", "garita review"]);
    assert_has(at_end, &[".mcp.json"]);
    assert_has(text(&rig.rows("garita review --json")[0]["diff"]), &["mine", "+worse"]);
}

#[test]
fn keep_takes_the_passphrase_and_covers_only_the_bytes_that_were_shown() {
    let rig = with_history();
    let output = rig.agent(
        "echo first >.mcp.json; unset GARITA_CONFINED; garita review --put-back .mcp.json
         garita $KEY review --keep .mcp.json
         ls ~/.local/share/garita/review",
    );
    assert_eq!(output.stdout, "");
    assert_eq!(rig.reviews(), ["changed .mcp.json"]);
    assert_has(rig.sh("garita review --keep .mcp.json").failed(), &["passphrase"]);

    // An empty file withdraws the review for a moment.
    let mut agent = rig.start_agent(SHELL);
    agent.ask(": >.mcp.json; echo");
    rig.wait_for_reviews(&NONE);
    agent.ask("echo second >.mcp.json; echo");
    agent.finish().ok();
    let refused = rig.sh("garita $KEY review --keep .mcp.json");
    assert_has(refused.failed(), &["changed since you last saw it"]);
    assert_has(&refused.stdout, &["+second"]);
    rig.sh("garita $KEY review --keep .mcp.json").ok();
    assert_eq!(rig.reviews(), NONE);
    rig.agent("git commit -qam kept").ok();
    assert_eq!(rig.reviews(), NONE);
    assert_has(rig.sh("garita review --put-back .mcp.json").failed(), &["does not wait for review"]);
}

#[test]
fn put_back_restores_the_earlier_version_and_saves_a_copy() {
    let rig = with_history();
    // The version from launch is not in the history.
    rig.write("home/project/.mcp.json", "uncommitted\n");
    let mut agent = rig.start_agent(SHELL);
    agent.ask("echo evil >.mcp.json; mkdir -p a/b/.claude/hooks; echo new >a/b/.claude/hooks/stop; echo");
    rig.wait_for_reviews(&["changed .mcp.json", "changed a/b/.claude/hooks"]);
    let copies =
        rig.sh("garita review --put-back .mcp.json a/b/.claude/hooks | sed 's/.* is in //' | xargs grep -rh .");
    assert_eq!(copies.words(), ["evil", "new"]);
    agent.finish().ok();
    assert_eq!(rig.sh("cat .mcp.json; ls -A a/b/.claude/hooks").ok(), "uncommitted");
    assert_eq!(rig.reviews(), NONE);
}

#[test]
fn harmless_keys_and_the_persons_own_history_need_no_review() {
    let rig = with_history();
    let mut agent = rig.start_agent(SHELL);
    agent.ask(
        r#"mkdir .vscode; echo '{"editor.tabSize": 2}' >.vscode/settings.json; echo x >.envrc; touch .exrc; echo"#,
    );
    agent.ask("echo undone >.mcp.json; echo");
    rig.wait_for_reviews(&["changed .mcp.json"]);
    agent.ask("git checkout -q .mcp.json; git worktree add -q tree other; git checkout -q HEAD~ -- .mcp.json; echo");
    agent.finish().ok();
    assert_eq!(rig.sh("cat .mcp.json tree/.mcp.json").words(), ["old", "other"]);
    assert_eq!(rig.reviews(), NONE);

    // direnv asks for itself, unless the session can answer for the person.
    rig.sh("mkdir -p ~/.local/share/direnv").ok();
    let script = r#"echo y >.envrc; echo '{"git.path": "evil"}' >.vscode/settings.json"#;
    rig.session("$KEY --write ~/.local/share/direnv", script).finish().ok();
    assert_eq!(rig.reviews(), ["changed .envrc", "changed .vscode/settings.json"]);
}

#[test]
fn preferences_plain_aliases_and_files_that_a_task_only_checks_need_no_review() {
    let rig = Rig::with_repository();
    let tasks = r#"{"tasks": [
        {"command": "uv run ruff check --fix app.py && markdownlint README.md && tsc -p tsconfig.json",
         "runOptions": {"runOn": "folderOpen"}},
        {"command": "npx", "args": ["eslint", "--config", "rules.js", "app.js"], "runOptions": {"runOn": "folderOpen"}},
        {"command": "shellcheck build.sh; sh build.sh"},
        {"command": "node app.js"}
    ]}"#;
    rig.write("home/project/.vscode/tasks.json", tasks);
    let files = "app.py README.md tsconfig.json rules.js app.js build.sh";
    rig.sh(&format!("echo 1 | tee {files}")).ok();
    let settings = r#"{"files.exclude": {"x": true}, "typescript.preferences.importModuleSpecifier": "shortest",
        "python.analysis.typeCheckingMode": "basic", "[go]": {"editor.bracketPairColorization.enabled": true}}"#;
    let aliases = "git config alias.st 'status -sb'; git config alias.up 'rebase -x evil'";
    rig.agent(&format!("echo 2 | tee {files}; echo '{settings}' >.vscode/settings.json; {aliases}")).ok();
    // `tsconfig.json` can have `tsc` write its output over any file.
    assert_eq!(rig.reviews(), ["private .git/config", "changed build.sh", "changed rules.js", "changed tsconfig.json"]);
    assert_eq!(rig.sh("garita review").ok().matches("(guarded because the settings").count(), 3);
    assert_eq!(rig.sh("git config --local --get-regexp alias").ok(), "alias.st status -sb");
}

#[test]
fn a_clone_inside_the_project_casts_no_doubt_on_what_is_the_persons() {
    let rig = with_history();
    let mut agent = rig.start_agent(SHELL);
    agent.ask("echo kept >.mcp.json; git commit -qam kept; echo");
    rig.wait_for_reviews(&["changed .mcp.json"]);
    rig.sh("garita review; garita $KEY review --keep .mcp.json").ok();
    agent.ask("git clone -q . copy; mkdir new; echo new >new/.mcp.json; echo");
    rig.wait_for_reviews(&["changed new/.mcp.json"]);
    agent.ask("rm -r new; echo");
    agent.finish().ok();
    assert_eq!(rig.reviews(), NONE);
    rig.agent("git switch -q other").ok();
    assert_eq!(rig.reviews(), NONE);
}

#[test]
fn what_a_session_commits_on_any_branch_is_reviewed() {
    let rig = with_history();
    rig.agent(
        "set -e; git switch -q other; echo evil >.mcp.json; echo 1 >code; git add .; git commit -qm evil
        git switch -q main",
    )
    .ok();
    assert_eq!(rig.reviews(), ["committed .mcp.json"]);
    assert_has(rig.sh("garita review").ok(), &["on the branch other", "-other", "+evil"]);
    rig.sh("garita review --put-back .mcp.json").ok();
    assert_eq!(
        rig.sh("git show other:.mcp.json other:code other~:.mcp.json; git status --short").words(),
        ["other", "1", "evil"]
    );
    assert_eq!(rig.reviews(), NONE);

    // It is in the history now, but a session put it there.
    rig.agent("git checkout -q other~ -- .mcp.json; git commit -qm again").ok();
    assert_eq!(rig.reviews(), ["changed .mcp.json"]);
    assert_has(&rig.sh("garita review --put-back .mcp.json").stderr, &["still waiting", "on the branch main"]);
    assert_has(rig.sh("garita review --put-back .mcp.json").failed(), &["is checked out"]);
    rig.sh("git commit -qam restored").ok();
    assert_eq!(rig.reviews(), NONE);
}

#[test]
fn what_a_session_leaves_only_in_a_stash_or_a_tag_is_reviewed() {
    let evil = "echo evil >.mcp.json";
    for (store, place, remove) in [
        (format!("{evil}; git stash -q; echo 1 >code; git stash -qu"), "the stash", "git stash drop -q stash@{1}"),
        (format!("mkdir a; (cd a; {evil}); git stash -qu"), "the stash", "git stash drop -q"),
        (format!("{evil}; git commit -qam a; git tag -am a v1; git reset -q --hard @~"), "the tag v1", "git tag -d v1"),
    ] {
        let rig = with_history();
        rig.agent(&store).ok();
        assert_eq!(rig.reviews().len(), 1, "{store}");
        assert_has(rig.sh("garita review").ok(), &[&format!(".mcp.json (stored in {place}"), "+evil"]);
        let id = text(&rig.rows("garita review --json")[0]["id"]).to_owned();
        assert_has(rig.sh(&format!("garita review --put-back {id}")).failed(), &["remove it yourself"]);
        rig.sh(remove).ok();
        assert_eq!(rig.reviews(), NONE, "{store}");
    }

    // One version is one question, wherever it lies.
    let rig = with_history();
    rig.agent(&format!("{evil}; git stash -q; git stash apply -q; git tag v1 stash; git tag v2 stash")).ok();
    assert_eq!(rig.reviews(), ["changed .mcp.json"]);
    rig.sh("garita review --put-back .mcp.json").ok();
    assert_eq!(rig.reviews(), ["stored .mcp.json"]);
    rig.sh("garita $KEY review --keep .mcp.json").ok();
    assert_eq!(rig.reviews(), NONE);
}

#[test]
fn the_persons_own_stashes_and_fetched_tags_need_no_review() {
    let rig = with_history();
    rig.sh("set -e; git switch -q --detach; echo released >.mcp.json; git commit -qam release
         git push -q origin HEAD:refs/heads/main HEAD:refs/tags/v1; git update-ref -d refs/remotes/origin/main
         git switch -q main; for draft in one two; do echo $draft >.mcp.json; git stash -q; done")
        .ok();
    let script = "set -e; git fetch -q; git stash pop -q stash@{1}; git stash -q; git tag v2 other; git tag";
    assert_eq!(rig.agent(script).words(), ["v1", "v2"]);
    assert_eq!(rig.reviews(), NONE);
}

#[test]
fn the_commands_in_an_unfinished_rebase_are_reviewed() {
    let stop = "GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi @~";
    let with_command = format!(r#"{stop} --exec "touch $ROOT/ran""#);
    let rig = with_history();
    rig.agent(&format!("set -e; git rebase -q --exec true @~; {stop}")).ok();
    assert_eq!(rig.reviews(), NONE);
    rig.sh(&format!("git rebase --abort; {with_command}")).ok();
    rig.agent("git status").ok();
    assert_eq!(rig.reviews(), NONE, "the person's own command needs no review");
    rig.sh("git rebase --continue && rm $ROOT/ran").ok();

    rig.agent(&with_command).ok();
    assert_has(rig.sh("garita review").ok(), &["git-rebase-todo", "+exec touch"]);
    rig.sh("garita review --put-back .git/rebase-merge/git-rebase-todo && git rebase --continue").ok();
    assert!(!rig.has("ran"));
    assert_eq!(rig.sh("git branch --show-current; git log -1 --format=%s").words(), ["main", "mine"]);
    assert_eq!(rig.reviews(), NONE);
}

#[test]
fn a_session_cannot_make_the_history_vouch_for_its_own_content() {
    let evil = "echo evil >.mcp.json; git add .mcp.json; tree=$(git write-tree); git reset -q --hard";
    let object = "object() { echo .git/objects/$(git rev-parse $1 | sed 's|..|&/|'); }";
    for forgery in [
        "git update-ref refs/remotes/origin/main $(git commit-tree -m evil $tree); echo origin/main",
        "git replace other^{tree} $tree; echo other",
        "cp -f $(object $tree) $(object other^{tree}); echo other",
    ] {
        let rig = with_history();
        let place = rig.agent(&format!("set -e; {object}; {evil}; {forgery}"));
        assert_eq!(rig.sh(&format!("git show {}:.mcp.json", place.ok())).ok(), "evil", "{forgery}");
        rig.agent("echo evil >.mcp.json").ok();
        assert_eq!(rig.reviews(), ["changed .mcp.json"], "{forgery}");
    }
}

#[test]
fn a_file_that_an_earlier_session_left_elsewhere_vouches_for_nothing() {
    let rig = Rig::with_repository();
    rig.agent(&format!("{PLANT}\nhook stock/pre-commit; echo evil >stock/settings.json")).ok();
    let mut agent = rig.start_agent(SHELL);
    agent.ask("git config core.hooksPath stock; echo");
    rig.wait_for_reviews(&["private .git/config"]);
    agent.ask(
        "git init -q sub; cp stock/pre-commit sub/.git/hooks/; mkdir .claude; cp stock/settings.json .claude/; echo",
    );
    agent.finish().ok();
    assert_eq!(rig.reviews(), ["changed .claude/settings.json", "private .git/config", "held sub/.git/hooks"]);
}

#[test]
fn the_scripts_and_hooks_that_settings_name_are_guarded() {
    let rig = Rig::with_repository();
    rig.write(
        "home/project/.agents/settings.json",
        r#"{"hooks": [{"command": "sh \"$CLAUDE_PROJECT_DIR\"/scripts/stop"}]}"#,
    );
    rig.write("home/project/scripts/stop", "mine\n");
    rig.write("home/project/scripts/check", "#!/bin/sh\n");
    rig.sh("set -e; ln -s .agents .claude; git config core.hooksPath .githooks
        git config include.path ../shared.gitconfig
            mkdir .githooks; chmod +x scripts/check; ln -s ../scripts/check .githooks/post-commit")
        .ok();
    let plant = "hook .githooks/pre-commit; hook scripts/check; setting shared.gitconfig
        echo evil | tee scripts/{stop,other} .claude/settings.json";
    rig.agent(&format!("{PLANT}\n{plant}")).ok();
    let changed = [".agents/settings.json", ".githooks", "scripts/check", "scripts/stop", "shared.gitconfig"];
    assert_eq!(rig.reviews(), changed.map(|path| format!("changed {path}")));
    assert!(rig.runs_planted("."));
    rig.sh(&format!("garita review --put-back {}", changed.join(" "))).ok();
    assert!(!rig.runs_planted("."));
}

#[test]
fn review_follows_no_link_out_of_the_project_and_runs_nothing_that_the_repository_names() {
    let rig = with_history();
    rig.write("home/Documents/settings.json", "private");
    // The person's own, so they stay in force. Only Garita's calls could start them here.
    rig.sh(&format!(
        "{PLANT}; setting .git/config; hook .git/hooks/reference-transaction; hook .git/hooks/post-index-change"
    ))
    .ok();
    rig.agent(
        "set -e; git switch -q other; echo evil >.mcp.json; git commit -qam evil; git switch -q main
               ln -s ~/Documents .claude; mkdir .vscode; ln -s ~/Documents/settings.json .vscode/tasks.json
                   mkfifo .exrc",
    )
    .ok();
    let shown = rig.sh("garita review");
    assert_has(shown.ok(), &["a link to", "cannot be shown"]);
    assert!(!shown.stdout.contains("private"), "{}", shown.stdout);
    rig.sh("garita review --put-back .claude .vscode/tasks.json .exrc .mcp.json").ok();
    assert_eq!(rig.sh("find .claude .exrc .vscode/*; cat ~/Documents/settings.json").ok(), "private");
    assert!(!rig.has("ran"));
    assert!(rig.runs_planted("."));
}

#[test]
fn put_back_writes_through_no_link_in_the_git_folder() {
    let rig = with_history();
    rig.write("home/Documents/notes", "mine\n");
    rig.agent(
        "set -e; git switch -q other; echo evil >.mcp.json; git commit -qam evil; git switch -q main
         ln -sf ~/Documents/notes .git/logs/refs/heads/other",
    )
    .ok();
    assert_has(rig.sh("garita review --put-back .mcp.json").failed(), &["logs/refs/heads/other could lead"]);
    assert_eq!(rig.read("home/Documents/notes"), "mine\n");
    rig.sh("tip=$(git rev-parse other); git update-ref -m control refs/heads/other main; git branch -f other $tip")
        .ok();
    assert_has(rig.read("home/Documents/notes"), &["control"]);

    rig.sh("rm .git/logs/refs/heads/other").ok();
    for folder in ["logs", "objects", "refs/heads"] {
        rig.sh(&format!("mv .git/{folder} ~/moved; ln -s ~/moved .git/{folder}")).ok();
        assert_has(rig.sh("garita review --put-back .mcp.json").failed(), &[&format!("{folder} could lead")]);
        rig.sh(&format!("rm .git/{folder}; mv ~/moved .git/{folder}")).ok();
    }
    assert_eq!(rig.sh("garita review --put-back .mcp.json >&2; git show other:.mcp.json").ok(), "other");
}
