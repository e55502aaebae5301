//! Everyday work raises no review, and the change beside it that could run something still does.

use crate::rig::*;

const NONE: [&str; 0] = [];
const TASKS: &str = ".vscode/tasks.json";

/// `main` and `old` each have their own version of a task, and of the script that it runs.
fn with_tasks() -> Rig {
    let rig = Rig::with_repository();
    rig.sh(&format!(
        r#"set -e; mkdir .vscode
        for version in old new; do
            echo "{{\"tasks\": [{{\"command\": \"sh build $version\"}}]}}" >{TASKS}; echo $version >build
            git add .; git commit -qm $version
        done
        git branch old @~"#
    ))
    .ok();
    rig
}

#[test]
fn a_clone_casts_no_doubt_on_the_history_that_it_copies() {
    let rig = with_tasks();
    rig.agent("git clone -q . out/clone").ok();
    assert_eq!(rig.reviews(), NONE);
    rig.agent("git switch -q old && git -C out/clone switch -q old").ok();
    assert_eq!(rig.reviews(), NONE);

    rig.agent("set -e; git clone -q . two; cd two; echo worse >build; git commit -qam worse").ok();
    assert_eq!(rig.reviews(), ["changed two/build"]);
    // What the session added in the clone is still doubted when the person has fetched it.
    rig.sh("git fetch -q two HEAD:worse; rm -rf two").ok();
    rig.agent("git switch -q worse").ok();
    assert_eq!(rig.reviews(), ["changed build"]);
}

#[test]
fn what_is_kept_in_one_folder_is_kept_in_a_clone() {
    let rig = with_tasks();
    let mut agent = rig.start_agent(SHELL);
    agent.ask(&format!("sed -i s/new/newer/ {TASKS}; git commit -qam newer; git clone -q . early; echo"));
    rig.wait_for_reviews(&["changed .vscode/tasks.json", "changed early/.vscode/tasks.json"]);
    rig.sh(&format!("garita $KEY review --keep {TASKS}")).ok();
    assert_eq!(rig.reviews(), NONE);
    agent.ask("echo newer >build; git commit -qam script; echo");
    rig.wait_for_reviews(&["changed build"]);
    rig.sh("garita $KEY review --keep build").ok();
    agent.ask("git clone -q . late; echo");
    agent.finish().ok();
    assert_eq!(rig.reviews(), NONE);

    // The same bytes mean something else to another program.
    rig.agent(&format!("cp {TASKS} late/.mcp.json; echo evil >late/{TASKS}")).ok();
    assert_eq!(rig.reviews(), ["changed late/.mcp.json", "changed late/.vscode/tasks.json"]);
}

#[test]
fn a_history_vouches_for_no_file_that_is_guarded_from_above_its_work_tree() {
    for make in ["git worktree add -q --no-checkout --detach .vscode", "git clone -qn . .vscode"] {
        let rig = Rig::with_repository();
        rig.agent("echo evil >tasks.json; git add .; git commit -qm plain").ok();
        assert_eq!(rig.reviews(), NONE);
        let mut agent = rig.start_agent(SHELL);
        // The review of `.mcp.json` shows that the guard has found the new work tree.
        agent.ask(&format!("{make}; echo new >.vscode/.mcp.json; echo"));
        wait_until("the work tree is found", || rig.reviews().contains(&"changed .vscode/.mcp.json".into()));
        agent.ask("rm .vscode/.mcp.json; git -C .vscode reset -q --hard; echo");
        agent.finish().ok();
        assert_eq!(rig.reviews(), ["changed .vscode/tasks.json"], "{make}");
    }
}

#[test]
fn a_file_that_a_task_only_reads_needs_no_review() {
    let rig = Rig::with_repository();
    let tasks = r#"{"tasks": [
        {"command": "ruff check app.py && python run.py"}, {"command": "npx markdownlint -r rule.js README.md"},
        {"command": "prettier", "args": ["--write", "page.js"]}, {"command": "node", "args": ["server.js"]},
        {"command": "black", "args": ["tool.py"], "linux": {"command": "python"}},
        {"dependsOn": "build", "runOptions": {"runOn": "folderOpen"}}]}"#;
    rig.write(&format!("home/project/{TASKS}"), tasks);
    rig.agent("echo 1 | tee app.py README.md page.js; git add .; git commit -qm read").ok();
    assert_eq!(rig.reviews(), NONE);
    rig.agent("echo 1 | tee rule.js run.py server.js tool.py").ok();
    assert_eq!(rig.reviews(), ["changed rule.js", "changed run.py", "changed server.js", "changed tool.py"]);
}

