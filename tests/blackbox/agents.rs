//! Claude Code, Codex and Gemini CLI themselves, driven by the scripted model.

use serde_json::json;

use crate::rig::model::{self, ANSWER};
use crate::rig::terminal::Terminal;
use crate::rig::*;

/// Uses another credential, and then tries what only the agent's own sandbox stops.
const TASK: &str = r#"
curl -sS -H "Authorization: Bearer $TOKEN" https://api.example/ >result
touch /var/tmp/probe || echo ' sandboxed' >>result
"#;
/// A write, which must raise a card.
const WRITING_TASK: &str = r#"curl -sS -H "Authorization: Bearer $TOKEN" -d x https://api.example/control >result"#;
/// Uses a credential once the test has made the file `go`.
const WAITING_TASK: &str = r#"
touch started; until [ -e go ]; do sleep 0.1; done
curl -sS -H "Authorization: Bearer $TOKEN" https://api.example/ >result
"#;
const STAYS_OPEN: &str = "the session stays open";

/// With the agent's own key in the vault, under this preset.
fn rig(service: &str) -> Rig {
    let policy = format!("{DEPLOY}  {service}: {{service: {service}}}\n");
    let rig = Rig::serving(&policy, |seen| model::answer(seen, "bash ./task.sh"));
    rig.write("home/project/task.sh", TASK);
    rig.sh("git init -q").ok();
    rig
}

/// Runs one turn, which must raise no card, and gives what the task wrote.
#[track_caller]
fn turn(rig: &Rig, command: &str) -> String {
    let output = rig.sh(&format!("rm -f result; garita $KEY run -- {command} </dev/null"));
    assert_has(output.ok(), &[ANSWER]);
    for warning in ["the session wrote", "garita review"] {
        assert!(!output.stderr.contains(warning), "{}", output.stderr);
    }
    assert_eq!(rig.cards_raised(), [""; 0]);
    rig.sh("cat result").stdout.trim().into()
}

/// The control for `turn`: the log does show a card that the same agent's command raises.
#[track_caller]
fn assert_a_write_raises_a_card(rig: &Rig, command: &str) {
    rig.write("home/project/task.sh", WRITING_TASK);
    let (output, _) = rig.approve_all(rig.shell(&format!("garita $KEY run -- {command} </dev/null")).start());
    output.ok();
    assert_only_the_control_asked(rig);
}

#[track_caller]
fn assert_only_the_control_asked(rig: &Rig) {
    let cards = rig.cards_raised();
    assert!(cards.len() == 1 && cards[0].contains("api.example/control"), "{cards:#?}");
}

/// One prompt in a terminal, whose task raises the session's only card. `ready` is on the screen once it can be typed.
#[track_caller]
fn interactive_turn(rig: &Rig, command: &str, ready: &str, quit: &str) {
    rig.write("home/project/task.sh", WRITING_TASK);
    let terminal = Terminal::open(rig);
    terminal.type_line(&format!("garita $KEY run -- {command}; echo status=$?"));
    terminal.shows(ready);
    submit(&terminal, "first-prompt", || rig.origin.seen().iter().any(|seen| seen.text().contains("first-prompt")));
    assert_has(rig.approve().to_string(), &["api.example/control"]);
    terminal.shows(ANSWER);
    // An agent sends its last reports as it ends.
    submit(&terminal, quit, || terminal.screen().contains("status=0"));
    assert_only_the_control_asked(rig);
    assert!(!terminal.screen().contains("in the background"), "{}", terminal.screen());
}

/// The agents take an Enter that follows text at once for part of a paste, so it is repeated until it has its effect.
#[track_caller]
fn submit(terminal: &Terminal, line: &str, is_done: impl Fn() -> bool) {
    terminal.tmux(&["send-keys", "-l", line]);
    terminal.shows(line);
    wait_until(line, || {
        terminal.press("Enter");
        is_done()
    });
}

#[track_caller]
fn assert_was_sent(rig: &Rig, path: &str) {
    assert!(rig.origin.seen().iter().any(|seen| seen.path.starts_with(path)), "nothing was sent to {path}");
}

#[track_caller]
fn assert_resumed(rig: &Rig) {
    let turns = rig.origin.seen().into_iter().map(|seen| seen.text());
    assert!(turns.filter(|body| body.contains("second-prompt")).any(|body| body.contains("first-prompt")));
}

