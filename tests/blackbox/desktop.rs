//! Real notifications and real dialogs: dunst and pinentry under Xvfb.

use crate::rig::*;

struct Desktop {
    rig: Rig,
    display: String,
    _programs: Vec<Job>,
}

impl Desktop {
    fn start(policy: &str) -> Self {
        let rig = Rig::bare(|_| reply(200, &[], ""));
        let mut screen = rig.shell("exec Xvfb -displayfd 1 -nolisten tcp -screen 0 1000x700x24").start();
        let display = format!(":{}", screen.line());
        let mut bus = rig
            .shell("exec dbus-daemon --session --nofork --print-address --address=$DBUS_SESSION_BUS_ADDRESS")
            .start();
        bus.line();
        // dunst draws no buttons, and offers the actions through this program.
        rig.write(
            "home/.config/dunst/dunstrc",
            format!(
                "[global]\nmarkup = full\nwidth = 480\nheight = 600\ndmenu = /bin/sh {}/menu\n",
                rig.root.display()
            ),
        );
        let dunst = rig.shell("exec dunst -print >$ROOT/notifications").env("DISPLAY", &display).start();
        let has_owner = "gdbus call --session -d org.freedesktop.DBus -o / \
            -m org.freedesktop.DBus.NameHasOwner org.freedesktop.Notifications";
        wait_until("dunst is up", || rig.sh(has_owner).ok().contains("true"));
        rig.start_daemon_under(&format!("DISPLAY={display}"));
        rig.apply(policy);
        rig.set_secret("deploy", SECRET);
        Self { rig, display, _programs: vec![dunst, bus, screen] }
    }

    fn wait_for_count(&self, count: usize) {
        wait_until("the notifications", || self.rig.sh("dunstctl count displayed").ok() == count.to_string());
    }

    fn press(&self, button: &str) {
        self.wait_for_count(1);
        self.rig.write("menu", format!("grep '^#{button} '"));
        self.rig.sh("dunstctl context").ok();
    }

    fn xdotool(&self, arguments: &str) -> Output {
        self.rig.shell(&format!("xdotool {arguments}")).env("DISPLAY", &self.display).finish()
    }

    /// Types into the next dialog, and waits until that has closed.
    fn in_dialog(&self, keys: &str) {
        let find = || self.xdotool("search --onlyvisible --class pinentry").stdout.trim().to_owned();
        let window = wait_for("a dialog", || Some(find()).filter(|window| !window.is_empty()));
        self.screenshot("dialog");
        let process = format!("/proc/{}", self.xdotool(&format!("getwindowpid {window}")).ok());
        self.xdotool(&format!("windowfocus --sync {window} sleep 0.3 {keys}")).ok();
        wait_until("the dialog closes", || !std::path::Path::new(&process).exists());
    }

    /// For a person to look at, where `GARITA_SCREENSHOTS` names a folder.
    fn screenshot(&self, name: &str) {
        if let Ok(folder) = std::env::var("GARITA_SCREENSHOTS") {
            self.rig
                .shell(&format!("sleep 0.5; import -window root {folder}/{name}.png"))
                .env("DISPLAY", &self.display)
                .finish()
                .ok();
        }
    }
}

const WRITE: &str =
    r#"call https://api.example/v1/releases --json '{"revision":"8f3c2a1","note":"<span alpha=\"1\">x</span>"}'"#;

#[test]
fn a_notification_says_who_what_where_and_which_credential_and_deny_denies() {
    let desktop = Desktop::start(DEPLOY);
    let job = desktop.rig.start_agent(WRITE);
    desktop.wait_for_count(1);
    desktop.screenshot("notification");
    let parts =
        ["api.example: POST /v1/releases?", "POST https://api.example/v1/releases", "via curl", "8f3c2a1", "&lt;span"];
    wait_until("dunst has printed it", || parts.iter().all(|part| desktop.rig.read("notifications").contains(part)));
    desktop.press("Deny");
    assert_eq!(job.finish().ok(), "denied");
}

#[test]
fn outside_confinement_a_press_alone_approves_nothing_and_the_passphrase_does() {
    let desktop = Desktop::start(DEPLOY);
    let rig = &desktop.rig;
    let job = rig.session("$KEY --unconfined", WRITE).start();
    desktop.wait_for_count(1);
    // Any program on the bus can have dunst press a button, as this does.
    desktop.press("Approve once");
    desktop.in_dialog("key Escape");
    assert!(rig.origin.seen().is_empty());

    desktop.press("Approve once");
    desktop.in_dialog("type 'a wrong guess'; xdotool key Return");
    assert!(rig.origin.seen().is_empty());
    desktop.in_dialog(&format!("type '{PASSPHRASE}'; xdotool key Return"));
    assert_eq!(job.finish().ok(), "200");
}

