//! Notifications on GNOME, which clips and drops them. A stand-in takes its place on a real session bus.

use serde_json::{Value, json};

use crate::rig::*;

struct Gnome {
    rig: Rig,
    shell: Job,
    _bus: Job,
}

impl Gnome {
    fn start() -> Self {
        Self::start_as("gnome-shell")
    }

    fn start_as(name: &str) -> Self {
        let rig = Rig::bare(|_| reply(200, &[], ""));
        let mut bus = rig
            .shell("exec dbus-daemon --session --nofork --print-address --address=$DBUS_SESSION_BUS_ADDRESS")
            .start();
        bus.line();
        rig.add_client("gnome_shell.py");
        let shell = start_shell(&rig, name);
        Self { rig: rig.with_policy(DEPLOY), shell, _bus: bus }
    }

    /// The next notification that is shown or closed.
    fn event(&mut self) -> Value {
        serde_json::from_str(&self.shell.line()).unwrap()
    }

    #[track_caller]
    fn next_shown(&mut self) -> Value {
        let event = self.event();
        assert!(event["shown"].is_number(), "{event}");
        event
    }

    /// Presses a button, or does what `command` names. Either closes the notification.
    #[track_caller]
    fn act_on(&mut self, notification: &Value, command: &str, button: &str) {
        self.shell.send(&format!("{command} {} {button}\n", notification["shown"]));
        assert_eq!(self.event()["closed"], notification["shown"]);
    }
}

fn start_shell(rig: &Rig, name: &str) -> Job {
    let mut shell = rig.shell(&format!("exec {TOOLS}/bin/python gnome_shell.py {name}")).start();
    shell.line();
    shell
}

const SHORT: &str = "call -X DELETE https://api.example/x";

#[test]
fn approve_is_offered_only_for_a_card_that_fits_six_lines() {
    let mut gnome = Gnome::start();
    let mut agent = gnome.rig.start_agent(SHELL);
    agent.send(&format!("{SHORT}\n"));
    let short = gnome.next_shown();
    assert_eq!(short["buttons"], json!(["Deny", "Approve once", "Allow more…"]), "{short}");
    assert_eq!(short["is_whole"], true);
    gnome.act_on(&short, "press", "Approve once");
    assert_eq!(agent.line(), "200");

    agent.send(&format!("call https://api.example/x -d '{} and drop the table'\n", "some words ".repeat(15)));
    let long = gnome.next_shown();
    assert_eq!(long["buttons"], json!(["Deny", "Open", "Allow more…"]));
    assert!(text(&long["text"]).starts_with("CUT SHORT"));
    // A button that was not offered does nothing.
    gnome.shell.send(&format!("press {0} Approve once\n", long["shown"]));
    gnome.event();
    gnome.rig.deny();
    assert_eq!(agent.line(), "denied");
    assert_eq!(gnome.rig.origin.seen().len(), 1);
}

#[test]
fn the_choices_that_have_no_button_come_one_at_a_time_in_a_dialog() {
    let mut gnome = Gnome::start();
    // It passes over the first choice, and confirms whatever comes after that.
    let pinentry = r#"#!/bin/sh
        echo OK
        while read -r command text; do
            if [ "$command" = SETDESC ]; then description=$text; echo "$text" >>"$ROOT/dialogs"; fi
            case "$command $description" in
                "CONFIRM Choice 1"*) echo 'ERR 83886194 Not confirmed' ;;
                *) echo OK ;;
            esac
        done"#;
    gnome.rig.write("bin/pinentry-mac", pinentry);
    gnome.rig.sh("chmod +x $ROOT/bin/pinentry-mac").ok();
    let mut agent = gnome.rig.start_agent(SHELL);
    agent.send(&format!("{SHORT}/1\n"));
    let shown = gnome.next_shown();
    gnome.act_on(&shown, "press", "Allow more…");
    assert_eq!(agent.line(), "200");
    assert_eq!(agent.ask(&format!("{SHORT}/2")), "200");
    assert_has(gnome.rig.read("dialogs"), &["Choice 2 of 4", "also allows, for the session: DELETE api.example/x/*"]);
}

#[test]
fn a_service_of_unknown_size_gets_no_approve_button() {
    let mut desktop = Gnome::start_as("another-service");
    let _agent = desktop.rig.start_agent(SHORT);
    assert_eq!(desktop.next_shown()["buttons"], json!(["Deny", "Open", "Allow more…"]));
}

#[test]
fn many_cards_and_notices_take_turns_and_none_is_pushed_out() {
    let mut gnome = Gnome::start();
    let mut agent = gnome.rig.start_agent(SHELL);
    agent.send(&format!("for number in 1 2 3 4 5; do {SHORT}$number & done\n"));
    wait_until("five cards are open", || gnome.rig.cards().len() == 5);
    let mut on_screen = vec![gnome.next_shown(), gnome.next_shown()];
    assert_eq!(agent.ask("call https://other.example/"), "wrong_host");
    assert_eq!(gnome.next_shown()["buttons"], json!([]));

    for remaining in (0..5).rev() {
        gnome.act_on(&on_screen.remove(0), "press", "Deny");
        assert_eq!(agent.line(), "denied");
        if remaining >= 2 {
            on_screen.push(gnome.next_shown());
        }
    }
    // The next notice takes the place of the last.
    gnome.rig.sh("garita lock").ok();
    assert_eq!(agent.ask(SHORT), "locked");
    assert_eq!(gnome.event()["closed"], 3);
    assert_eq!(gnome.next_shown()["shown"], 7, "five cards and two notices, each shown once");
}

#[test]
fn a_dropped_notification_comes_back_and_a_dismissed_one_does_not() {
    let mut gnome = Gnome::start();
    let mut agent = gnome.rig.start_agent(SHELL);
    agent.send(&format!("{SHORT}/dismissed &\n"));
    let dismissed = gnome.next_shown();
    gnome.act_on(&dismissed, "dismiss", "");

    agent.send(&format!("{SHORT}/dropped &\n"));
    let dropped = gnome.next_shown();
    gnome.act_on(&dropped, "expire", "");
    assert_eq!(gnome.next_shown()["text"], dropped["text"]);

    gnome.shell.signal(rustix::process::Signal::KILL);
    wait_until("the service has gone", || gnome.shell.has_ended());
    gnome.shell = start_shell(&gnome.rig, "gnome-shell");
    assert_eq!(gnome.next_shown()["text"], dropped["text"]);
    assert_eq!(gnome.rig.cards().len(), 2);
}

#[test]
fn a_click_in_the_first_moment_counts() {
    let mut gnome = Gnome::start();
    gnome.shell.ask("press-at-once Deny");
    let output = gnome.rig.agent(&format!("for number in 1 2 3 4 5; do {SHORT}$number; done"));
    assert_eq!(output.words(), ["denied"; 5]);
}
