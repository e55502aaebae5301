//! Claude Code, Codex and Gemini CLI themselves, driven by the scripted model.

use crate::rig::model::{self, ANSWER};
use crate::rig::*;

/// Uses another credential, and then tries what only the agent's own sandbox stops.
const COMMAND: &str = "bash ./task.sh";
const TASK: &str = r#"curl -sS -H "Authorization: Bearer $TOKEN" https://api.example/ >result; touch /var/tmp/probe || echo ' sandboxed' >>result"#;

fn rig(service: &str) -> Rig {
    let rig = Rig::serving(&format!("{DEPLOY}  {service}: {{service: {service}}}\napprovals: {{hold: 3s}}"), |seen| {
        model::answer(seen, COMMAND)
    });
    rig.write("home/project/task.sh", TASK);
    rig.sh("git init -q").ok();
    rig
}

/// Runs one turn, which must raise no card, and gives what the task wrote.
#[track_caller]
fn turn(rig: &Rig, command: &str) -> String {
    let output = rig.sh(&format!("rm -f result; garita $KEY run -- {command} </dev/null"));
    assert_has(output.ok(), &[ANSWER]);
    assert!(
        !output.stderr.contains("the session wrote") && !output.stderr.contains("garita review"),
        "{}",
        output.stderr
    );
    assert_eq!(rig.cards(), Vec::<serde_json::Value>::new());
    rig.sh("cat result").stdout.trim().into()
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

    rig.sh("garita $KEY run -- codex mcp add garita -- garita mcp").ok();
    assert_has(rig.sh("garita $KEY run -- codex mcp list").ok(), &["garita"]);
    turn(&rig, "codex exec -c mcp_servers.garita.required=true hi");
    assert!(!rig.has("home/.codex/config.toml"));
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
}

#[test]
fn a_login_is_real_from_the_first_session_on_and_hidden_from_other_agents() {
    let rig = Rig::new(DEPLOY);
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
    rig.write("home/.claude/settings.json", "outer");
    assert_eq!(rig.agent(both).ok(), "innerouter");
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