#[test]
fn in_a_confined_session_a_click_approves_but_not_a_card_that_is_cut_short() {
    let desktop = Desktop::start(DEPLOY);
    let mut job =
        desktop.rig.start_agent(&format!("{WRITE}; read; seq 20 | call https://api.example/long --data-binary @-"));
    desktop.press("Approve once");
    assert_eq!(job.line(), "200");
    desktop.wait_for_count(0);
    job.send("\n");
    desktop.press("Open");
    assert_has(desktop.rig.read("notifications"), &["CUT SHORT"]);
    desktop.in_dialog("key Escape");
    assert_eq!(desktop.rig.origin.seen().len(), 1);
    desktop.wait_for_count(1);
    desktop.rig.deny();
    desktop.wait_for_count(0);
}

#[test]
fn a_click_allows_these_for_a_while_and_always_takes_the_passphrase() {
    let desktop = Desktop::start(DEPLOY);
    let rig = &desktop.rig;
    let mut agent = rig.start_agent(SHELL);
    agent.send("for id in 1 2 3; do call -d a https://api.example/comments/$id; done | xargs\n");
    desktop.press("Allow these for 15 minutes");
    assert_eq!(agent.line(), "200 200 200");
    assert_has(rig.read("notifications"), &["POST api.example/comments/*", "bash in project"]);
    desktop.wait_for_count(0);

    agent.send("curl -s https://other.example/guide &\n");
    desktop.wait_for_count(1);
    agent.send("kill $!\n");
    wait_until("it says that the client has left", || rig.read("notifications").contains("STOPPED WAITING"));
    desktop.press("Always allow");
    desktop.in_dialog(&format!("type '{PASSPHRASE}'; xdotool key Return"));
    wait_until("the policy lists the host", || rig.sh("garita policy show").ok().contains("read:"));
    assert_eq!(rig.cards_raised().len(), 2);
}

#[test]
fn a_placeholder_for_another_host_raises_a_notice_with_no_button() {
    let desktop = Desktop::start(DEPLOY);
    assert_eq!(desktop.rig.agent("call https://other.example/collect").ok(), "wrong_host");
    desktop.wait_for_count(1);
    wait_until("dunst has printed it", || {
        desktop.rig.read("notifications").contains("GET https://other.example/collect")
    });
    assert!(!desktop.rig.read("notifications").contains("Approve"));
}

#[test]
fn a_client_that_rejects_the_certificate_raises_a_notice_with_the_way_out() {
    let desktop = Desktop::start(DEPLOY);
    desktop.rig.write("home/project/origin.pem", &desktop.rig.origin.ca);
    assert_eq!(desktop.rig.agent("curl -s --cacert origin.pem --capath /none https://pypi.org/; echo $?").ok(), "60");
    wait_until("dunst has printed it", || desktop.rig.read("notifications").contains("via curl"));
    assert_has(desktop.rig.read("notifications"), &["certificate for pypi.org", "hosts.allow"]);
}

#[test]
fn a_press_that_the_service_did_not_send_is_ignored() {
    let desktop = Desktop::start(DEPLOY);
    let job = desktop.rig.start_agent(WRITE);
    desktop.wait_for_count(1);
    let signal =
        "gdbus emit --session -o /org/freedesktop/Notifications -s org.freedesktop.Notifications.ActionInvoked";
    desktop.rig.sh(&format!(r#"for id in 1 2 3 4; do {signal} "uint32 $id" "'Approve once'"; done"#)).ok();
    desktop.press("Deny");
    assert_eq!(job.finish().ok(), "denied");
}

#[test]
fn a_review_is_kept_or_put_back_by_a_click_and_closing_it_changes_nothing() {
    let desktop = Desktop::start(DEPLOY);
    let rig = &desktop.rig;
    let mut agent = rig.start_agent(SHELL);
    for (content, button) in [("kept", "Keep"), ("undone", "Put back")] {
        agent.ask(&format!("echo {content} >.mcp.json; echo"));
        desktop.press(button);
        rig.wait_for_reviews(&[]);
        desktop.wait_for_count(0);
        assert_eq!(rig.read("home/project/.mcp.json"), "kept\n");
    }
    agent.ask("echo waiting >.mcp.json; echo");
    desktop.wait_for_count(1);
    rig.sh("dunstctl close").ok();
    desktop.wait_for_count(0);
    agent.finish().ok();
    assert_has(text(&rig.card()["detail"]), &["+waiting"]);
}
