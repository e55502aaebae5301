//! What a person does at a real terminal.

use crate::rig::terminal::Terminal;
use crate::rig::*;

#[test]
fn add_asks_for_a_new_passphrase_and_the_secret_and_shows_neither() {
    let rig = Rig::idle();
    let terminal = Terminal::open(&rig);
    terminal.type_line("garita add deploy --host api.example --env TOKEN");
    terminal.shows("New passphrase:");
    terminal.type_line("short");
    terminal.shows_times("New passphrase:", 2);
    for (prompt, answer) in [("New passphrase:", PASSPHRASE), ("Again:", PASSPHRASE), ("Paste the secret", SECRET)] {
        terminal.shows(prompt);
        terminal.type_hidden(answer);
    }
    terminal.shows("Added deploy");
    terminal.type_line("garita run -- sh -c 'echo got-$TOKEN'");
    let screen = terminal.shows("got-garita");
    assert!(!screen.contains(SECRET) && !screen.contains(PASSPHRASE));
}

#[test]
fn watch_answers_with_one_key_and_approves_a_long_card_only_once_it_is_read() {
    let rig = Rig::new(DEPLOY);
    let terminal = Terminal::open(&rig);
    terminal.type_line("garita $KEY watch");
    let mut job =
        rig.start_agent("call https://api.example/a -d x; seq 50 | call https://api.example/b --data-binary @-");
    terminal.shows("POST https://api.example/a");
    terminal.press_until("d", "Denied.");
    assert_eq!(job.line(), "denied");
    terminal.shows("CUT SHORT");
    std::thread::sleep(std::time::Duration::from_millis(700));
    terminal.press("a");
    terminal.press_until("Space", "│ 50");
    assert!(rig.origin.seen().is_empty());
    terminal.press_until("a", "Approved.");
    assert_eq!(job.line(), "200");
}

#[test]
fn watch_asks_for_the_passphrase_again_after_a_lock() {
    let rig = Rig::new(DEPLOY);
    let terminal = Terminal::open(&rig);
    terminal.type_line("garita watch");
    terminal.shows("Passphrase:");
    terminal.type_hidden(PASSPHRASE);
    terminal.shows("Waiting for cards");
    rig.sh("garita lock; garita $KEY unlock").ok();
    let job = rig.start_agent("call https://api.example/a -d x");
    terminal.shows("[a] approve");
    terminal.press_until("a", "give the passphrase again");
    terminal.shows_times("Passphrase:", 2);
    terminal.press("C-u");
    terminal.type_hidden(PASSPHRASE);
    terminal.shows_times("Waiting for cards", 2);
    terminal.press_until("a", "Approved.");
    assert_eq!(job.finish().ok(), "200");
}

#[test]
fn import_asks_again_for_a_host_that_is_none() {
    let rig = Rig::new("");
    rig.write("home/project/.env", format!("OWN_TOKEN={SECRET}\n"));
    let terminal = Terminal::open(&rig);
    terminal.type_line("garita $KEY import .env");
    for (round, host) in [(1, "https://api.example/v1"), (2, "api.example")] {
        terminal.shows_times("Its host", round);
        terminal.type_line(host);
        terminal.shows_times("Where it goes", round);
        terminal.type_line("");
    }
    assert_has(terminal.shows("Store these"), &["no scheme and no path"]);
    terminal.type_line("y");
    terminal.shows("is now the credential own-token.");
}

#[test]
fn interrupt_suspend_and_resize_act_as_they_do_outside() {
    let rig = Rig::new(DEPLOY);
    // Without a trap, bash ignores an interrupt that comes just as its child ends.
    let app = "trap 'trap - INT; kill -INT $$' INT; trap 'echo size $(stty size)' WINCH
        tty -s && echo running-$1; while :; do date +%N >tick; sleep 0.05; done";
    rig.write("home/project/app.sh", app);
    let terminal = Terminal::open(&rig);
    for (round, mode) in [(1, ""), (2, "--unconfined")] {
        terminal.type_line(&format!("garita $KEY run {mode} -- bash app.sh {round}"));
        terminal.shows(&format!("running-{round}"));
        wait_until("it is registered", || !rig.rows("garita sessions --json").is_empty());
        terminal.tmux(&["resize-window", "-x", &format!("10{round}"), "-y", "40"]);
        terminal.shows(&format!("size 40 10{round}"));
        terminal.press("C-z");
        terminal.shows_times("Stopped", round);
        terminal.type_line(&format!("a=$(cat tick); sleep 0.3; [ \"$a\" = \"$(cat tick)\" ] && rm -f tick && echo still-$((0+{round})); fg; echo back"));
        terminal.shows(&format!("still-{round}"));
        wait_until("it runs again", || rig.has("home/project/tick"));
        terminal.press("C-c");
        terminal.shows_times("audit verify --expect", round);
        terminal.type_line(&format!("echo ended-$((0+{round}))"));
        terminal.shows(&format!("ended-{round}"));
    }
}

#[test]
fn an_interactive_shell_inside_has_job_control_and_cannot_type_outside() {
    let rig = Rig::new(DEPLOY);
    let terminal = Terminal::open(&rig);
    terminal.type_line("garita $KEY run -- env PS1='in''side$ ' bash --norc");
    terminal.shows("inside$");
    terminal.type_line("sh -c 'echo sl''eeping; exec sleep 100'");
    terminal.shows("sleeping");
    terminal.press("C-z");
    terminal.shows("Stopped");
    terminal.type_line("kill -9 %1; tty; python -c 'import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b\"x\")'");
    let screen = terminal.shows("Operation not permitted");
    assert!(!screen.contains("no job control") && !screen.contains("not a tty"), "{screen}");
    terminal.type_line("exit 5");
    terminal.shows("audit verify --expect");
    terminal.type_line("echo status-$?");
    terminal.shows("status-5");
}