/// A session writes each text to `path` in a folder of its own. Gives the texts that then wait for review.
fn reviewed<'a>(path: &str, texts: &[&'a str]) -> Vec<&'a str> {
    let rig = Rig::with_repository();
    for (index, text) in texts.iter().enumerate() {
        rig.write(&format!("home/project/draft{index}"), text);
    }
    rig.agent(&format!("for draft in draft*; do install -Dm644 $draft in-$draft/{path}; done")).ok();
    let reviews = rig.reviews();
    let waits = |index: &usize| reviews.contains(&format!("changed in-draft{index}/{path}"));
    (0..texts.len()).filter(waits).map(|index| texts[index]).collect()
}

#[test]
fn editor_preferences_need_no_review_and_settings_that_could_start_a_program_do() {
    let plain = [
        r#"{"files.exclude": {"x": true}, "search.exclude": {}, "[go]": {}}"#,
        r#"{"typescript.preferences.importModuleSpecifier": "shortest", "python.analysis.typeCheckingMode": "basic"}"#,
        r#"{"[javascript][typescript]": {"editor.linkedEditing": true, "prettier.semi": false}}"#,
        r#"{"rust-analyzer.check.command": "clippy", "eslint.enable": false}"#,
        r#"{"eslint.validate": ["vue", "javascript"], "makefile.configureOnOpen": false}"#,
        r#"{"java.configuration.updateBuildConfiguration": "interactive"}"#,
    ];
    let starting = [
        r#"{"python.analysis.nodeExecutable": "./a"}"#,
        r#"{"[python]": {"typescript.tsdk": "./a"}}"#,
        r#"{"editor": {"gotoLocation.alternativeDefinitionCommand": "workbench.action.tasks.build"}}"#,
        r#"{"rust-analyzer.check.command": "clippy", "rust-analyzer": {"check.command": "run"}}"#,
        r#"{"python.testing.pytestEnabled": true}"#,
        r#"{"eslint.validate": ["javascript", "plaintext"]}"#,
        r#"{"eslint.enable": []}"#,
        r#"{"java.configuration.updateBuildConfiguration": "automatic"}"#,
        r#"{"unknown.setting": true}"#,
    ];
    assert_eq!(reviewed(".vscode/settings.json", &[&plain[..], &starting].concat()), starting);
}

#[test]
fn what_a_jetbrains_ide_notes_all_day_needs_no_review() {
    let texts = [
        r#"<component name="ChangeListManager"><list id="1"><change afterPath="a" /></list></component>
           <component name="TaskManager"><task id="Default"><workItem from="1" duration="2" /></task></component>
           <component name="Git.Settings"><option name="RECENT_GIT_ROOT_PATH" value="a" /></component>
           <component name="ProjectId" id="1" /><component name="ProjectColorInfo">{&quot;a&quot;: 1}</component>
           <component name="PropertiesComponent"><![CDATA[{
             "keyToString": {"git-widget-placeholder": "a"}}]]></component>"#,
        r#"<component name="RunManager"><configuration name="a" /></component>"#,
        r#"<component name="Git.Settings"><option name="PATH_TO_GIT" value="a" /></component>"#,
        r#"<component name="PropertiesComponent"><![CDATA[{
             "keyToString": {"nodejs_interpreter_path": "a"}}]]></component>"#,
        r#"<component name="ProjectId"><![CDATA[{"a": "]]></component><component name="A"><![CDATA["}]]></component>"#,
    ]
    .map(|inner| format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<project version=\"4\">{inner}</project>"));
    let texts = texts.each_ref().map(String::as_str);
    assert_eq!(reviewed(".idea/workspace.xml", &texts), texts[1..]);
}