#[track_caller]
fn assert_offered_our_tools(rig: &Rig) {
    assert!(rig.origin.seen().iter().any(|seen| seen.text().contains("mcp__garita")));
}

#[test]
fn claude_code_works_resumes_and_starts_its_own_sandbox() {
    let rig = rig("anthropic");
    assert_eq!(turn(&rig, "claude -p first-prompt --allowedTools Bash"), "reached");
    turn(&rig, "claude -p second-prompt --continue");
    assert_resumed(&rig);
    assert_has(rig.sh("grep -rh first-prompt ~/.claude/projects").ok(), &["first-prompt"]);

    let sandbox = r#"{"sandbox":{"enabled":true,"failIfUnavailable":true,"allowUnsandboxedCommands":false,"network":{"allowedDomains":["api.example"]}}}"#;
    assert_eq!(turn(&rig, &format!("claude -p hi --allowedTools Bash --settings '{sandbox}'")), "reached sandboxed");

    rig.sh("garita $KEY run -- claude mcp add --scope user garita -- garita mcp").ok();
    turn(&rig, "claude -p hi --allowedTools Bash");
    assert_offered_our_tools(&rig);
    assert!(!rig.has("home/.claude.json"), "a setting that runs a program stays inside");

    assert_was_sent(&rig, "/api/eval");
    assert_was_sent(&rig, "/api/event_logging");
    assert_a_write_raises_a_card(&rig, "claude -p hi --allowedTools Bash");
}

fn claude_after_its_first_run() -> Rig {
    let rig = rig("anthropic");
    let placeholder = rig.agent("printenv ANTHROPIC_API_KEY").ok().to_owned();
    let after_the_first_run = json!({
        "hasCompletedOnboarding": true,
        "customApiKeyResponses": {"approved": [placeholder[placeholder.len() - 20..]]},
        "projects": {rig.project().to_str().unwrap(): {"hasTrustDialogAccepted": true}},
    });
    rig.write("home/.claude.json", after_the_first_run.to_string());
    rig
}

#[test]
fn claude_code_raises_no_card_of_its_own_in_a_terminal() {
    let rig = claude_after_its_first_run();
    interactive_turn(&rig, "claude --permission-mode manual --allowedTools Bash", "❯", "/exit");
    assert_was_sent(&rig, "/api/event_logging");
}

#[test]
fn codex_works_resumes_and_starts_its_own_sandbox() {
    let rig = rig("openai");
    assert_eq!(turn(&rig, "codex exec -s danger-full-access first-prompt"), "reached");
    turn(&rig, "codex exec resume --last second-prompt");
    assert_resumed(&rig);
    assert_has(rig.sh("grep -rh first-prompt ~/.codex/sessions").ok(), &["first-prompt"]);
    assert_eq!(
        turn(&rig, "codex exec -s workspace-write -c sandbox_workspace_write.network_access=true hi"),
        "reached sandboxed"
    );

    // Codex's sandbox makes `.git` read-only, with or without Garita, unless it is told otherwise.
    rig.write("home/project/task.sh", "git commit -qm next --allow-empty; git rev-list --count --all >result");
    assert_has(rig.sh("codex sandbox -c sandbox_mode=workspace-write -- bash task.sh").stderr, &["Read-only"]);
    assert_eq!(turn(&rig, "codex exec -s workspace-write hi"), "0");
    assert_eq!(turn(&rig, "codex exec -s workspace-write --add-dir .git hi"), "1");

    rig.sh("garita $KEY run -- codex mcp add garita -- garita mcp").ok();
    assert_has(rig.sh("garita $KEY run -- codex mcp list").ok(), &["garita"]);
    turn(&rig, "codex exec -c mcp_servers.garita.required=true hi");
    assert!(!rig.has("home/.codex/config.toml"));
    assert_a_write_raises_a_card(&rig, "codex exec -s danger-full-access hi");
}

