//! A review as a card: when it comes, and what its answers do.

use crate::rig::project::PLANT;
use crate::rig::terminal::Terminal;
use crate::rig::*;

fn wait_for_card_with(rig: &Rig, line: &str) -> String {
    let shows_it = |card: &serde_json::Value| text(&card["detail"]).contains(line);
    let card = wait_for(line, || rig.cards().into_iter().find(shows_it));
    text(&card["id"]).into()
}

#[test]
fn settings_raise_a_card_at_once_and_the_rest_when_the_session_ends() {
    let rig = Rig::with_repository();
    rig.write("home/project/.mcp.json", "mine\n");
    let mut agent = rig.start_agent(SHELL);
    agent.ask(r#"mkdir .claude; echo '{"permissions": {"allow": ["Bash(gh:*)"]}}' >.claude/settings.local.json; echo"#);
    agent.ask("git config core.editor own; echo");
    rig.wait_for_reviews(&["changed .claude/settings.local.json", "private .git/config"]);
    agent.ask("echo evil >.mcp.json; echo");
    let card = rig.card();
    assert_eq!([text(&card["kind"]), text(&card["destination"])], ["review", "project/.mcp.json"]);
    assert_has(rig.sh("garita pending").ok(), &["-mine", "+evil", "Keep", "Put back"]);
    assert_eq!(rig.cards_raised().len(), 1);

    assert_has(rig.sh(&format!("garita deny {}", text(&card["id"]))).ok(), &["Put back", "A copy is in"]);
    assert_eq!(rig.read("home/project/.mcp.json"), "mine\n");
    agent.finish().ok();
    assert_eq!(rig.cards().len(), 2);
    rig.sh(&format!("garita $KEY approve {}", wait_for_card_with(&rig, "+core.editor = own"))).ok();
    assert_eq!(rig.sh("git config core.editor").ok(), "own");
    rig.sh("garita $KEY review --keep .claude/settings.local.json").ok();
    wait_until("the answered review's card is gone", || rig.cards().is_empty());
}

#[test]
fn a_card_covers_only_what_it_showed_and_goes_when_the_change_does() {
    let rig = Rig::with_repository();
    let mut agent = rig.start_agent(SHELL);
    agent.ask("echo first >.mcp.json; echo");
    let first = wait_for_card_with(&rig, "+first");
    agent.ask("echo second >.mcp.json; echo");
    rig.sh(&format!("garita $KEY approve {first}")).failed();
    wait_for_card_with(&rig, "+second");
    assert_eq!(rig.reviews(), ["changed .mcp.json"]);

    agent.ask("seq 5000 >.mcp.json; echo");
    let long = wait_for_card_with(&rig, "cannot show all");
    assert_has(rig.sh(&format!("garita $KEY approve {long}")).failed(), &["did not show all"]);
    wait_for_card_with(&rig, "was not carried out");
    assert_eq!(rig.reviews(), ["changed .mcp.json"]);

    agent.ask("rm .mcp.json; echo");
    wait_until("the card is withdrawn", || rig.cards().is_empty());
}

#[test]
fn keeping_a_change_withdraws_its_card_for_another_worktree() {
    let rig = Rig::with_repository();
    rig.agent("echo new >.mcp.json; git add .; git commit -qm servers; git worktree add -q tree").ok();
    assert_eq!(rig.cards().len(), 2);
    rig.sh(&format!("garita $KEY approve {}", wait_for_card_with(&rig, "+new"))).ok();
    wait_until("the other card has gone", || rig.cards().is_empty());
}

#[test]
fn revoking_locking_and_stopping_answer_nothing() {
    let rig = Rig::with_repository();
    let mut agent = rig.start_agent(SHELL);
    agent.ask("echo work >.mcp.json; echo");
    rig.card();
    rig.sh("set -e; garita revoke --all; garita lock").ok();
    agent.finish();
    rig.sh("garita stop").ok();
    assert_eq!(rig.read("home/project/.mcp.json"), "work\n");

    rig.start_daemon();
    let _next = rig.start_agent(SHELL);
    rig.deny();
    assert!(!rig.has("home/project/.mcp.json"));
}

#[test]
fn watch_restores_a_held_hook_and_can_leave_a_review_for_later() {
    let rig = Rig::with_repository();
    let terminal = Terminal::open(&rig);
    terminal.type_line("garita $KEY watch");
    terminal.shows("Waiting for cards");
    let mut agent = rig.start_agent(SHELL);
    agent.ask("echo later >.mcp.json; echo");
    assert_has(terminal.shows("[l] later"), &["+later", "[a] keep", "[d] put back"]);
    terminal.press_until("l", "Left for");

    agent.ask(&format!("{PLANT}; git init -q sub; hook sub/.git/hooks/pre-commit; echo"));
    terminal.shows("held, so not in force");
    assert!(!rig.runs_planted("sub"));
    terminal.press_until("a", "Kept");
    agent.finish().ok();
    assert!(rig.runs_planted("sub"));
    assert_eq!(rig.reviews(), ["changed .mcp.json"]);
}

#[test]
fn a_card_names_the_project_and_blames_no_session() {
    let rig = Rig::with_repository();
    let mut idle = rig.start_agent(SHELL);
    idle.ask("echo started");
    rig.agent("echo new >.mcp.json; git config core.editor own").ok();
    rig.sh("garita $KEY run -- git status").ok();
    wait_until("both changes have a card", || rig.cards().len() == 2);

    let pending = rig.sh("garita pending");
    let who = format!("any session that was running in {} (a file does not tell", rig.project().display());
    assert_eq!(pending.ok().matches(&who).count(), 2, "{}", pending.stdout);
    for blame in ["pid", "bash in", "git in"] {
        assert!(!pending.stdout.contains(blame), "{}", pending.stdout);
    }
    assert!(rig.cards().iter().all(|card| card["caller"] == "not known"));
}

#[test]
fn the_card_for_the_persons_own_git_setting_says_why_it_was_taken_out_and_restores_it() {
    let rig = Rig::with_repository();
    let mut agent = rig.start_agent(SHELL);
    agent.ask("echo started");
    rig.sh("git config core.editor ./edit").ok();
    let card = wait_for_card_with(&rig, "+core.editor = ./edit");
    assert_has(rig.sh("garita pending").ok(), &["took this out of the real git folder", "If it is yours, Keep"]);
    assert_eq!(rig.sh("git config --local core.editor; true").ok(), "");
    rig.sh(&format!("garita $KEY approve {card}")).ok();
    agent.finish().ok();
    assert_eq!(rig.sh("git config --local core.editor").ok(), "./edit");
}

#[test]
fn watch_announces_a_request_below_a_review_and_keys_answer_only_the_card_that_is_shown() {
    let rig = Rig::new(DEPLOY);
    rig.agent("for n in 1 2; do mkdir $n; echo $n >$n/.mcp.json; done").ok();
    let terminal = Terminal::open(&rig);
    terminal.type_line("garita $KEY watch");
    terminal.shows("[l] later");
    let mut agent = rig.start_agent(SHELL);
    agent.send("call -d x https://api.example/first\n");
    assert!(!terminal.shows("A request is waiting").contains("/first"));
    terminal.press_until("w", "POST /first?");
    terminal.press_until("d", "Denied.");
    assert_eq!(agent.line(), "denied");

    // The review comes back. Once it is answered, the request goes before the other review.
    terminal.shows_times("[l] later", 2);
    agent.send("call -d x https://api.example/second\n");
    terminal.shows_times("A request is waiting", 2);
    terminal.press_until("a", "Kept");
    assert_eq!(terminal.shows("POST /second?").matches("[l] later").count(), 2);
    assert!(rig.origin.seen().is_empty());
    assert_eq!(rig.reviews().len(), 1);
}

#[test]
fn a_flood_of_changes_raises_few_cards_and_loses_no_review() {
    let rig = Rig::with_repository();
    rig.agent("for n in {1..30}; do mkdir $n; echo $n >$n/.mcp.json; done").ok();
    assert_eq!(rig.cards().len(), 8);
    assert_eq!(rig.reviews().len(), 30);
}