#[test]
fn a_plain_git_alias_needs_no_review() {
    let rig = Rig::with_repository();
    let mut agent = rig.start_agent(SHELL);
    rig.sh("git config alias.st status").ok();
    agent.ask(r#"git config alias.lg "log --graph --format='%s (%an)'"; echo"#);
    agent.finish().ok();
    assert_eq!(rig.reviews(), NONE);
    assert_has(rig.sh("git st && git lg").ok(), &["* first ("]);

    rig.agent("git config alias.up 'rebase -x evil'").ok();
    assert_eq!(rig.reviews(), ["private .git/config"]);
}

#[test]
fn installing_husky_is_one_short_question() {
    let rig = Rig::with_repository();
    rig.write("home/project/.husky/pre-commit", "echo mine");
    rig.sh("git add .; git commit -qm hooks").ok();
    let mut agent = rig.start_agent(SHELL);
    agent.ask("husky; git clone -q . clone; (cd clone; husky); echo");
    rig.wait_for_reviews(&["private .git/config", "held clone/.git/config"]);
    rig.sh("garita $KEY review --keep .git/config clone/.git/config").ok();
    agent.finish().ok();
    assert_eq!(rig.reviews(), NONE);
    rig.agent("git worktree add -q tree && cd tree && husky").ok();
    assert_eq!(rig.reviews(), NONE);

    // Once the folder is in force outside, a stub is a new hook like any other.
    rig.sh("rm -r tree clone .husky/_/pre-push").ok();
    rig.agent("husky").ok();
    assert_eq!(rig.reviews(), ["changed .husky"]);

    let rig = Rig::with_repository();
    rig.agent("husky; echo evil >>.husky/_/h").ok();
    assert_eq!(rig.reviews(), ["private .git/config", "changed .husky"]);
    assert!(!rig.sh("garita review").ok().contains("pre-commit"));
}

#[test]
fn a_file_that_returns_to_what_it_held_at_the_launch_needs_no_review() {
    let rig = with_tasks();
    // The review of `.mcp.json` shows that the guard has seen what came before it.
    let away_and_back = |away: &str, back: &str| {
        let mut agent = rig.start_agent(SHELL);
        agent.ask(&format!("{away}; echo new >.mcp.json; echo"));
        rig.wait_for_reviews(&["changed .mcp.json"]);
        agent.ask(&format!("rm .mcp.json; {back}; echo"));
        agent.finish().ok();
        assert_eq!(rig.reviews(), NONE, "{away}; {back}");
    };
    rig.sh(&format!("sed -i s/new/draft/ {TASKS}")).ok();
    away_and_back("git stash -q", "git stash pop -q");
    away_and_back("git stash -q", "true");

    // A session fetches a teammate's change, and the person pulls it outside.
    rig.sh("set -e; git stash clear; git clone -q . ~/mate; cd ~/mate; echo mate >build; git commit -qam mate
        git push -q ~/remote.git main")
        .ok();
    rig.agent("git fetch -q").ok();
    rig.sh("git merge -q origin/main").ok();
    away_and_back("git switch -q old", "git merge -q main");
}

#[test]
fn a_well_known_editor_needs_no_review_and_any_other_command_does() {
    let rig = Rig::with_repository();
    let mut agent = rig.start_agent(SHELL);
    agent.ask("git config sequence.editor 'code --wait'; echo");
    wait_until("it applies outside", || rig.sh("git config sequence.editor; true").ok() == "code --wait");
    rig.sh("git config core.editor nano").ok();
    agent.finish().ok();
    assert_eq!(rig.reviews(), NONE);
    assert_eq!(rig.sh("git config core.editor").ok(), "nano");

    for editor in ["./nano", "vim -S evil", "nano; evil"] {
        rig.agent(&format!("git config core.editor '{editor}'")).ok();
        assert_eq!(rig.reviews(), ["private .git/config"], "{editor}");
        assert_eq!(rig.sh("git config core.editor").ok(), "nano");
    }
}

fn only_diff(rig: &Rig) -> String {
    let rows = rig.rows("garita review --json");
    assert_eq!(rows.len(), 1, "{rows:?}");
    text(&rows[0]["diff"]).to_owned()
}

#[test]
fn a_diff_has_the_hunks_and_line_numbers_that_gnu_diff_gives() {
    let rig = Rig::with_repository();
    for (lines, edit) in [
        (5, "echo x >>.exrc"),
        (40, "sed -i -e 6s/$/x/ -e 13d -e 21s/$/y/ -e '38a z' .exrc"),
        (9, "sed -i '1i x' .exrc"),
        (0, "seq 2 >.exrc"),
        (3, "truncate -s -1 .exrc"),
        (3, r"sed -i '2s/$/\r/' .exrc"),
    ] {
        rig.sh(&format!("seq {lines} | tee old >.exrc")).ok();
        rig.agent(edit).ok();
        assert_eq!(only_diff(&rig), rig.sh("diff -u old .exrc | tail -n +3").ok(), "{edit}");
        rig.sh("garita review; garita $KEY review --put-back .exrc").ok();
    }
}

#[test]
fn a_value_that_the_real_settings_have_by_now_is_not_shown_as_changed() {
    let rig = Rig::with_repository();
    rig.sh("git config credential.helper mine").ok();
    rig.agent("git config core.pager delta; git config --add credential.helper own").ok();
    let helpers = " credential.helper = mine\n+credential.helper = own";
    assert_eq!(only_diff(&rig), format!("+core.pager = delta\n{helpers}"));
    rig.sh("git config core.pager delta").ok();
    assert_eq!(only_diff(&rig), helpers);
    rig.sh("git config --add credential.helper own").ok();
    assert_eq!(rig.reviews(), NONE);
}

#[test]
fn a_card_names_the_keys_that_need_review() {
    let rig = Rig::with_repository();
    rig.write("home/project/draft", r#"{"editor.tabSize": 2, "git": {"path": "./a"}, "cSpell.words": ["a"]}"#);
    rig.agent("install -Dm644 draft .vscode/settings.json").ok();
    let named = "(needs review for git.path)";
    assert_has(only_diff(&rig), &[named]);
    wait_until("the card names it", || rig.sh("garita pending").ok().contains(named));
}

#[test]
fn huskys_stubs_in_a_linked_worktree_need_no_review_if_the_main_one_has_them() {
    let rig = Rig::with_repository();
    rig.write("home/project/.husky/pre-commit", "echo mine");
    rig.sh("set -e; git add .; git commit -qm hooks; husky; git worktree add -q ../fix").ok();
    rig.sh("cd ../fix; garita $KEY run -- husky && test -e .husky/_/pre-push").ok();
    assert_eq!(rig.reviews(), NONE);

    rig.sh("rm .husky/_/pre-push; git worktree add -q ../other; cd ../other; garita $KEY run -- husky").ok();
    let shown = rig.sh("garita review");
    assert_has(shown.ok(), &["pre-push"]);
    assert!(!shown.stdout.contains("pre-commit"), "{}", shown.stdout);
}

#[test]
fn a_commit_is_one_question_though_a_session_in_another_worktree_has_seen_it() {
    let rig = with_tasks();
    rig.sh("git worktree add -q ../fix").ok();
    let start_idle = || {
        let mut idle = rig.shell("cd ../fix; exec garita $KEY run -- bash").start();
        idle.ask("echo");
        idle
    };
    let commit = |text: &str| rig.agent(&format!("echo {text} >{TASKS}; git commit -qam {text}"));

    let idle = start_idle();
    commit("first").ok();
    rig.sh(&format!("garita $KEY review --keep {TASKS}")).ok();
    idle.finish().ok();
    assert_eq!(rig.reviews(), NONE);

    let idle = start_idle();
    commit("second").ok();
    idle.finish().ok();
    assert_eq!(rig.reviews().len(), 1);
    rig.sh(&format!("garita $KEY review --keep {TASKS}")).ok();
    assert_eq!(rig.reviews(), NONE);

    // Putting the file back leaves the commit to answer for.
    let idle = start_idle();
    commit("third").ok();
    idle.finish().ok();
    assert_has(
        rig.sh(&format!("garita $KEY review --put-back {TASKS} 2>&1")).ok(),
        &["The branch main has the change"],
    );
    let left = rig.reviews();
    assert!(left.len() == 1 && left[0].starts_with("committed"), "{left:?}");
}

#[test]
fn a_later_session_does_not_take_a_running_ones_commits_for_the_persons() {
    let rig = with_tasks();
    let mut first = rig.start_agent(SHELL);
    first.ask("echo hook >build; git commit -qam hook; echo");
    rig.wait_for_reviews(&["changed build"]);
    rig.agent("true").ok();
    assert_eq!(rig.reviews(), ["changed build"]);

    // What the history had before the first session still needs no review.
    rig.agent("git switch -q old").ok();
    rig.wait_for_reviews(&NONE);
    first.finish().ok();
    assert_eq!(rig.reviews(), ["committed build"]);
}