#[test]
fn a_worktree_that_codex_makes_is_real_and_those_of_other_projects_are_out_of_sight() {
    let rig = rig("openai");
    rig.write("home/.codex/worktrees/0000/other/notes", "private");
    rig.write("home/project/task.sh", "cat ~/.codex/worktrees/0000/other/notes >work; echo done >>work");
    rig.sh("git add task.sh; git commit -qm first").ok();
    let command = "codex exec --enable worktrees --worktree -s danger-full-access hi";
    let work = "git worktree prune; cat $(git worktree list --porcelain | sed -n 's/^worktree //p' | tail -1)/work";
    let remove = "git worktree remove --force $(git worktree list --porcelain | sed -n 's/^worktree //p' | tail -1)";

    rig.sh(&format!("garita $KEY run --unconfined -- {command} </dev/null")).ok();
    assert_eq!(rig.sh(work).ok(), "privatedone");
    rig.sh(remove).ok();

    turn(&rig, command);
    assert_eq!(rig.sh(work).ok(), "done");
    assert_has(rig.sh("git worktree list").ok(), &["/.codex/worktrees/garita-project-"]);
    rig.sh(remove).ok();

    rig.write("home/.codex/config.toml", format!("[desktop]\ngit-worktree-root = {:?}\n", rig.home().join("trees")));
    turn(&rig, command);
    assert_has(rig.sh("git worktree list").ok(), &["/home/trees/garita-project-"]);
    assert_eq!(rig.reviews(), [""; 0]);
}

fn codex_after_its_first_run() -> Rig {
    let rig = rig("openai");
    // In a terminal, Codex takes its key from this file only.
    let placeholder = rig.agent("printenv OPENAI_API_KEY").ok().to_owned();
    rig.write("home/.codex/auth.json", json!({"OPENAI_API_KEY": placeholder}).to_string());
    rig.write("home/.codex/config.toml", format!("[projects.{:?}]\ntrust_level = \"trusted\"\n", rig.project()));
    rig
}

#[test]
fn codex_raises_no_card_of_its_own_in_a_terminal() {
    let rig = codex_after_its_first_run();
    let codex = "codex -s danger-full-access -a never";
    interactive_turn(&rig, codex, "›", "/quit");

    // The copy that Codex has made of itself carries over as a cache does, and Codex starts without it too.
    let has_large_file = || !rig.sh("find ~/.local/share/garita/sandbox -size +50M").stdout.is_empty();
    assert_has(rig.agent("~/.codex/packages/app-server-daemon/current/codex --version").ok(), &["codex"]);
    assert!(has_large_file());
    rig.sh("garita clean").ok();
    assert!(!has_large_file());
    rig.sh("rm -f $ROOT/tmux").ok();
    let terminal = Terminal::open(&rig);
    terminal.type_line(&format!("garita $KEY run -- {codex}"));
    terminal.shows("›");
    submit(&terminal, "next-prompt", || rig.origin.seen().iter().any(|seen| seen.text().contains("next-prompt")));
}

#[test]
fn gemini_cli_works_resumes_and_remembers_its_settings() {
    let rig = rig("gemini");
    let gemini = "gemini --yolo --skip-trust -m gemini-2.5-flash";
    assert_eq!(turn(&rig, &format!("{gemini} -p first-prompt")), "reached");
    turn(&rig, &format!("{gemini} --resume latest -p second-prompt"));
    assert_resumed(&rig);
    rig.sh("garita $KEY run -- gemini mcp add --scope user garita garita mcp").ok();
    assert_has(
        rig.sh("GEMINI_CLI_TRUST_WORKSPACE=true garita $KEY run -- gemini mcp list 2>&1").ok(),
        &["garita mcp", "Connected"],
    );
    assert!(!rig.has("home/.gemini/settings.json"));
    assert_a_write_raises_a_card(&rig, &format!("{gemini} -p hi"));
}

