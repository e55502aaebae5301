//! A person who has no eye on the notifications still learns of a card.

use crate::rig::terminal::Terminal;
use crate::rig::*;

const WRITE: &str = r#"curl -s -H "Authorization: Bearer $TOKEN" -d x https://api.example/a"#;
const NOBODY: &str = "nothing is there to show cards";

#[test]
fn a_missed_card_rings_the_sessions_terminal_and_draws_nothing_on_it() {
    let rig = Rig::new(DEPLOY);
    let terminal = Terminal::open(&rig);
    let _attached = rig.shell("TERM=xterm exec script -qfc 'tmux -S $ROOT/tmux attach' $ROOT/outer >/dev/null").start();
    wait_until("a client is attached", || !terminal.tmux(&["list-clients"]).is_empty());
    terminal.tmux(&["pipe-pane", "cat >$ROOT/written"]);
    terminal.type_line(&format!("garita $KEY run -- sh -c 'echo ready$((0)); read go; {WRITE}'"));
    terminal.shows("ready0");
    let after_launch = || rig.read("written").split_once("ready0").map(|(_, rest)| rest.trim().to_owned());

    // A card of another session rings that session's terminal, if it has one.
    let _other = rig.start_agent(WRITE);
    rig.card();
    std::thread::sleep(std::time::Duration::from_secs(4));
    assert_eq!(after_launch().as_deref(), Some(""));

    terminal.press("Enter");
    wait_until("the bell rings", || after_launch().as_deref() == Some("\x07"));
    wait_until("the status line says why", || rig.read("outer").contains("Garita is waiting"));
}

#[test]
fn a_launch_says_when_nothing_would_show_a_card() {
    let rig = Rig::new(DEPLOY);
    let says_so = || rig.agent("true").stderr.contains(NOBODY);
    assert!(says_so());
    let terminal = Terminal::open(&rig);
    terminal.type_line("garita $KEY watch");
    wait_until("`watch` counts", || !says_so());
    terminal.press("q");
    wait_until("it no longer counts", says_so);
}

#[test]
fn a_notice_is_shown_once_for_each_session_and_logged_every_time() {
    let rig = Rig::new(DEPLOY);
    let terminal = Terminal::open(&rig);
    terminal.type_line("garita $KEY watch");
    terminal.shows("Waiting for cards");
    let misdirected = "call https://other.example/again";
    rig.agent(&format!("{misdirected}; {misdirected}; {misdirected}")).ok();
    rig.agent(&format!("{misdirected}; call https://other.example/last")).ok();
    assert_eq!(terminal.shows("other.example/last").matches("other.example/again").count(), 2);
    assert_eq!(rig.results(), ["wrong_host"; 5]);
}