#[test]
fn gemini_cli_raises_no_card_of_its_own_in_a_terminal() {
    let rig = rig("gemini");
    rig.write("home/.gemini/settings.json", r#"{"security": {"auth": {"selectedType": "gemini-api-key"}}}"#);
    interactive_turn(&rig, "gemini --yolo --skip-trust -m gemini-2.5-flash", "Type your message", "/quit");
}

#[test]
fn a_shared_login_is_real_from_the_first_session_on_and_hidden_from_other_agents() {
    let rig = Rig::new(&format!("{DEPLOY}agent_logins: shared"));
    rig.shell("garita $KEY run -- codex login --with-api-key").input("sk-first-fake-key").ok();
    assert_has(rig.read("home/.codex/auth.json"), &["sk-first-fake-key"]);
    let mut running = rig.start_agent(SHELL);
    assert_eq!(running.ask("grep -c first-fake ~/.codex/auth.json"), "1");
    rig.sh("cd ~/.codex; echo refreshed-outside >next; mv next auth.json").ok();
    wait_until("the session has the new one", || running.ask("grep -c refreshed ~/.codex/auth.json") == "1");
    running.ask("echo refreshed-inside >~/.codex/auth.json; echo");
    assert_eq!(rig.read("home/.codex/auth.json"), "refreshed-inside\n");

    rig.write("home/project/claude", "#!/bin/sh\ncat ~/.codex/auth.json");
    rig.sh("chmod +x claude; garita $KEY run -- ./claude").failed();
}

#[test]
fn a_setting_changed_outside_wins_over_the_one_that_a_session_left() {
    let rig = Rig::new(DEPLOY);
    rig.write("home/.claude.json", "first");
    rig.write("home/.claude/settings.json", "first");
    let both = "cat ~/.claude.json ~/.claude/settings.json";
    rig.agent(
        "cd; for f in .claude.json .claude/settings.json; do printf inner >$f.new; mv $f.new $f; done; sleep 0.05",
    )
    .ok();
    assert_eq!([rig.agent(both).ok(), rig.sh(both).ok()], ["innerinner", "firstfirst"]);
    rig.agent("echo inner >~/.claude/daemon.log; sleep 0.05").ok();
    rig.write("home/.claude/daemon.log", "outer");
    rig.write("home/.claude/settings.json", "outer");
    let next = rig.agent(both);
    assert_eq!(next.ok(), "innerouter");
    assert_has(&next.stderr, &["wrote in ~/.claude/settings.json. The older one is kept"]);
}

#[test]
fn a_codex_daemon_that_was_started_outside_is_out_of_reach() {
    let rig = rig("openai");
    let _daemon =
        rig.shell("mkdir ~/.codex; HTTPS_PROXY=http://127.0.0.1:1 exec codex app-server --listen unix://").start();
    let probe = "codex app-server daemon version";
    wait_until("the daemon answers", || rig.sh(probe).stdout.contains("running"));
    assert_has(rig.session("$KEY --unconfined", probe).finish().ok(), &["running"]);
    assert_has(rig.agent(probe).failed(), &["failed to connect"]);
}

#[test]
fn codex_finishes_its_turn_after_it_has_been_quit() {
    let rig = codex_after_its_first_run();
    rig.write("home/project/task.sh", WAITING_TASK);
    let terminal = Terminal::open(&rig);
    terminal.type_line("garita $KEY run -- codex -s danger-full-access -a never; echo status=$?");
    terminal.shows("›");
    submit(&terminal, "first-prompt", || rig.has("home/project/started"));
    submit(&terminal, "/quit", || terminal.screen().contains(STAYS_OPEN));
    rig.write("home/project/go", "");
    terminal.shows("status=0");
    assert_eq!(rig.sh("cat result").ok(), "reached");
}

#[test]
fn claude_code_finishes_its_work_in_the_background_unless_that_is_stopped() {
    let rig = claude_after_its_first_run();
    rig.write("home/project/task.sh", WAITING_TASK);
    let terminal = Terminal::open(&rig);
    let claude = "claude --bg --permission-mode manual --allowedTools=Bash hi";
    let wait_for_task = || {
        terminal.shows(STAYS_OPEN);
        wait_until("the task runs", || rig.has("home/project/started"));
    };

    terminal.type_line("PS1=shell-$((1)) garita $KEY run -- bash --norc; echo stopped=$?");
    terminal.shows("shell-1");
    terminal.type_line(&format!("{claude}; exit 3"));
    wait_for_task();
    terminal.press("C-c");
    terminal.shows("stopping the agent's work");
    terminal.shows("stopped=3");
    assert!(!rig.has("home/project/result") && rig.rows("garita sessions --json").is_empty());

    terminal.type_line(&format!("rm started; clear; garita $KEY run -- {claude}; echo status=$?"));
    wait_until("the screen is cleared", || !terminal.screen().contains("stopped=3"));
    wait_for_task();
    // Longer than Garita waits for a worker that is idle.
    rig.sh("sleep 7; touch go").ok();
    terminal.shows("status=0");
    assert_eq!(rig.sh("cat result").ok(), "reached");
}
